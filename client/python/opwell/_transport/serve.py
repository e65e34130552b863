"""A private daemon: for the length of a `with` block, or from `start` to `stop`."""

import atexit
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from opwell._errors import UnavailableError
from opwell._transport import launch
from opwell._transport.address import USE_TCP, socket_path
from opwell._transport.client import Client
from opwell._transport.default import default_address, default_client, stop_on_demand
from opwell._transport.fork import closed_in_children
from opwell._transport.retry import never_restarted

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
    ends, or when this process does; a forked child that leaves the block does not stop it. Linux
    only.

    Args:
        device: as for `opwelld --device`.
        flags: more of the daemon's flags.
        executable: by default $OPWELLD, else the one in the wheel opwell-daemon, else opwelld on
            the PATH, else the one that was built in the checkout that this package lies in.
    """
    if sys.platform != "linux":
        raise UnavailableError(f"opwell.serve() cannot work on this system: {USE_TCP}")
    owner = os.getpid()

    def unless_forked(clean_up: Callable[[], None]) -> None:
        if os.getpid() == owner:
            clean_up()

    parent = None if len(tempfile.gettempdir()) <= _LONGEST_TEMPORARY_FOLDER else "/tmp"
    with contextlib.ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix="opwell-", dir=parent))
        stack.callback(unless_forked, lambda: shutil.rmtree(folder, ignore_errors=True))
        path = f"{folder}/opwelld.sock"
        address = f"unix:{path}"
        program = os.fspath(executable or launch.find_daemon())
        command = [program, "--listen", address, "--device", device]
        log = folder / "opwelld.log"
        with log.open("wb") as output:
            try:
                # Its own session keeps Ctrl-C in a notebook or a shell from ending it.
                daemon = subprocess.Popen(
                    [*command, "--stop-with-stdin", *flags],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    env=launch.environment(),
                    start_new_session=True,
                )
            except OSError as error:
                raise UnavailableError(f"cannot start {command[0]}: {error.strerror}") from None
        stack.callback(unless_forked, lambda: _stop(daemon))
        if daemon.stdin is not None:
            closed_in_children(daemon.stdin)
        _wait_until_listening(daemon, path, log)
        never_restarted.add(address)
        stack.enter_context(default_address(address))
        yield default_client()


# What `start` has entered, by the arguments that it was given. There is one at most.
_started: dict[tuple[object, ...], contextlib.ExitStack] = {}


def start(
    device: str = "auto",
    *,
    flags: Sequence[str] = (),
    executable: str | os.PathLike[str] | None = None,
) -> Client:
    """Like `serve`, for a notebook: the daemon is the default until `stop` or the process's end.

    Calling it again with the same arguments keeps the daemon, and with others replaces it.
    """
    arguments = device, tuple(flags), executable
    path = socket_path(os.environ.get("OPWELL_ADDRESS", ""))
    if arguments not in _started or not path or launch.listener(path) is None:
        _stop_started()
        stack = contextlib.ExitStack()
        stack.enter_context(serve(device, flags=flags, executable=executable))
        _started[arguments] = stack
    return default_client()


def stop() -> None:
    """Stops the daemon of `start`, which frees its memory. Results that you hold stay valid.

    Without one, it stops the daemon that a call started, unless another client is connected to
    it. It never stops a daemon that was started in another way.
    """
    if _started:
        _stop_started()
    else:
        stop_on_demand()


@atexit.register
def _stop_started() -> None:
    while _started:
        _started.popitem()[1].close()


def _wait_until_listening(daemon: "subprocess.Popen[bytes]", path: str, log: Path) -> None:
    deadline = time.monotonic() + launch.START_SECONDS
    while launch.listener(path) is None:
        if daemon.poll() is not None or time.monotonic() > deadline:
            raise launch.failure(log)
        time.sleep(0.01)


def _stop(daemon: "subprocess.Popen[bytes]") -> None:
    with daemon:
        daemon.terminate()
        try:
            daemon.wait(launch.STOP_SECONDS)
        except subprocess.TimeoutExpired:
            daemon.kill()
