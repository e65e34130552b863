"""Some items of a request as one message, with the shared memory that it names."""

import itertools
import numbers
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from opwell._arrays import (
    ALIGNMENT,
    Array,
    aligned_copy,
    copy_into,
    native,
    numpy_dtype,
    wire_dtype,
)
from opwell._device import DeviceArray, DeviceBlock
from opwell._errors import ArgumentTypeError
from opwell._request import AttrValue, OutputRef, Step
from opwell._transport.files import Packed
from opwell._transport.pool import round_up
from opwell._transport.pools import Pools
from opwell._transport.regions import Block, Link, Region
from opwell.v1 import opwell_pb2 as pb

# A list this small, such as angles, goes in the message.
LARGEST_INLINE_LIST = 4096
# A RunRequest with one input: a file in a region. Protobuf allows a varint to be padded, so every
# file's bytes have the same layout, and NumPy can write a whole batch of them.
_FILE_INPUT = bytes.fromhex(
    "0a2a"  # inputs, of 42 bytes
    "0802"  # dtype: uint8
    "120901 0000000000000000"  # shape: [1, size]
    "221b"  # slice, of 27 bytes
    "09 0000000000000000"  # region
    "10 0000000000000000"  # offset
    "18 0000000000000000"  # size
)
_FILE_FIELDS = np.dtype(
    {
        "names": ["length", "region", "offset", "size"],
        "formats": ["<i8", "<u8", "<i8", "<i8"],
        "offsets": [7, 18, 27, 36],
        "itemsize": len(_FILE_INPUT),
    }
)


def describe(
    steps: Sequence[Step], outputs: Sequence[OutputRef], partial_results: bool
) -> pb.RunRequest:
    """What all of a request's pieces have in common: everything but the tensors."""
    message = pb.RunRequest(partial_results=partial_results, may_be_cut=True)
    for step in steps:
        if not isinstance(step, Step):
            raise ArgumentTypeError(f"a step is a {type(step).__name__}; it must be an opwell.Step")
        out = message.steps.add(op=step.op)
        for name, value in step.attrs.items():
            try:
                _set_attr(out.attrs[name], value)
            except (TypeError, ValueError):
                raise ArgumentTypeError(
                    f"{step.op}: {name} is {value!r}; an attribute is a bool, a number, a string "
                    "or a list of 64-bit integers"
                ) from None
    for output in outputs:
        index, name = (-1, output) if isinstance(output, str) else output
        message.outputs.add(step=index, name=name)
    return message


def _set_attr(out: pb.AttrValue, value: AttrValue) -> None:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, str):
        out.string_value = value
    elif isinstance(value, float):
        out.float_value = value
    elif isinstance(value, bool | np.bool_):
        out.bool_value = bool(value)
    elif isinstance(value, int | numbers.Integral):
        out.int_value = int(value)
    elif isinstance(value, numbers.Real):
        out.float_value = float(value)
    else:
        out.ints_value.SetInParent()
        out.ints_value.values.extend(map(operator.index, value))


def _array_of(batch: Array | Packed) -> Array:
    return batch.data if isinstance(batch, Packed) else batch


def padded_bytes(batches: Sequence[Array | Packed]) -> int:
    total = 0
    for batch in batches:
        total += round_up(_array_of(batch).nbytes, ALIGNMENT)
    return total


def _add_inline(field: Any, batch: Array | Packed) -> None:
    if not isinstance(batch, Packed):
        data = np.asarray(batch).astype(native(batch.dtype), copy=False).tobytes()
        field.add(dtype=wire_dtype(batch.dtype), shape=batch.shape, data=data)
        return
    for size, end in zip(batch.sizes, itertools.accumulate(batch.sizes), strict=True):
        field.add(
            dtype=pb.D_TYPE_UINT8, shape=(1, size), data=batch.data[end - size : end].tobytes()
        )


def _file_inputs(runs: Sequence[tuple[Sequence[int], int, int]]) -> bytes:
    """A run is the sizes of files that lie one after another, their region, and their offset."""
    sizes: list[int] = []
    offsets: list[int] = []
    regions = b""
    for own, region, offset in runs:
        sizes += own
        offsets += itertools.accumulate(own[:-1], initial=offset)
        regions += region.to_bytes(8, "little") * len(own)
    message = bytearray(_FILE_INPUT * len(sizes))
    rows = np.frombuffer(message, _FILE_FIELDS)
    rows["region"] = np.frombuffer(regions, "<u8")
    rows["offset"] = _varints(offsets)
    rows["length"] = rows["size"] = _varints(sizes)
    return bytes(message)


def _varints(numbers: Sequence[int]) -> Array:
    """Of eight bytes each: seven bits in a byte, and the high bit set in all but the last."""
    x = np.fromiter(numbers, np.int64, len(numbers))
    x = x & 0x0000_0000_0FFF_FFFF | (x & 0x00FF_FFFF_F000_0000) << 4
    x = x & 0x0000_3FFF_0000_3FFF | (x & 0x0FFF_C000_0FFF_C000) << 2
    x = x & 0x007F_007F_007F_007F | (x & 0x3F80_3F80_3F80_3F80) << 1
    return x | 0x0080_8080_8080_8080


