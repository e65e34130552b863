"""Bounding what a client's threads have in flight together."""

import collections
import math
import threading
import time

from opwell._errors import DeadlineExceededError
from opwell._transport.background import Cancellation

# However large they are, one call's copies can overlap another's work.
_ALWAYS_ADMITTED = 2


class Turn:
    """A place among the calls in flight, or in the queue for one."""

    def __init__(self, turns: "Turns", weight: float, deadline: float) -> None:
        self.weight, self._turns, self._deadline = weight, turns, deadline
        self.woken = threading.Event()

    def end(self) -> None:
        """It may be called more than once."""
        self._turns._end(self)

    def result(self) -> bytes:
        seconds = self._deadline - time.monotonic()
        if not self.woken.wait(None if seconds > 1e8 else seconds):
            raise DeadlineExceededError("the timeout passed behind this client's other calls")
        return b""

    def cancel(self) -> None:
        self.woken.set()


class Turns:
    """Admits calls in order, while their weights come to at most 1. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._admitted: set[Turn] = set()
        self._waiting: collections.deque[Turn] = collections.deque()

    def take(self, weight: float, deadline: float, cancellation: Cancellation | None) -> Turn:
        turn = Turn(self, weight, deadline)
        try:
            with self._lock:
                self._waiting.append(turn)
                self._admit()
            if cancellation is None:
                turn.result()
            else:
                cancellation.wait_for(turn)
                cancellation.check()
        except BaseException:
            turn.end()
            raise
        return turn

    def take_if_free(self, weight: float) -> Turn | None:
        turn = Turn(self, weight, math.inf)
        with self._lock:
            if self._waiting or not self._has_room_for(turn):
                return None
            self._admitted.add(turn)
        return turn

    def is_busy(self) -> bool:
        return bool(self._admitted)

    def _end(self, turn: Turn) -> None:
        with self._lock:
            self._admitted.discard(turn)
            if turn in self._waiting:
                self._waiting.remove(turn)
            self._admit()

    def _has_room_for(self, turn: Turn) -> bool:
        admitted = self._admitted
        return len(admitted) < _ALWAYS_ADMITTED or sum(x.weight for x in (*admitted, turn)) <= 1

    def _admit(self) -> None:
        while self._waiting and self._has_room_for(self._waiting[0]):
            self._admitted.add(turn := self._waiting.popleft())
            turn.woken.set()
