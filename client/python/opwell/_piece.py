"""Some items of a request as one message, with the shared memory that it names."""

import numbers
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from opwell._arrays import ALIGNMENT, Array, aligned_copy, numpy_dtype, wire_dtype
from opwell._channel import MAX_MESSAGE_BYTES
from opwell._errors import ArgumentTypeError, InvalidArgumentError
from opwell._pool import Block, Link, Pool, Region, round_up
from opwell._request import AttrValue, OutputRef, Step
from opwell.v1 import opwell_pb2 as pb

# A list this small, such as angles, goes in the message.
_LARGEST_INLINE_LIST = 4096
_INLINE_OUTPUT_LIMIT = 64 << 20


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
    if isinstance(value, bool | np.bool_):
        out.bool_value = bool(value)
    elif isinstance(value, str):
        out.string_value = value
    elif isinstance(value, int | numbers.Integral):
        out.int_value = int(value)
    elif isinstance(value, float | numbers.Real):
        out.float_value = float(value)
    else:
        out.ints_value.SetInParent()
        out.ints_value.values.extend(map(operator.index, value))


def _padded_bytes(arrays: Sequence[Array]) -> int:
    return sum(round_up(array.nbytes, ALIGNMENT) for array in arrays)


def _native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.isnative else dtype.newbyteorder()


def view_of(memory: Array, offset: int, dtype: np.dtype[Any], shape: Sequence[int]) -> Array:
    return np.ndarray(shape, dtype, memory, offset)


class Piece:
    """Without a pool everything goes inline. With one, raises OSError if it has no room.

    `output_bytes` is the least space to offer.
    """

    def __init__(
        self,
        common: pb.RunRequest,
        steps: Sequence[Step],
        lists: list[list[Array]],
        pool: Pool | None,
        output_bytes: int,
        deadline: float,
    ) -> None:
        self.message = pb.RunRequest()
        self.message.CopyFrom(common)
        self._pool = pool
        self._links: dict[int, Link | None] = {}
        self._output: Block | None = None
        fields = [self.message.inputs] + [
            out.args[name].tensors
            for out, step in zip(self.message.steps, steps, strict=True)
            for name in step.args
        ]
        if pool is None and (size := sum(map(_padded_bytes, lists))) >= MAX_MESSAGE_BYTES:
            raise InvalidArgumentError(
                f"one item makes a message of {size} bytes; without shared memory the limit is "
                f"{MAX_MESSAGE_BYTES}"
            )

        to_share = []
        for field, arrays in zip(fields, lists, strict=True):
            shared = pool is not None and _padded_bytes(arrays) > _LARGEST_INLINE_LIST
            for array in arrays:
                tensor = field.add(dtype=wire_dtype(array.dtype), shape=array.shape)
                if shared:
                    to_share.append((array, tensor.slice))
                else:
                    tensor.data = array.astype(_native(array.dtype), copy=False).tobytes()
        if pool is None:
            self.message.inline_output_limit = _INLINE_OUTPUT_LIMIT
            return
        # Most ops keep their input's size. If this is short, the daemon says by how much.
        output_bytes = max(output_bytes, _padded_bytes(lists[0]))
        self._output = block = pool.allocate(output_bytes, deadline)
        self._refer(self.message.output_space, block.region, block.offset, output_bytes)
        self._share(pool, to_share, deadline)

    @property
    def shared(self) -> bool:
        return self._pool is not None

    def unpack(self, reply: pb.RunResponse) -> list[list[Array]]:
        """The batches of each output."""
        if self._pool is None or self._output is None:
            return [
                [_inline_array(tensor) for tensor in output.tensors] for output in reply.outputs
            ]
        memory, start = self._output.bytes(), self._output.offset
        outputs = [
            [
                view_of(
                    memory, tensor.slice.offset - start, numpy_dtype(tensor.dtype), tensor.shape
                )
                for tensor in output.tensors
            ]
            for output in reply.outputs
        ]
        if self._pool.try_hold(self._output):
            return outputs
        return [[aligned_copy(view) for view in views] for views in outputs]

    def retire_regions(self) -> None:
        """For when the daemon has forgotten them, or may still be writing to one."""
        if self._pool is not None:
            self._pool.retire(set(self._links))
            self._links.clear()

    def _share(self, pool: Pool, slots: list[tuple[Array, pb.Slice]], deadline: float) -> None:
        to_copy = []
        for array, out in slots:
            if place := pool.locate(array):
                self._refer(out, *place, array.nbytes)
            else:
                to_copy.append((array, out))
        if not to_copy:
            return
        self._inputs = block = pool.allocate(
            _padded_bytes([array for array, _ in to_copy]), deadline
        )
        memory, used = block.bytes(), 0
        for array, out in to_copy:
            self._refer(out, block.region, block.offset + used, array.nbytes)
            view_of(memory, used, _native(array.dtype), array.shape)[...] = array
            used += round_up(array.nbytes, ALIGNMENT)

    def _refer(self, out: pb.Slice, region: Region, offset: int, size: int) -> None:
        out.region, out.offset, out.size = region.handle, offset, size
        self._links[region.handle] = region.link()


def _inline_array(tensor: pb.Tensor) -> Array:
    # Copied, so that the caller may write to it.
    memory = aligned_copy(np.frombuffer(tensor.data, np.uint8))
    return view_of(memory, 0, numpy_dtype(tensor.dtype), tensor.shape)
