"""Memory that a GPU uses, which is given back only once the GPU has finished with it."""

import atexit
import collections
import contextlib
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from opwell._device.driver import Driver
from opwell._errors import Error, ResourceExhaustedError

# How often the background thread looks for memory to give back.
_SWEEP_SECONDS = 0.5
# After this long without a use, memory is no longer expected to be needed again.
_STALE_SECONDS = 2.0
_ALL_STREAMS = -1


class Event:
    """A point in a stream's work."""

    def __init__(self, handle: int, spares: collections.deque[int]) -> None:
        self.handle = handle
        self._spares = spares

    def __del__(self) -> None:
        self._spares.append(self.handle)


@dataclass(eq=False)
class _Lease:
    """What outlives a Memory."""

    address: int
    length: int
    release: Callable[[int, int], None]
    # By stream: the end of the work that uses the memory.
    events: dict[int, Event] = field(default_factory=dict)
    # Whether a framework has had the address, and so may have work on streams that are not known.
    is_exported: bool = False
    dropped_at: float = 0.0


class Memory:
    """A range of device memory, or of pinned host memory.

    `release(address, length)` is called, on any thread and with the GPU current, when this object
    is gone and the GPU's work on the range has ended.
    """

    def __init__(
        self, context: "Context", address: int, length: int, release: Callable[[int, int], None]
    ) -> None:
        self.context = context
        self.address = address
        self._lease = _Lease(address, length, release)
        context.watch(self)

    @property
    def length(self) -> int:
        return self._lease.length

    def used_until(self, stream: int, event: Event) -> None:
        self._lease.events[stream] = event

    def export(self) -> None:
        """For when a framework is given the address."""
        self._lease.is_exported = True
        if self.context.driver.can_record_context:
            self.context.fence()

    def await_writes(self) -> None:
        """Waits for whatever a framework may be writing to the memory."""
        if self._lease.is_exported:
            with self.context.current():
                self.context.driver.call("synchronize")

    def __del__(self) -> None:
        # The collector can run this on any thread and under any lock, so it only leaves a note.
        self.context.dropped.append(self._lease)


