"""Calls that run on other threads, and can be cancelled at any time."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Generic, TypeVar

from opwell._errors import Error
from opwell._transport.channel import Call
from opwell._transport.fork import at_fork

# Of one client. Its other calls wait their turn.
_MOST_IN_FLIGHT = 16

_T = TypeVar("_T")


class Cancellation:
    """Lets one thread end another's waits for the daemon, now and from now on."""

    def __init__(self) -> None:
        self._requested = threading.Event()
        self._awaited: Call | None = None

    def request(self) -> None:
        self._requested.set()
        if call := self._awaited:
            call.cancel()

    def sleep(self, seconds: float) -> None:
        self._requested.wait(seconds)
        self.check()

    def check(self) -> None:
        if self._requested.is_set():
            raise Error("the call was cancelled")

    def wait_for(self, call: Call) -> bytes:
        self._awaited = call
        try:
            if self._requested.is_set():
                call.cancel()
            return call.result()
        finally:
            self._awaited = None


class _Task(Generic[_T]):
    def __init__(self, owner: "Background") -> None:
        self.owner = owner
        self.future: Future[_T] = Future()
        self.outcome: _T | BaseException | None = None

    def run(self, work: Callable[[Cancellation], _T]) -> None:
        cancellation = Cancellation()
        self.future.add_done_callback(lambda _: cancellation.request())
        try:
            if not self.future.cancelled():
                self.outcome = work(cancellation)
        except Error as error:
            # This thread's frames lead back to the future: a cycle that would keep the connection.
            self.outcome = error.with_traceback(None)
        except BaseException as error:
            self.outcome = error
        self.finish()
        _unfinished.discard(self)

    def finish(self) -> None:
        # The future is pending until now, because a running one refuses to be cancelled.
        if self.future.set_running_or_notify_cancel():
            if self.outcome is None or isinstance(self.outcome, BaseException):
                self.future.set_exception(self.outcome)
            else:
                self.future.set_result(self.outcome)


class Background:
    """Its threads start as they are needed, and end when it is collected."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_MOST_IN_FLIGHT, "opwell")

    def submit(self, work: Callable[[Cancellation], _T]) -> Future[_T]:
        """`work` must not return None."""
        task = _Task[_T](self)
        _unfinished.add(task)
        try:
            self._threads.submit(task.run, work)
        except RuntimeError:
            _unfinished.discard(task)
            raise
        return task.future

    def finish(self, cancel: bool) -> None:
        """Waits for the calls. It cancels them if it is told to, or is interrupted."""
        futures = [task.future for task in _unfinished.copy() if task.owner is self]
        try:
            if not cancel:
                wait(futures)
        finally:
            for future in futures:
                future.cancel()


_unfinished: set[_Task[Any]] = set()


def _finish_inherited_tasks() -> None:
    for task in _unfinished:
        # Afresh: its lock may be held, and its callbacks are the parent's business.
        Future.__init__(task.future)
        if task.outcome is None:
            task.outcome = Error(
                "this call was made before a fork, so its result goes to the parent process. "
                "Make it again here, or start workers with the 'spawn' method."
            )
        task.finish()
    _unfinished.clear()


at_fork(after_in_child=_finish_inherited_tasks)
