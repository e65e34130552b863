"""The client's share of the daemon's shared memory."""

import abc
import collections
import math
import threading
import time
import weakref
from typing import Generic, TypeVar

from opwell._arrays import Array
from opwell._transport.channel import process_id
from opwell._transport.mapping import keep_across_forks
from opwell._transport.regions import Block, Freed, Region
from opwell.v1 import opwell_pb2 as pb

_ALIGNMENT = 256
_SMALLEST_REGION = 16 << 20
# A region is larger only if one block needs it.
_LARGEST_SPARE_REGION = 256 << 20
# The daemon makes regions one at a time, and many workers may ask at once on a busy host.
_GRANT_SECONDS = 120
# A smaller result is quick to copy, and thousands of them would leave a region full of gaps.
_SMALLEST_HELD_BLOCK = 64 << 10
# A parallel map has a thread for each core, and keeps as many results. Threads count up to the
# first of these, or for as long as their results come to the second.
_HOLDING_THREADS, _HELD_FOR_THREADS = 4, 256 << 20
# Held results keep a retired region mapped, although its other pages are freed.
_MOST_RETIRED_REGIONS = 16
_MOST_RETIRED_BYTES = 256 << 20
# For this long after shared memory was last scarce, the pool keeps to its allowance.
_ALLOWANCE_SECONDS = 30

_Region = TypeVar("_Region", bound=Region)
_Block = TypeVar("_Block")


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


class BasePool(abc.ABC, Generic[_Region, _Block]):
    """Asks for regions as they are needed, and cuts blocks from them. Thread-safe.

    A retired region is given back to the daemon and never allocated from again, but stays mapped
    for the blocks that it has.
    """

    def __init__(self, side_socket_path: str) -> None:
        self.side_socket_path = side_socket_path
        self._lock = threading.Lock()
        # Held while waiting for the daemon, so that threads do not each ask for a region.
        self._growing = threading.Lock()
        self._regions: list[_Region] = []
        self._last_used = time.monotonic()

    def capacity(self) -> int:
        return sum(region.size for region in self._regions)

    def allocate(self, size: int, deadline: float) -> _Block:
        """Raises OSError if there is no memory to be had by `deadline`, a monotonic time."""
        length = round_up(max(size, 1), _ALIGNMENT)
        if block := self._cut(length):
            return block
        deadline = min(deadline, time.monotonic() + _GRANT_SECONDS)
        if not self._growing.acquire(timeout=max(deadline - time.monotonic(), 0)):
            raise TimeoutError("the daemon gave no region in time")
        try:
            while block is None:
                block = self._cut(length) or self._grow(length, deadline - time.monotonic())
            return block
        finally:
            self._growing.release()

    def retire(self, handles: set[int] | None = None) -> None:
        with self._lock:
            self._settle()
            self._retire([r for r in self._regions if handles is None or r.handle in handles])
            self._settle()

    def retire_if_idle(self, seconds: float, only_if_empty: bool = False) -> None:
        with self._lock:
            self._settle()
            if time.monotonic() > self._last_used + seconds:
                self._retire([x for x in self._regions if x.idle or not only_if_empty])

    def _settle(self) -> None:
        """Takes back the blocks that were freed without the lock."""

    def _retire(self, regions: list[_Region]) -> None:
        # A new list, since locate reads it without the lock.
        self._regions = [region for region in self._regions if region not in regions]
        for region in regions:
            region.retire()

    @abc.abstractmethod
    def _cut(self, length: int) -> _Block | None: ...

    @abc.abstractmethod
    def _grow(self, length: int, seconds: float) -> _Block | None:
        """Adds a region. It returns None if another thread has already taken the room."""


