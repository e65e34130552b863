"""The daemon that the first call starts, which a user's processes share."""

import contextlib
import hashlib
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from opwell._errors import InvalidArgumentError, UnavailableError
from opwell._transport import launch
from opwell._transport.address import check_owns_default_socket, default_folders
from opwell._transport.fork import closed_in_children

VISIBLE_DEVICES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
# In the environment of a daemon that was started in this way.
_MARK = "OPWELL_STARTED_ON_DEMAND"
_IDLE_SECONDS = "600"
_PAUSE = 0.01


@dataclass(frozen=True)
class OnDemand:
    """Where such a daemon listens, and the variables that say which GPUs it may use."""

    path: str
    visible: dict[str, str]

    @property
    def address(self) -> str:
        return f"unix:{self.path}"

    @property
    def log(self) -> Path:
        return Path(self.path).with_suffix(".log")

    def start(self) -> bool:
        """Returns once a daemon listens, and says whether this call started it."""
        if launch.listener(self.path) is not None:
            return False
        check_owns_default_socket(self.address)
        deadline = time.monotonic() + launch.START_SECONDS
        try:
            with _locked(Path(self.path).with_suffix(".lock"), deadline):
                while launch.listener(self.path) is None:
                    # A daemon that is starting or stopping has only its side socket.
                    if launch.listener(f"{self.path}.shm", socket.SOCK_SEQPACKET) is None:
                        self._spawn(deadline)
                        return True
                    if time.monotonic() > deadline:
                        raise UnavailableError(f"the daemon at {self.address} does not answer")
                    time.sleep(_PAUSE)
        except OSError as error:
            raise UnavailableError(f"cannot start a daemon at {self.address}: {error}") from None
        return False

    def process(self) -> int | None:
        """The daemon's process id, unless there is none or somebody started it by hand."""
        pid = launch.listener(self.path)
        with contextlib.suppress(OSError):
            if pid and f"{_MARK}=1".encode() in _strings(pid, "environ"):
                return pid
        return None

    def stop(self) -> None:
        if pid := self.process():
            deadline = time.monotonic() + launch.STOP_SECONDS
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGTERM)
                # A process that has ended has no arguments, even before it is reaped.
                while any(_strings(pid, "cmdline")) and time.monotonic() < deadline:
                    time.sleep(_PAUSE)

    def _spawn(self, deadline: float) -> None:
        idle = os.environ.get("OPWELL_IDLE_EXIT") or _IDLE_SECONDS
        program = os.path.abspath(launch.find_daemon())
        inherited = launch.environment()
        others = {name: value for name, value in inherited.items() if name not in VISIBLE_DEVICES}
        # The shell exits at once. The daemon is then nobody's child, so whatever ends this process
        # and its children leaves it to the others.
        with (
            self.log.open("wb") as log,
            subprocess.Popen(
                [
                    "/bin/sh",
                    "-c",
                    '"$@" &',
                    "sh",
                    program,
                    "--listen",
                    self.address,
                    "--idle-exit",
                    idle,
                ],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd="/",
                env=others | self.visible | {_MARK: "1"},
                start_new_session=True,
            ) as shell,
        ):
            assert shell.stdout is not None
            # The daemon writes nothing there, so the only event is its end.
            ended = select.poll()
            ended.register(shell.stdout)
            while launch.listener(self.path) is None:
                if ended.poll(1000 * _PAUSE) or time.monotonic() > deadline:
                    raise launch.failure(self.log)


def choose_on_demand() -> OnDemand | None:
    """For a client with no address. None if it is to use the default socket and start nothing."""
    if sys.platform != "linux" or not _is_allowed() or not launch.installed_daemon():
        return None
    visible = {name: os.environ[name] for name in VISIBLE_DEVICES if name in os.environ}
    # A batch job often inherits an XDG_RUNTIME_DIR that its host does not have.
    folders = default_folders()
    folder = next((each for each in folders if os.access(os.path.dirname(each), os.W_OK)), None)
    shared = OnDemand(f"{folder or folders[0]}/opwelld.sock", {})
    if launch.listener(f"{folders[0]}/opwelld.sock") is not None and not shared.process():
        return None
    if not visible:
        return shared
    # Jobs that see different GPUs must not share a daemon.
    digest = hashlib.sha256(repr(visible).encode()).hexdigest()[:8]
    return OnDemand(shared.path.removesuffix(".sock") + f"-{digest}.sock", visible)


def _is_allowed() -> bool:
    text = os.environ.get("OPWELL_AUTOSTART", "")
    word = text.strip().lower()
    if word not in ("", "1", "true", "yes", "on", "0", "false", "no", "off"):
        raise InvalidArgumentError(f"OPWELL_AUTOSTART is {text!r}; it must be 0 or 1")
    return word not in ("0", "false", "no", "off")


def _strings(pid: int, name: str) -> list[bytes]:
    return Path(f"/proc/{pid}/{name}").read_bytes().split(b"\0")


@contextlib.contextmanager
def _locked(path: Path, deadline: float) -> Iterator[None]:
    import fcntl  # noqa: PLC0415 - Windows has none

    with closed_in_children(path.open("a")) as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"another process is holding {path}") from None
                time.sleep(_PAUSE)
        yield
