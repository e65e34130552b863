"""Keeping a client to its fair share of the daemon's shared memory, when that is scarce."""

import atexit
import contextlib
import math
import threading
import time
import weakref
from collections.abc import Callable

from opwell._transport.channel import CallError, Channel
from opwell._transport.mapping import drop_old_snapshots
from opwell._transport.pools import Pools
from opwell.v1 import opwell_pb2 as pb

_CHECK_SECONDS = 1.0
# A region takes time to make and to pin, so an idle one is kept longer while nobody needs it.
_IDLE_SECONDS, _IDLE_SECONDS_IF_WANTED = 10.0, 1.0
# Longer than other clients take to notice that memory is scarce, and to give some back.
_WAIT_SECONDS = 5.0
_PAUSE_SECONDS = 0.25
_SECONDS_BETWEEN_FAILED_WAITS = 30.0

# By daemon. The clients of one process can use up its share while the daemon has memory to spare.
_last_refusals: dict[str, float] = {}


class Sharing:
    """While the pools have regions, a thread checks each second whether to give some back."""

    def __init__(self, pools: Pools) -> None:
        self.channel: Channel | None = None
        self._pool, self._pools = pools.calls, pools
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._stop = threading.Event()
        self._next_wait = 0.0
        self._unwanted_until = 0.0

    def watch(self) -> None:
        if self._thread is not None:
            return
        with self._lock:
            if self._thread is None and self._has_regions():
                arguments = weakref.ref(self), self._stop
                self._thread = threading.Thread(
                    None, _watch, "opwell-sharing", arguments, daemon=True
                )
                _watchers[self._thread] = self._stop
                # The interpreter may be shutting down.
                with contextlib.suppress(RuntimeError):
                    self._thread.start()

    def give_back_soon(self) -> None:
        """Unless other calls go on using the regions. It takes no lock, as finalizers call it."""
        self._unwanted_until = time.monotonic() + _IDLE_SECONDS

    def after_refusal(
        self, size: int, refusals: int, deadline: float, sleep: Callable[[float], None]
    ) -> bool:
        """Returns whether to ask again for a region that has been refused this many times."""
        before = self._pool.allowance()
        _last_refusals[self._pool.side_socket_path] = time.monotonic()
        self._limit_if_scarce(deadline)
        now, allowance = time.monotonic(), self._pool.allowance()
        if allowance < before:
            return True
        # A call with a timeout keeps enough time to go inline.
        if size > allowance or now < self._next_wait or deadline < now + _WAIT_SECONDS:
            return False
        # Counting pauses, not seconds, stretches the wait on a host that is slow for everyone.
        if refusals * _PAUSE_SECONDS > _WAIT_SECONDS:
            self._next_wait = now + _SECONDS_BETWEEN_FAILED_WAITS
            return False
        sleep(_PAUSE_SECONDS)
        return True

    def check(self) -> bool:
        """Returns whether the pools still have regions."""
        drop_old_snapshots()
        in_use = self._limit_if_scarce(math.inf)
        is_hurried = in_use > 1 / 2 or time.monotonic() < self._unwanted_until
        seconds = _IDLE_SECONDS_IF_WANTED if is_hurried else _IDLE_SECONDS
        for pool in self._pools.all:
            pool.retire_if_idle(seconds, only_if_empty=pool is not self._pool)
        with self._lock:
            if not self._has_regions():
                self._thread = None
                self._pools.direct.close_idle()
            return self._thread is not None

    def _has_regions(self) -> bool:
        return any(pool.capacity() for pool in self._pools.all)

    def _limit_if_scarce(self, deadline: float) -> float:
        """Returns the fraction of the daemon's shared memory that is in use."""
        if (channel := self.channel) is None:
            return 0
        try:
            deadline = min(deadline, time.monotonic() + _CHECK_SECONDS)
            info = pb.GetInfoResponse.FromString(channel.call("GetInfo", b"", deadline))
        except CallError:
            return 0
        limit = info.shared_memory_limit_bytes
        in_use = info.shared_memory_bytes / max(limit, 1)
        is_limited = self._pool.allowance() < math.inf
        refused_at = _last_refusals.get(self._pool.side_socket_path, -math.inf)
        if time.monotonic() < refused_at + 2 * _CHECK_SECONDS or in_use > (
            1 / 2 if is_limited else 7 / 8
        ):
            # The rest is slack. It is also all that the daemon gives to one process.
            self._pool.limit_to(limit * 3 // 4 // max(info.connections, 1))
        return in_use


_watchers: weakref.WeakKeyDictionary[threading.Thread, threading.Event] = (
    weakref.WeakKeyDictionary()
)


def _watch(sharing: "weakref.ref[Sharing]", stop: threading.Event) -> None:
    while not stop.wait(_CHECK_SECONDS):
        if (current := sharing()) is None or not current.check():
            return
        del current


@atexit.register
def _stop_watchers() -> None:
    """A thread that is inside gRPC when the interpreter ends can crash the process."""
    for thread, stop in list(_watchers.items()):
        if thread.is_alive():
            stop.set()
            thread.join(2 * _CHECK_SECONDS)
