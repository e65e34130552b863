"""Letting the small calls of several threads share a gRPC message."""

import threading
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, TypeVar

_Call = TypeVar("_Call")
_Result = TypeVar("_Result")

# With fewer messages in flight, a call is sent at once.
_MESSAGES_BEFORE_MERGING = 2
# A group waits no longer than this for one of them to end, as they may be slow.
_LONGEST_WAIT_SECONDS = 0.001
# Longer than a shared message may last, so the thread that was to send it has been interrupted.
_LEADERLESS_SECONDS = 3.0
_MOST_CALLS = 32


class _Group(Generic[_Call, _Result]):
    def __init__(self) -> None:
        self.calls: list[_Call] = []
        self.results: Sequence[_Result | None] = ()
        self.may_go, self.done = threading.Event(), threading.Event()


class Merger:
    """The first caller of a group sends it. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._in_flight = 0
        # Oldest first.
        self._open: dict[Hashable, _Group[Any, Any]] = {}

    def run(
        self,
        kind: Hashable,
        call: _Call,
        send: Callable[[list[_Call]], Sequence[_Result | None]],
        deadline: float,
    ) -> _Result | None:
        """Calls of one kind may share a message. None means that this call must go again, alone."""
        with self._lock:
            group: _Group[_Call, _Result] | None = self._open.get(kind)
            if group is None and self._in_flight >= _MESSAGES_BEFORE_MERGING:
                group = self._open[kind] = _Group()
            if group is not None:
                index = len(group.calls)
                group.calls.append(call)
                if len(group.calls) == _MOST_CALLS:
                    self._open.pop(kind).may_go.set()
        if group is None:
            return self._counted(send, [call])[0]
        if index > 0:
            if not group.done.wait(min(deadline - time.monotonic(), _LEADERLESS_SECONDS)):
                self._close(kind, group)
            return group.results[index] if group.results else None
        return self._lead(kind, group, send)

    def _lead(
        self,
        kind: Hashable,
        group: _Group[_Call, _Result],
        send: Callable[[list[_Call]], Sequence[_Result | None]],
    ) -> _Result | None:
        try:
            try:
                group.may_go.wait(_LONGEST_WAIT_SECONDS)
            finally:
                self._close(kind, group)
            group.results = self._counted(send, group.calls)
            return group.results[0]
        finally:
            group.done.set()

    def _close(self, kind: Hashable, group: _Group[_Call, _Result]) -> None:
        with self._lock:
            if self._open.get(kind) is group:
                del self._open[kind]

    def _counted(
        self, send: Callable[[list[_Call]], Sequence[_Result | None]], calls: list[_Call]
    ) -> Sequence[_Result | None]:
        with self._lock:
            self._in_flight += 1
        try:
            return send(calls)
        finally:
            with self._lock:
                self._in_flight -= 1
                if self._open and self._in_flight < _MESSAGES_BEFORE_MERGING:
                    next(iter(self._open.values())).may_go.set()