def view_of(memory: Array, offset: int, dtype: np.dtype[Any], shape: Sequence[int]) -> Array:
    return np.ndarray(shape, dtype, memory, offset)


class Piece:
    """Raises OSError if the pools have no room.

    Inputs may already lie in any pool. `output` is the space to offer: a number of bytes in host
    memory, or a block on a GPU.
    """

    shared = True

    def __init__(
        self,
        common: pb.RunRequest,
        steps: Sequence[Step],
        lists: list[Sequence[Array | Packed]],
        items: range,
        pools: Pools,
        output: int | DeviceBlock,
        deadline: float,
    ) -> None:
        self._message = pb.RunRequest(first_item=items.start)
        self._message.MergeFrom(common)
        self._pools = pools
        self._links: dict[int, Link | None] = {}
        fields = [self._message.inputs] + [
            out.args[name].tensors
            for out, step in zip(self._message.steps, steps, strict=True)
            for name in step.args
        ]
        to_share = []
        for field, batches in zip(fields, lists, strict=True):
            if padded_bytes(batches) > LARGEST_INLINE_LIST:
                to_share += [(field, batch) for batch in batches]
            else:
                for batch in batches:
                    _add_inline(field, batch)
        block = pools.calls.allocate(output, deadline) if isinstance(output, int) else output
        self._output, space = block, self._message.output_space
        self.on_card = isinstance(block, DeviceBlock)
        self.offered_bytes = output if isinstance(output, int) else block.length
        space.region, space.offset, space.size = self._take(block), block.offset, self.offered_bytes
        self._share(pools, to_share, deadline)

    def request(self) -> bytes:
        return self._message.SerializeToString()

    def unpack(self, message: bytes) -> tuple[pb.RunResponse, list[list[Any]]]:
        """The reply, and the batches of each output. It has none if nothing ran."""
        reply, block = pb.RunResponse.FromString(message), self._output
        outputs = [[_batch(tensor, block) for tensor in output.tensors] for output in reply.outputs]
        slices = [tensor.slice for output in reply.outputs for tensor in output.tensors]
        used = max((x.offset + x.size - block.offset for x in slices if x.region), default=0)
        calls, arrays = self._pools.calls, self._pools.arrays
        if isinstance(block, DeviceBlock) or calls.try_hold(block, used, arrays):
            return reply, outputs
        return reply, [[aligned_copy(view) for view in views] for views in outputs]

    def retire_output_region(self) -> None:
        """For when the daemon may still be writing to it."""
        for pool in self._pools.all:
            pool.retire({self._output.region.handle})
        self._links.clear()

    def retire_regions(self) -> None:
        """For when the daemon has forgotten them. It has then forgotten others too."""
        for pool in self._pools.on_host:
            pool.retire(set(self._links))
            pool.retire_lost()
        for card_pool in self._pools.on_cards:
            card_pool.retire()
        self._links.clear()

    def _share(
        self, pools: Pools, slots: list[tuple[Any, Array | Packed]], deadline: float
    ) -> None:
        """Adds each batch to its field. One that is not in a region yet is copied to one."""
        arrays = [_array_of(batch) for _, batch in slots]
        places = [_locate(pools, array) for array in arrays]
        if to_copy := [array for array, at in zip(arrays, places, strict=True) if at is None]:
            self._inputs = block = pools.calls.allocate(padded_bytes(to_copy), deadline)
            self._take(block)
            memory, used = block.bytes(), 0
        files = []
        for (field, batch), array, place in zip(slots, arrays, places, strict=True):
            region, offset = place or (block.region, block.offset + used)
            if place is None:
                copy_into(memory.data, used, np.asarray(array))
                used += round_up(array.nbytes, ALIGNMENT)
            self._links.setdefault(region.handle, region.link())
            if isinstance(batch, Packed):
                files.append((batch.sizes, region.handle, offset))
            else:
                out = field.add(dtype=wire_dtype(batch.dtype), shape=batch.shape).slice
                out.region, out.offset, out.size = region.handle, offset, batch.nbytes
        if files:
            self._message.MergeFromString(_file_inputs(files))

    def _take(self, block: Block | DeviceBlock) -> int:
        self._links[block.region.handle] = block.take_link()
        return block.region.handle


def _locate(pools: Pools, array: Array | DeviceArray) -> tuple[Region, int] | None:
    if isinstance(array, DeviceArray):
        return pools.on_card(array.card).locate(array)
    for pool in pools.on_host:
        if place := pool.locate(array):
            return place
    return None


def _batch(tensor: pb.Tensor, block: Block | DeviceBlock) -> Any:
    if not tensor.HasField("slice"):
        return _inline_array(tensor)
    offset, dtype = tensor.slice.offset - block.offset, numpy_dtype(tensor.dtype)
    if isinstance(block, DeviceBlock):
        return block.view(offset, dtype, tuple(tensor.shape))
    return view_of(block.bytes(), offset, dtype, tensor.shape)


def _inline_array(tensor: pb.Tensor) -> Array:
    # Copied, so that the caller may write to it.
    memory = aligned_copy(np.frombuffer(tensor.data, np.uint8))
    return view_of(memory, 0, numpy_dtype(tensor.dtype), tensor.shape)
