"""A region of the daemon's shared memory, and the blocks that are cut from it."""

import bisect
import collections
import contextlib
import math
import os
import select
import socket
import weakref

import numpy as np

from opwell._arrays import Array
from opwell._transport.fork import closed_in_children
from opwell._transport.mapping import Mapping
from opwell.v1 import opwell_pb2 as pb


class RegionRefusedError(OSError):
    """The daemon refused a region of `size` bytes. `full` is true if it only lacks room."""

    def __init__(self, reason: str, size: int, full: bool = True) -> None:
        super().__init__(f"the daemon gave no region: {reason}")
        self.size = size
        self.full = full


class Link:
    """A connection to the side socket. The daemon keeps its region, even a retired one, with it."""

    def __init__(self) -> None:
        self.socket = closed_in_children(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        self.hang_up = weakref.finalize(self, _hang_up, self.socket, os.getpid())

    def is_lost(self) -> bool:
        poll = select.poll()
        poll.register(self.socket, select.POLLHUP)
        return bool(poll.poll(0))


def _hang_up(connection: socket.socket, owner: int) -> None:
    # Closing is not enough if a child process has a copy of the descriptor.
    with connection, contextlib.suppress(OSError):
        if owner == os.getpid():
            connection.shutdown(socket.SHUT_RDWR)


class Region:
    def __init__(self, side_socket_path: str, request: pb.RegionRequest, seconds: float) -> None:
        link = Link()
        link.socket.settimeout(max(seconds, 1e-6))
        link.socket.connect(side_socket_path)
        link.socket.send(request.SerializeToString())
        packet, files, _, _ = socket.recv_fds(link.socket, 1024, 1)
        response = pb.RegionResponse.FromString(packet)
        if not files:
            raise RegionRefusedError(response.refusal, request.size, response.full)
        try:
            self.mapping = self._map(files[0], response)
        finally:
            os.close(files[0])
        self.link = weakref.ref(link)
        # None once the region is retired.
        self.own_link: Link | None = link
        self.handle: int = response.region
        self.size: int = response.size
        self.address = self.mapping.address
        self.held_bytes = 0
        # The free gaps, no two of which are adjacent: by start, by end, and as (length, start).
        self._ends: dict[int, int] = {}
        self._starts: dict[int, int] = {}
        self._by_length: list[tuple[int, int]] = []
        self._add_gap(0, self.size)

    @property
    def idle(self) -> bool:
        return self._ends.get(0) == self.size

    def smallest_gap(self, length: int) -> float:
        """The length of the smallest gap that fits, or infinity."""
        index = bisect.bisect_left(self._by_length, (length, 0))
        return self._by_length[index][0] if index < len(self._by_length) else math.inf

    def allocate(self, length: int) -> int | None:
        """Takes the start of the smallest gap that fits, so a loop reuses the same warm memory."""
        index = bisect.bisect_left(self._by_length, (length, 0))
        if index == len(self._by_length):
            return None
        start = self._by_length[index][1]
        if (end := self._remove_gap(start)) > start + length:
            self._add_gap(start + length, end)
        return start

    def free(self, offset: int, length: int) -> None:
        start, end = self._starts.get(offset, offset), offset + length
        if start < offset:
            self._remove_gap(start)
        self._add_gap(start, self._remove_gap(end) if end in self._ends else end)

    def retire(self) -> None:
        """Gives the region back, and frees the pages that no block is using."""
        self.own_link = None
        for start, end in () if self.idle else self._ends.items():
            self.mapping.discard(start, end)

    def _map(self, file: int, response: pb.RegionResponse) -> Mapping:
        return Mapping(file, response.size)

    def _add_gap(self, start: int, end: int) -> None:
        self._ends[start], self._starts[end] = end, start
        bisect.insort(self._by_length, (end - start, start))

    def _remove_gap(self, start: int) -> int:
        end = self._ends.pop(start)
        del (
            self._starts[end],
            self._by_length[bisect.bisect_left(self._by_length, (end - start, start))],
        )
        return end


Freed = collections.deque[tuple[Region, int, int, bool]]


class Block:
    """Part of a region. It is freed when it and every array on it are gone."""

    def __init__(self, region: Region, offset: int, length: int, freed: Freed) -> None:
        self.region = region
        self.offset = offset
        self.length = length
        self.held = False
        self._freed = freed
        # Another thread may retire the region before a call has named it.
        self._link = region.own_link

    def take_link(self) -> Link | None:
        """From now on, the block does not keep the daemon from dropping a retired region."""
        link, self._link = self._link, None
        return link

    @property
    def __array_interface__(self) -> dict[str, object]:
        data = (self.region.address + self.offset, False)
        return {"version": 3, "shape": (self.length,), "typestr": "|u1", "data": data}

    def __del__(self) -> None:
        # The collector can run this while the pool's lock is held, so it only leaves a note.
        if self.region.own_link is not None:
            self._freed.append((self.region, self.offset, self.length, self.held))
        else:
            self.region.mapping.discard(self.offset, self.offset + self.length)

    def bytes(self) -> Array:
        return np.asarray(self)
