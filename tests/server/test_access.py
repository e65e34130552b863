"""Who can call, and what a caller can see."""

import json
import os
import stat
import subprocess
import sys

import grpc
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwell
from opwell import Credentials
from opwell.v1 import opwell_pb2 as pb
from tests.support import certificates
from tests.support.daemons import BIN, Daemon, cli, start_error
from tests.support.data import noise, probe, shift, shifted

IMAGES = noise((2, 9, 9, 3))
TCP = ["127.0.0.1:0", "unix:{socket}"]
as_root = pytest.mark.skipif(os.getuid() != 0, reason="it takes root to be another user")


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    return certificates.make(tmp_path_factory.mktemp("pki"))


def call(daemon, **credentials):
    with opwell.Client(daemon.address, credentials=Credentials(**credentials)) as client:
        assert_array_equal(client.apply(IMAGES, shift(1)), shifted(IMAGES, 1))


def test_a_token_over_tls(pki, monkeypatch):
    flags = [*pki.flags, f"--token-file={pki.token}", "--log-level=debug"]
    with Daemon(*flags, listen=TCP) as daemon:
        call(daemon, ca_file=pki.authority, token_file=pki.token, server_name="opwell.test")
        cli("info", "--ca", pki.authority, "--token-file", pki.token, address=daemon.address)
        cli("info", address=daemon.addresses[1])
        with pytest.raises(opwell.AccessError, match="needs a bearer token"):
            call(daemon, ca_file=pki.authority)
        for wrong in (
            {},
            {"ca_file": pki.stranger[0]},
            {"ca_file": pki.authority, "server_name": "other"},
        ):
            with (
                pytest.raises(opwell.UnavailableError, match="both ends agree on TLS"),
                opwell.Client(daemon.address, wait=0, credentials=Credentials(**wrong)) as client,
            ):
                client.apply(IMAGES, shift(1))

        monkeypatch.setenv("OPWELL_CA", str(pki.authority))
        monkeypatch.setenv("OPWELL_TOKEN", certificates.TOKEN)
        call(daemon)
        monkeypatch.setenv("OPWELL_TOKEN", certificates.TOKEN[:-1])
        with pytest.raises(opwell.AccessError, match="token is wrong"):
            call(daemon)
        assert "token is wrong" in cli("health", address=daemon.address, check=False).stderr

        trust = grpc.ssl_channel_credentials(pki.authority.read_bytes())
        with grpc.secure_channel(daemon.address, trust) as channel:
            for method in (
                "inference.GRPCInferenceService/ModelInfer",
                "grpc.health.v1.Health/Check",
            ):
                with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
                    channel.unary_unary(f"/{method}")(b"")
        assert certificates.TOKEN[:-1] not in daemon.log


def test_a_client_certificate(pki):
    with Daemon(*pki.flags, f"--tls-client-ca={pki.authority}", listen=TCP) as daemon:
        for pair in ((None, None), pki.stranger):
            refused = Credentials(pki.authority, *pair)
            with pytest.raises(opwell.UnavailableError):
                opwell.Client(daemon.address, credentials=refused).ping()
        call(daemon, ca_file=pki.authority, cert_file=pki.client[0], key_file=pki.client[1])
        flags = [
            "--ca",
            pki.authority,
            "--client-cert",
            pki.client[0],
            "--client-key",
            pki.client[1],
        ]
        assert cli("health", *flags, address=daemon.address).stdout == "serving\n"


def test_settings_that_would_not_protect_it(pki, tmp_path):
    (tmp_path / "short").write_text("hunter2")
    for flags, message in [
        (pki.flags, "other hosts could reach"),
        ([f"--token-file={pki.token}"], "needs --tls-cert"),
        (pki.flags[:1], "go together"),
        ([*pki.flags, f"--token-file={tmp_path}/short"], "too easy to guess"),
        ([*pki.flags, f"--token-file={tmp_path}/none"], "none: cannot read it"),
        ([*pki.flags, f"--tls-client-ca={pki.token}"], "is not a certificate"),
        ([pki.flags[0], f"--tls-key={pki.client[1]}", "--insecure"], "not that certificate's key"),
    ]:
        log = start_error(*flags, listen=["0.0.0.0:0"])
        assert message in log
        assert "hunter2" not in log


