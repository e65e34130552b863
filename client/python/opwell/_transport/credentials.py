"""TLS and tokens. The C++ client follows the same rules."""

import contextlib
import os
from dataclasses import dataclass, field
from pathlib import Path

from opwell._errors import InvalidArgumentError
from opwell._transport.address import socket_path

File = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Credentials:
    """For TCP. Each that is None comes from its variable, and any of them turns TLS on.

    Args:
        ca_file: who signed the daemon's certificate; by default the system's. OPWELL_CA.
        cert_file: this caller's certificate. OPWELL_CLIENT_CERT.
        key_file: its private key. OPWELL_CLIENT_KEY.
        token_file: a bearer token. OPWELL_TOKEN_FILE, or else the token itself in OPWELL_TOKEN.
        server_name: in the daemon's certificate, if not the address's host. OPWELL_SERVER_NAME.
    """

    ca_file: File = None
    cert_file: File = None
    key_file: File = None
    token_file: File = None
    server_name: str | None = None


@dataclass(frozen=True)
class Target:
    """An address, and the contents of the credentials for it."""

    address: str
    authority: bytes | None = field(default=None, repr=False)
    certificate: bytes | None = field(default=None, repr=False)
    key: bytes | None = field(default=None, repr=False)
    token: str = field(default="", repr=False)
    server_name: str = ""

    @property
    def uses_tls(self) -> bool:
        return bool(self.authority or self.certificate or self.token or self.server_name)


def target_for(address: str, given: Credentials) -> Target:
    if socket_path(address) is not None:
        return Target(address)
    authority = _pem(given.ca_file or os.environ.get("OPWELL_CA"))
    certificate = _pem(given.cert_file or os.environ.get("OPWELL_CLIENT_CERT"))
    key = _pem(given.key_file or os.environ.get("OPWELL_CLIENT_KEY"))
    if (certificate is None) != (key is None):
        raise InvalidArgumentError("a client's certificate and key go together")
    file = given.token_file or os.environ.get("OPWELL_TOKEN_FILE")
    token = (_text(file) if file else os.environ.get("OPWELL_TOKEN", "")).strip()
    if not all("!" <= character <= "~" for character in token) or (file and not token):
        raise InvalidArgumentError(
            f"{file or 'OPWELL_TOKEN'}: the token must be one word of printable ASCII, not UTF-16"
        )
    server_name = given.server_name or os.environ.get("OPWELL_SERVER_NAME", "")
    return Target(address, authority, certificate, key, token, server_name)


def system_authorities() -> bytes | None:
    """The system's trusted certificates. Left to itself, grpcio trusts only those in its wheel."""
    import ssl  # noqa: PLC0415 - slow to import, and few programs get here

    if os.environ.get("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"):
        return None
    context, paths = ssl.create_default_context(), ssl.get_default_verify_paths()
    # OpenSSL reads a directory's certificates only during a handshake, by their hashed names.
    folders = os.environ.get(paths.openssl_capath_env, paths.openssl_capath)
    for folder in filter(None, folders.split(os.pathsep)):
        for file in Path(folder).glob(8 * "[0-9a-f]" + ".[0-9]*"):
            with contextlib.suppress(OSError):
                context.load_verify_locations(file)
    certificates = context.get_ca_certs(binary_form=True)
    return "".join(map(ssl.DER_cert_to_PEM_cert, certificates)).encode() or None


def _pem(file: File) -> bytes | None:
    if not file:
        return None
    if "-----BEGIN" not in (text := _text(file)):
        raise InvalidArgumentError(
            f"{file}: a certificate or a key must be in PEM, not in DER or UTF-16"
        )
    return text.encode()


def _text(file: str | os.PathLike[str]) -> str:
    try:
        return Path(file).read_text("utf-8-sig", "replace")
    except OSError as error:
        raise InvalidArgumentError(f"{file}: cannot read it: {error.strerror}") from None
