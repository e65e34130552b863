"""Where a daemon is found. The daemon and the C++ client follow the same rules."""

import contextlib
import os
import re
import stat
import sys

from opwell._errors import AccessError, InvalidArgumentError

USE_TCP = (
    "the daemon runs only on Linux. Start one there with `opwelld --listen HOST:PORT`, and give "
    "that address to opwell.Client or in OPWELL_ADDRESS"
)


def choose_address(given: str | None) -> str:
    """`given`, else OPWELL_ADDRESS, else the daemon's default socket."""
    address = given or os.environ.get("OPWELL_ADDRESS") or _default_address()
    path = socket_path(address)
    if path is not None and sys.platform != "linux":
        raise InvalidArgumentError(f"address {address!r} is a Unix socket, but {USE_TCP}")
    port = re.fullmatch(r".+:([0-9]{1,5})", address)
    if path or (path is None and port and int(port[1]) < 2**16):
        return address
    raise InvalidArgumentError(
        f"address {address!r} is not unix:PATH, HOST:PORT or dns:///NAME:PORT"
    )


def check_owns_default_socket(address: str) -> None:
    """It may be in /tmp, where another user could have put one first."""
    path = socket_path(address)
    if path is None or (folder := os.path.dirname(path)) not in default_folders():
        return
    # Made now, so that nobody else can make it later.
    with contextlib.suppress(OSError):
        os.mkdir(folder, 0o700)
    with contextlib.suppress(FileNotFoundError):
        found = os.lstat(folder)
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o022:
            raise AccessError(
                f"{folder} is not a folder that only this user can write; remove it, or use "
                "another address"
            )
        if os.lstat(path).st_uid != os.getuid():
            raise AccessError(f"{path} belongs to another user")


def socket_path(address: str) -> str | None:
    """The PATH of unix:PATH or unix://PATH."""
    match = re.fullmatch(r"unix:(?://)?(.*)", address, re.DOTALL)
    return match[1] if match else None


def grpc_target(address: str) -> str:
    """The address as gRPC must be given it: it reads a path as part of a URI."""
    path = socket_path(address)
    if path is None:
        return address
    return "unix:" + re.sub(r"[%?#]", lambda match: f"%{ord(match[0]):02X}", path)


def _default_address() -> str:
    if sys.platform != "linux":
        raise InvalidArgumentError(f"there is no default address on this system: {USE_TCP}")
    return f"unix:{default_folders()[0]}/opwelld.sock"


def default_folders() -> list[str]:
    """The default socket is in the first."""
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    return [f"{runtime}/opwell"] * bool(runtime) + [f"/tmp/opwell-{os.getuid()}"]