def test_a_group_may_use_the_socket():
    group = 4242 if os.getuid() == 0 else os.getgid()
    with Daemon(f"--group={group}", listen=["unix:{socket}.d/new/s"]) as daemon:
        made = [daemon.folder / "d.sock.d", *(daemon.folder / "d.sock.d").rglob("*")]
        modes = {(stat.S_IMODE(path.stat().st_mode), path.stat().st_gid) for path in made}
        assert modes == {(0o710, group), (0o660, group)}
    assert "no such group" in start_error("--group=no-such-group")


def test_a_caller_who_may_not_use_the_socket_is_told_so():
    unprivileged = [] if os.getuid() else ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    ping = [sys.executable, "-c", "import opwell; opwell.Client().ping()"]
    with Daemon() as daemon:
        daemon.socket.chmod(0)
        for command in ([BIN / "opwell", "health"], ping):
            done = subprocess.run(
                [*unprivileged, *command],
                env=os.environ | {"OPWELL_ADDRESS": daemon.address},
                capture_output=True,
                text=True,
                check=False,
            )
            assert f"this user may not reach {daemon.address}" in done.stderr


@as_root
@pytest.mark.parametrize("stolen", ["opwell", "opwell/opwelld.sock"])
def test_clients_refuse_a_default_socket_of_another_user(tmp_path, monkeypatch, stolen):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    monkeypatch.delenv("OPWELL_ADDRESS", raising=False)
    with Daemon(listen=()):
        os.chown(tmp_path / stolen, 4242, -1)
        with pytest.raises(opwell.AccessError, match="user"):
            opwell.Client().ping()
        assert "user" in cli("health", check=False).stderr


def test_a_failed_item_and_padding_show_nothing_of_the_last_caller(device):
    with Daemon("--lanes=1", "--device-memory=1MiB", device=device) as daemon:
        secret = np.full((3, 5001), 77, np.uint8)
        for shared in (True, False):
            with opwell.Client(daemon.address, shared_memory=shared) as victim:
                victim.apply(secret, probe(0 * secret))
            with opwell.Client(daemon.address, shared_memory=shared) as spy:
                region = spy.empty(1 << 22)
                assert not shared or not region.any()
                # One fails in its kernel, and one in its host stage.
                items = np.uint8([[255], [0], [0]]).repeat(5001, 1)
                result = spy.run(items, [probe(0 * items, [1, -1, 1])], partial_results=True)
                assert list(result.errors) == [0, 1]
                assert not result.outputs[0].dense().any()


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_callers_strings_cannot_forge_a_log_line(log_format):
    forged = 'x"\n2026-01-01 00:00:00.000 error é\x1b[2J{}'
    flags = ["--log-level=debug", f"--log-format={log_format}"]
    with Daemon(*flags) as daemon, grpc.insecure_channel(daemon.address) as channel:
        before = len(daemon.log.splitlines())
        request = pb.RunRequest(steps=[{"op": forged}], inputs=[{"dtype": 2, "shape": [0]}])
        with pytest.raises(grpc.RpcError):
            channel.unary_unary("/opwell.v1.Opwell/Run")(request.SerializeToString())
        (line,) = daemon.log.splitlines()[before:]
        assert line.isprintable()
        assert "unknown op" in (json.loads(line)["message"] if log_format == "json" else line)


def test_the_libraries_complaints_are_json_too(pki):
    with Daemon(*pki.flags, "--log-level=debug", "--log-format=json", listen=TCP) as daemon:
        with pytest.raises(opwell.UnavailableError):
            call(daemon)
        request = (
            pb.RunRequest(steps=[{"op": "bad"}]).SerializeToString().replace(b"bad", b"b\xffd")
        )
        with grpc.insecure_channel(daemon.addresses[1]) as channel, pytest.raises(grpc.RpcError):
            channel.unary_unary("/opwell.v1.Opwell/Run")(request)
        sources = {json.loads(line)["message"].split(":")[0] for line in daemon.log.splitlines()}
        assert {"gRPC", "protobuf"} <= sources
