"""A private daemon for the length of a `with` block."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from opwell._client import Client
from opwell._default import default_client, forget_default_client
from opwell._errors import UnavailableError

_START_SECONDS = 60
_STOP_SECONDS = 15
# A socket's whole path must fit in about 100 bytes.
_LONGEST_TEMPORARY_FOLDER = 64


@contextlib.contextmanager
def serve(
    device: str = "auto",
    *,
    flags: Sequence[str] = (),
    executable: str | os.PathLike[str] | None = None,
) -> Iterator[Client]:
    """Starts a daemon on a private socket, and makes it the default inside the block.

    OPWELL_ADDRESS names it meanwhile, so child processes find it too. It stops when the block
    ends, or when this process does.

    Args:
        device: as for `opwelld --device`.
        flags: more of the daemon's flags.
        executable: by default $OPWELLD, else opwelld on the PATH, else the one that was built in
            the checkout that this package lies in.
    """
    parent = None if len(tempfile.gettempdir()) <= _LONGEST_TEMPORARY_FOLDER else "/tmp"
    with contextlib.ExitStack() as stack:
        folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="opwell-", dir=parent))
        )
        address = f"unix:{folder}/opwelld.sock"
        command = [os.fspath(executable or _find_daemon()), "--listen", address, "--device", device]
        log = folder / "opwelld.log"
        with log.open("wb") as output:
            try:
                # Its own session keeps Ctrl-C in a notebook or a shell from ending it.
                daemon = subprocess.Popen(
                    [*command, "--stop-with-stdin", *flags],
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            except OSError as error:
                raise UnavailableError(f"cannot start {command[0]}: {error.strerror}") from None
        stack.callback(_stop, daemon)
        stack.enter_context(_default_address(address))
        _wait_until_serving(daemon, log)
        yield default_client()


def _find_daemon() -> str:
    checkout = Path(__file__).resolve().parent.parent.parent.parent
    found = (
        os.environ.get("OPWELLD")
        or shutil.which("opwelld")
        or shutil.which(checkout / "build/bin/opwelld")
    )
    if not found:
        raise UnavailableError("opwelld is not on the PATH; put it there, or set OPWELLD to it")
    return os.fspath(found)


@contextlib.contextmanager
def _default_address(address: str) -> Iterator[None]:
    previous = os.environ.get("OPWELL_ADDRESS")
    os.environ["OPWELL_ADDRESS"] = address
    try:
        yield
    finally:
        os.environ.pop("OPWELL_ADDRESS", None)
        if previous is not None:
            os.environ["OPWELL_ADDRESS"] = previous
        forget_default_client(address)


def _wait_until_serving(daemon: "subprocess.Popen[bytes]", log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while daemon.poll() is None and time.monotonic() < deadline:
        try:
            default_client().ping()
        except UnavailableError:
            time.sleep(0.01)
        else:
            return
    raise UnavailableError(f"opwelld did not start:\n{log.read_text(errors='replace').strip()}")


def _stop(daemon: "subprocess.Popen[bytes]") -> None:
    with daemon:
        daemon.terminate()
        try:
            daemon.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            daemon.kill()
