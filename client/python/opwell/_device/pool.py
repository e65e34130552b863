"""The client's share of the GPU memory that the daemon shares."""

import functools
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from opwell._device.array import DeviceArray
from opwell._device.card import Card
from opwell._device.memory import Memory
from opwell._errors import Error
from opwell._transport.channel import process_id
from opwell._transport.pool import BasePool, round_up
from opwell._transport.regions import Link, Region, RegionRefusedError
from opwell.v1 import opwell_pb2 as pb

_ALIGNMENT = 256
# What GPUs allocate in. The daemon would round a preferred size down.
_GRANULE = 2 << 20
_SMALLEST_REGION = 16 << 20
# A region is larger only if one block needs it. One held array keeps all of its region mapped.
_LARGEST_SPARE_REGION = 256 << 20


class DeviceUnavailableError(OSError):
    """This daemon cannot share this GPU's memory with this process. The message says why."""


class DeviceRegion(Region):
    """It stays mapped until it and its blocks are gone, and the GPU has finished with them."""

    def __init__(self, path: str, request: pb.RegionRequest, seconds: float, card: Card) -> None:
        self.card = card
        try:
            super().__init__(path, request, seconds)
        except RegionRefusedError as refusal:
            if refusal.full:
                raise
            raise DeviceUnavailableError(str(refusal)) from None

    def retire(self) -> None:
        self.own_link = None

    def _map(self, file: int, response: pb.RegionResponse) -> Any:
        if response.device_uuid != self.card.uuid:
            raise DeviceUnavailableError("the daemon is too old to share a GPU's memory")
        context = self.card.context
        try:
            with context.current():
                address = context.driver.map(file, response.size, self.card.ordinal)
        except Error as error:
            raise DeviceUnavailableError(f"cannot map the daemon's GPU memory: {error}") from None
        return Memory(context, address, response.size, context.driver.unmap)


class DeviceBlock(Memory):
    """Part of a region. It is freed when its arrays are gone and the GPU has finished with them."""

    def __init__(self, region: DeviceRegion, offset: int, length: int, lock: Any) -> None:
        self.region = region
        self.offset = offset
        # Another thread may retire the region before a call has named it.
        self._link = region.own_link
        free = functools.partial(_free, region, lock)
        super().__init__(region.card.context, region.address + offset, length, free)

    def take_link(self) -> Link | None:
        """From now on, the block does not keep the daemon from dropping a retired region."""
        link, self._link = self._link, None
        return link

    def view(self, offset: int, dtype: np.dtype[Any], shape: Sequence[int]) -> DeviceArray:
        array = DeviceArray(self.region.card, self, offset, dtype, shape)
        if array.size and not 0 <= offset <= self.length - array.nbytes:
            raise Error(f"{array} at offset {offset} is outside its block of {self.length} bytes")
        return array

    def shrink(self, used_bytes: int) -> None:
        """Gives back the rest of the block, which nothing may be using."""
        lease, length = self._lease, round_up(max(used_bytes, 1), _ALIGNMENT)
        if length < lease.length:
            spare, lease.length = lease.length - length, length
            lease.release(self.address + length, spare)


def _free(region: DeviceRegion, lock: Any, address: int, length: int) -> None:
    with lock:
        region.free(address - region.address, length)


class DevicePool(BasePool[DeviceRegion, DeviceBlock]):
    """Of one GPU's memory.

    `allocate` raises a DeviceUnavailableError if there never will be any, and a RegionRefusedError
    if the daemon has no room.
    """

    def __init__(self, side_socket_path: str, card: Card) -> None:
        super().__init__(side_socket_path)
        self.card = card

    def locate(self, array: DeviceArray) -> tuple[DeviceRegion, int] | None:
        """The region and offset of an array that the daemon can read in place, from now on."""
        block = array.memory
        if isinstance(block, DeviceBlock) and block.region in self._regions and array.is_contiguous:
            block.await_writes()
            return block.region, array.address - block.region.address
        return None

    def _cut(self, length: int) -> DeviceBlock | None:
        self.card.context.collect()
        with self._lock:
            self._last_used = time.monotonic()
            for region in self._regions:
                if (offset := region.allocate(length)) is not None:
                    return DeviceBlock(region, offset, length, self._lock)
        return None

    def _grow(self, length: int, seconds: float) -> DeviceBlock:
        with self._lock:
            self._retire([x for x in self._regions if x.idle and x.size < length])
        # A loop's blocks are all of one size, so a whole number of them wastes the least.
        roomy = min(max(self.capacity(), 2 * length, _SMALLEST_REGION), _LARGEST_SPARE_REGION)
        request = pb.RegionRequest(
            size=length,
            preferred_size=round_up(roomy // length * length, _GRANULE),
            client=process_id(),
            device_uuid=self.card.uuid,
        )
        try:
            region = DeviceRegion(self.side_socket_path, request, seconds, self.card)
        except RegionRefusedError:
            self.card.context.collect(wait=True)
            if block := self._cut(length):
                return block
            raise
        region.allocate(length)
        block = DeviceBlock(region, 0, length, self._lock)
        with self._lock:
            self._regions = [*self._regions, region]
        return block