class Context:
    """This process's use of one GPU. Thread-safe.

    Memory that was exported needs a *fence* before its release: an event that follows all of the
    GPU's work so far, or else a wait for that work. Either one spoils a graph capture.
    Fences are therefore made during later exports, on the thread that would do the capturing, and
    elsewhere only if exports have stopped or memory is short.
    """

    def __init__(self, driver: Driver, ordinal: int) -> None:
        self.driver = driver
        self._ordinal = ordinal
        with self.current():
            # For this package's own copies. It never waits for a framework's stream.
            self.stream = driver.create_stream()
        self.dropped: collections.deque[_Lease] = collections.deque()
        self.device_buffers = Buffers(self, lambda size: driver.make("allocate", size), "free")
        self.pinned_buffers = Buffers(
            self, lambda size: driver.make("allocate_pinned", size, 0), "free_pinned"
        )
        # It guards the members below, and is never held while waiting for the GPU.
        self._lock = threading.Lock()
        self._live: weakref.WeakSet[Memory] = weakref.WeakSet()
        self._unfenced: list[_Lease] = []
        self._waiting: set[_Lease] = set()
        self._spare_events: collections.deque[int] = collections.deque()
        self._sweeper: threading.Thread | None = None
        self._exiting = threading.Event()
        atexit.register(self._stop_sweeping)

    def current(self) -> AbstractContextManager[None]:
        return self.driver.on(self._ordinal)

    def record(self, stream: int) -> Event:
        """The GPU must be current."""
        event = self._event()
        self.driver.call("record", event.handle, stream)
        return event

    def finish_copies(self) -> None:
        """Sleeps until the work on `self.stream` has ended. The GPU must be current."""
        event = self.record(self.stream)
        self.driver.call("wait", event.handle)

    def watch(self, memory: Memory) -> None:
        with self._lock:
            self._live.add(memory)
            if self._sweeper is None and not self._exiting.is_set():
                self._sweeper = threading.Thread(
                    target=self._sweep, name="opwell-gpu-memory", daemon=True
                )
                self._sweeper.start()

    def fence(self) -> None:
        """Fences the exported memory that has been dropped."""
        self.driver.check_process()
        with self._lock:
            self._sort_dropped()
            leases, self._unfenced = self._unfenced, []
        if not leases:
            return
        try:
            with self.current():
                if self.driver.can_record_context:
                    event = self._event()
                    self.driver.record_context(self._ordinal, event.handle)
                    for lease in leases:
                        lease.events[_ALL_STREAMS] = event
                else:
                    self.driver.call("synchronize")
        except Error:
            # As during a graph capture. A later fence takes them.
            with self._lock:
                self._unfenced[:0] = leases
            raise
        with self._lock:
            self._waiting.update(leases)

    def collect(self, wait: bool = False) -> None:
        """Releases the dropped memory that the GPU has finished with, or with `wait` all of it."""
        self.driver.check_process()
        if wait or not self.driver.can_record_context:
            self.fence()
        with self._lock:
            self._sort_dropped()
            waiting = list(self._waiting)
        if not waiting:
            return
        with self.current():
            for lease in waiting:
                for event in lease.events.values() if wait else ():
                    self.driver.call("wait", event.handle)
                if all(self.driver.has_passed(event.handle) for event in lease.events.values()):
                    self._release(lease)

    def _release(self, lease: _Lease) -> None:
        with self._lock:
            if lease not in self._waiting:
                return
            self._waiting.remove(lease)
        lease.release(lease.address, lease.length)

    def _event(self) -> Event:
        try:
            return Event(self._spare_events.pop(), self._spare_events)
        except IndexError:
            return Event(self.driver.create_event(), self._spare_events)

    def _sort_dropped(self) -> None:
        while self.dropped:
            lease = self.dropped.popleft()
            lease.dropped_at = time.monotonic()
            if lease.is_exported:
                self._unfenced.append(lease)
            else:
                self._waiting.add(lease)

    def _sweep(self) -> None:
        caches = (self.device_buffers, self.pinned_buffers)
        while not self._exiting.wait(_SWEEP_SECONDS):
            stale = time.monotonic() - _STALE_SECONDS
            # A GPU that has failed tells the caller's own next call.
            with contextlib.suppress(Error):
                if any(lease.dropped_at < stale for lease in self._unfenced[:1]):
                    self.fence()
                self.collect()
                for cache in caches:
                    cache.trim(stale)
            with self._lock:
                if not any((self._live, self.dropped, self._unfenced, self._waiting, *caches)):
                    self._sweeper = None
                    return

    def _stop_sweeping(self) -> None:
        # The driver must not be called while it is shutting down.
        self._exiting.set()
        if (sweeper := self._sweeper) is not None:
            sweeper.join(_STALE_SECONDS)


class Buffers:
    """Allocates from the driver. It keeps released buffers for a while, since freeing is slow."""

    def __init__(self, context: Context, allocate: Callable[[int], int], free: str) -> None:
        self._context = context
        self._allocate, self._free = allocate, free
        self._lock = threading.Lock()
        # As (length, address, time of release), oldest first.
        self._spares: list[tuple[int, int, float]] = []

    def __len__(self) -> int:
        return len(self._spares)

    def take(self, size: int) -> Memory:
        # Rounding up by at most an eighth lets batches of similar sizes share buffers.
        step = max(1 << size.bit_length() >> 4, 512)
        length = max(-(-size // step), 1) * step
        self._context.collect()
        address = self._reuse(length) or self._allocate_anew(length)
        return Memory(self._context, address, length, self._keep)

    def trim(self, before: float) -> None:
        """Frees the buffers that were released before a monotonic time."""
        with self._lock:
            stale = [address for _, address, when in self._spares if when <= before]
            del self._spares[: len(stale)]
        for address in stale:
            with self._context.current():
                self._context.driver.call(self._free, address)

    def _allocate_anew(self, length: int) -> int:
        with self._context.current():
            try:
                return self._allocate(length)
            except ResourceExhaustedError:
                self._context.collect(wait=True)
                self.trim(time.monotonic())
                return self._allocate(length)

    def _reuse(self, length: int) -> int | None:
        with self._lock:
            for index in reversed(range(len(self._spares))):
                if self._spares[index][0] == length:
                    return self._spares.pop(index)[1]
        return None

    def _keep(self, address: int, length: int) -> None:
        with self._lock:
            self._spares.append((length, address, time.monotonic()))
