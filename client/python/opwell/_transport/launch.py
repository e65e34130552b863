"""Finding the daemon's program, and seeing whether a daemon has started."""

import importlib.util
import os
import shutil
import socket
import struct
import sys
from pathlib import Path

from opwell._errors import UnavailableError

START_SECONDS = 60
STOP_SECONDS = 15
INSTALL = "pip install 'opwell[daemon]'"


def installed_daemon() -> Path | None:
    """The program in the wheel opwell-daemon."""
    spec = importlib.util.find_spec("opwell_daemon")
    return Path(spec.origin).parent / "bin/opwelld" if spec and spec.origin else None


def find_daemon() -> str:
    checkout = Path(__file__).resolve().parents[4]
    found = (
        os.environ.get("OPWELLD")
        or installed_daemon()
        or shutil.which("opwelld")
        or shutil.which(checkout / "build/bin/opwelld")
    )
    if not found:
        raise UnavailableError(
            f"opwelld is not on the PATH. Install it with `{INSTALL}`, or set OPWELLD to it"
        )
    return os.fspath(found)


def environment() -> dict[str, str]:
    """This process's, for a daemon that is to find NVIDIA's cuFFT wheel wherever Python has it."""
    for entry in sys.path:
        folder = os.path.abspath(os.path.join(entry, "nvidia/cu13/lib"))
        if os.path.exists(f"{folder}/libcufft.so.12"):
            folders = filter(None, [os.environ.get("LD_LIBRARY_PATH"), folder])
            return os.environ | {"LD_LIBRARY_PATH": ":".join(folders)}
    return dict(os.environ)


def listener(path: str, kind: int = socket.SOCK_STREAM) -> int | None:
    """The id of the process that listens on a socket, which is 0 if it is in another container.

    It does without gRPC, so that workers forked before the first call can use that directly.
    """
    with socket.socket(socket.AF_UNIX, kind) as knock:
        knock.setblocking(False)
        try:
            knock.connect(path)
        except BlockingIOError:
            return 0
        except OSError:
            return None
        peer = knock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
    return int(struct.unpack("3i", peer)[0])


def failure(log: Path) -> UnavailableError:
    return UnavailableError(f"opwelld did not start:\n{log.read_text(errors='replace').strip()}")