class Pool(BasePool[Region, Block]):
    """Of host memory."""

    def __init__(
        self,
        side_socket_path: str,
        wants_spare_room: bool = True,
        region_type: type[Region] = Region,
    ) -> None:
        super().__init__(side_socket_path)
        self._region_type = region_type
        self._largest_spare = _LARGEST_SPARE_REGION if wants_spare_room else _SMALLEST_REGION
        self._freed: Freed = collections.deque()
        self._retired: weakref.WeakSet[Region] = weakref.WeakSet()
        # The daemon last granted all that was preferred, so it probably has more.
        self._plentiful = False
        self._callers: weakref.WeakSet[threading.Thread] = weakref.WeakSet()
        self._allowance, self._allowance_ends = math.inf, 0.0

    def allowance(self) -> float:
        """The bytes that this client should keep to. Infinite unless shared memory is scarce."""
        return self._allowance if self._last_used < self._allowance_ends else math.inf

    def limit_to(self, allowance: int) -> None:
        self._allowance, self._allowance_ends = allowance, time.monotonic() + _ALLOWANCE_SECONDS
        # The slack keeps a client from replacing its regions whenever another connects.
        if self.capacity() > allowance * 5 // 4:
            self.retire()

    def allocate_spare(self, size: int) -> Block | None:
        """Never asks the daemon, and returns None unless the daemon has memory to spare."""
        has_spare = self._plentiful and self.allowance() == math.inf
        return self.cut(size) if has_spare else None

    def cut(self, size: int) -> Block | None:
        """From the regions that the pool already has."""
        return self._cut(round_up(max(size, 1), _ALIGNMENT))

    def locate(self, array: Array) -> tuple[Region, int] | None:
        """The region and offset of an array that the daemon can read in place."""
        if (
            self._regions
            and array.flags.c_contiguous
            and array.flags.aligned
            and array.dtype.isnative
        ):
            address = array.ctypes.data
            for region in self._regions:
                offset = address - region.address
                if 0 <= offset <= region.size - array.nbytes and offset % array.itemsize == 0:
                    return region, offset
        return None

    def try_hold(self, block: Block, used_bytes: int, other: "Pool") -> bool:
        """Whether a result may stay in its block. Held results must leave the pool room to work.

        They may fill half of the client's shared memory, counting the `other` pool's.
        """
        length = round_up(used_bytes, _ALIGNMENT)
        if length < _SMALLEST_HELD_BLOCK:
            return False
        with self._lock:
            self._last_used = time.monotonic()
            self._settle()
            held = sum(region.held_bytes for region in self._regions)
            # Each thread may hold one. A loop also holds its last result during the next call, and
            # that may be somewhat larger.
            self._callers.add(threading.current_thread())
            threads = min(len(self._callers), max(_HOLDING_THREADS, _HELD_FOR_THREADS // length))
            working_set = (2 * threads + 3) * length // 2 if self._plentiful else 0
            is_limited = self.allowance() < math.inf
            half = (self.capacity() + other.capacity()) // 2
            most = self.capacity() // 4 if is_limited else max(half, working_set)
            if held + length > most or block.region.own_link is None:
                return False
            retired = [region.held_bytes for region in self._retired] if self._retired else []
            if len(retired) > _MOST_RETIRED_REGIONS or sum(retired) > _MOST_RETIRED_BYTES:
                return False
            if length < block.length:
                block.region.free(block.offset + length, block.length - length)
            block.length, block.held = length, True
            block.region.held_bytes += length
        keep_across_forks(block)
        return True

    def retire_lost(self) -> None:
        """Retires the regions of a daemon that has gone."""
        links = {region.handle: region.own_link for region in self._regions}
        self.retire({handle for handle, link in links.items() if link and link.is_lost()})

    def _settle(self) -> None:
        while self._freed:
            region, offset, length, held = self._freed.popleft()
            region.free(offset, length)
            region.held_bytes -= length if held else 0

    def _cut(self, length: int) -> Block | None:
        with self._lock:
            self._last_used = time.monotonic()
            self._settle()
            # A small block must not take the only gap that a batch would fit.
            region = min(self._regions, key=lambda x: x.smallest_gap(length), default=None)
            if region is not None and (offset := region.allocate(length)) is not None:
                return Block(region, offset, length, self._freed)
        return None

    def _grow(self, length: int, seconds: float) -> Block | None:
        with self._lock:
            # An idle region is too small, or it would have served.
            self._retire([region for region in self._regions if region.idle])
        # Room for an input, an output, and the last output, which the caller may still hold.
        roomy = 1 << (max(4 * length, self.capacity(), _SMALLEST_REGION) - 1).bit_length()
        most = min(self._largest_spare, max(self.allowance() - self.capacity(), 0))
        size, preferred = round_up(length, 1 << 20), int(min(roomy, most))
        # A loop's blocks are all of one size, so room for less than a second one is wasted. It is
        # asked for only once, to learn whether the daemon has that much memory to spare.
        has_learnt = self._plentiful and any(region.size >= length for region in self._regions)
        wanted = size if has_learnt and preferred < 2 * length else preferred
        request = pb.RegionRequest(size=size, preferred_size=wanted, client=process_id())
        try:
            region = self._region_type(self.side_socket_path, request, seconds)
        except OSError:
            self._plentiful = False
            raise
        self._plentiful = region.size == wanted and preferred > size
        with self._lock:
            self._regions = [*self._regions, region]
        return self._cut(length)

    def _retire(self, regions: list[Region]) -> None:
        super()._retire(regions)
        self._retired.update(regions)
