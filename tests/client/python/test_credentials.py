"""Certificates and tokens as people really save them."""

import subprocess

import pytest

import opwell
from opwell import Credentials
from tests.support import certificates
from tests.support.daemons import Daemon


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    return certificates.make(tmp_path_factory.mktemp("pki"))


@pytest.fixture(scope="module")
def address(pki):
    with Daemon(
        *pki.flags, f"--token-file={pki.token}", listen=["127.0.0.1:0", "unix:{socket}"]
    ) as daemon:
        yield daemon.address


def call(address, **credentials):
    with opwell.Client(address, credentials=Credentials(**credentials)) as client:
        return client.info().version


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\r", "\r\n"])
def test_a_byte_order_mark_and_any_line_ends_are_read(pki, address, tmp_path, encoding, newline):
    (tmp_path / "ca").write_text(pki.authority.read_text(), encoding, newline=newline)
    (tmp_path / "token").write_text(f"{certificates.TOKEN}\n", encoding, newline=newline)
    assert call(address, ca_file=tmp_path / "ca", token_file=tmp_path / "token")


@pytest.mark.parametrize("name", ["ca_file", "token_file"])
def test_utf_16_is_named_with_its_file(pki, address, tmp_path, name):
    files = {"ca_file": pki.authority, "token_file": pki.token}
    (tmp_path / "wide").write_text(files[name].read_text(), "utf-16")
    with pytest.raises(opwell.InvalidArgumentError, match=r"wide: .*UTF-16"):
        call(address, **files | {name: tmp_path / "wide"})


def test_a_private_authority_in_the_systems_store_is_trusted(pki, address, monkeypatch):
    with pytest.raises(opwell.UnavailableError):
        call(address, token_file=pki.token)
    monkeypatch.delenv("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", raising=False)
    monkeypatch.setenv("SSL_CERT_FILE", str(pki.authority))
    assert call(address, token_file=pki.token)


def test_a_store_that_is_only_a_directory_is_trusted(pki, address, monkeypatch, tmp_path):
    monkeypatch.delenv("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", raising=False)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing"))
    monkeypatch.setenv("SSL_CERT_DIR", f"{tmp_path / 'missing'}:{tmp_path}")
    (tmp_path / "authority.pem").write_text(pki.authority.read_text())
    # As in OpenSSL, only a hashed name makes a certificate trusted.
    with pytest.raises(opwell.UnavailableError):
        call(address, token_file=pki.token)
    subprocess.run(["openssl", "rehash", tmp_path], check=True)
    (tmp_path / "0123abcd.0").write_text("not a certificate")
    assert call(address, token_file=pki.token)
