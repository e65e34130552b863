"""The way to the daemon for a process that cannot trust gRPC: chiefly, a forked child.

Whether gRPC works after a fork depends on its version, its settings and what other threads were
doing, and when it fails it hangs. So a child whose parent had loaded it never enters it: a fresh
Python process makes the calls. Tensors in shared memory do not pass through that process.
"""

import contextlib
import dataclasses
import itertools
import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from typing import Any

from opwell._errors import Code
from opwell._transport.channel import CallError, Reader
from opwell._transport.credentials import Target, system_authorities
from opwell._transport.fork import at_fork, closed_in_children

_LENGTH_BYTES = 8


def can_relay() -> bool:
    return bool(sys.executable) and not getattr(sys, "frozen", False)


class Line:
    """A socket between a child and its relay, for one call at a time. Hanging up cancels it."""

    def __init__(self, end: socket.socket) -> None:
        self._socket = closed_in_children(end)

    def __del__(self) -> None:
        self._socket.close()

    def send(self, value: object, deadline: float) -> None:
        data = pickle.dumps(value)
        self._expire_at(deadline)
        self._socket.sendall(len(data).to_bytes(_LENGTH_BYTES, "little") + data)

    def receive(self, deadline: float) -> Any:
        self._expire_at(deadline)
        return pickle.loads(self._read(int.from_bytes(self._read(_LENGTH_BYTES), "little")))

    def hang_up(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _expire_at(self, deadline: float) -> None:
        seconds = deadline - time.monotonic()
        self._socket.settimeout(None if seconds > 1e8 else max(seconds, 1e-6))

    def _read(self, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            if not (count := self._socket.recv_into(rest)):
                raise ConnectionError("it hung up")
            rest = rest[count:]
        return data


class _Relay:
    """The process. It is handed lines over its standard input, and ends when that closes."""

    def __init__(self) -> None:
        if not can_relay():
            raise FileNotFoundError("there is no Python interpreter to run it")
        ours, theirs = socket.socketpair()
        self._input = closed_in_children(ours)
        program = (
            "import sys; sys.path[:] = sys.argv[1:]; "
            "import opwell._transport.relay_process as p; p.main()"
        )
        with theirs:
            # Its own session keeps Ctrl-C from ending it.
            self.process = subprocess.Popen(
                [sys.executable, "-c", program, *map(str, sys.path)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                # With fork support, gRPC would keep every channel open.
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "GRPC_ENABLE_FORK_SUPPORT": "0"},
                start_new_session=True,
            )

    def open_line(self) -> Line:
        ours, theirs = socket.socketpair()
        line = Line(ours)
        with theirs:
            socket.send_fds(self._input, [b"."], [theirs.fileno()])
        return line


class _Starter:
    """One relay serves all of a process's clients."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._relay: _Relay | None = None

    def running_relay(self) -> _Relay:
        with self._lock:
            if self._relay is None or self._relay.process.poll() is not None:
                self._relay = _Relay()
            return self._relay


_starter = _Starter()
at_fork(after_in_child=_starter.forget)


class _Lines:
    """Those of one channel. The relay disconnects from the daemon when they have all closed."""

    _ids = itertools.count()

    def __init__(self, target: Target) -> None:
        self._id, self._target = next(self._ids), target
        self.idle: list[tuple[_Relay, Line]] = []

    def take(self, deadline: float) -> tuple[_Relay, Line]:
        relay = _starter.running_relay()
        with contextlib.suppress(IndexError):
            while True:
                if (idle := self.idle.pop())[0] is relay:
                    return idle
        line = relay.open_line()
        line.send((self._id, self._target), deadline)
        return relay, line


class _Call:
    def __init__(self, lines: _Lines, method: str, request: bytes, deadline: float) -> None:
        self._lines = lines
        self._deadline = deadline
        self._failure: OSError | None = None
        # Taken by whichever comes first: `cancel`, or the reply, after which the line is reused.
        self._ending = threading.Lock()
        try:
            self._relay, self._line = lines.take(deadline)
            self._line.send((method, request, deadline), deadline)
        except OSError as error:
            self._failure = error.with_traceback(None)

    def result(self) -> bytes:
        try:
            if self._failure is not None:
                raise self._explain(self._failure)
            reply: bytes | tuple[int, str] = self._line.receive(self._deadline)
        except OSError as error:
            raise self._explain(error) from None
        else:
            if self._ending.acquire(blocking=False):
                self._lines.idle.append((self._relay, self._line))
        finally:
            self.cancel()
        if isinstance(reply, tuple):
            raise CallError(*reply)
        return reply

    def cancel(self) -> None:
        if self._ending.acquire(blocking=False) and self._failure is None:
            self._line.hang_up()

    def _explain(self, error: OSError) -> CallError:
        if self._ending.locked():
            return CallError(Code.CANCELLED, "the call was cancelled")
        if isinstance(error, TimeoutError):
            return CallError(Code.DEADLINE_EXCEEDED, "Deadline Exceeded")
        return CallError(
            Code.INTERNAL,
            "gRPC is not safe across a fork, so this process calls the daemon through a relay "
            f"process, and that failed: {error}. Start workers with the 'spawn' method, and leave "
            "GRPC_ENABLE_FORK_SUPPORT unset.",
        )


class RelayedChannel:
    def __init__(self, target: Target) -> None:
        if target.uses_tls and not target.authority:
            # By this process's environment, which may have changed since the relay started.
            target = dataclasses.replace(target, authority=system_authorities())
        self._lines = _Lines(target)

    def start(
        self, method: str, request: bytes, deadline: float, read: Reader | None = None
    ) -> _Call:
        return _Call(self._lines, method, request, deadline)

    def call(self, method: str, request: bytes, deadline: float) -> bytes:
        return self.start(method, request, deadline).result()
