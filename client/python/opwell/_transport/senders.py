"""Threads that copy a request's inline messages, several at a time."""

from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor

from opwell._errors import Code
from opwell._transport.channel import Call, CallError

_THREADS = 8


class _StartingCall:
    def __init__(self, started: Future[Call]) -> None:
        self._started = started

    def result(self) -> bytes:
        try:
            call = self._started.result()
        except CancelledError:
            raise CallError(Code.CANCELLED, "the call was cancelled") from None
        return call.result()

    def cancel(self) -> None:
        if not self._started.cancel():
            self._started.add_done_callback(_cancel)


def _cancel(started: Future[Call]) -> None:
    if started.exception() is None:
        started.result().cancel()


class Senders:
    """Its threads start as they are needed, and end when it is collected."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_THREADS, "opwell-sender")

    def start(self, start: Callable[[], Call]) -> Call:
        try:
            return _StartingCall(self._threads.submit(start))
        except RuntimeError:
            # The interpreter is shutting down.
            return start()
