"""Some items of a request as one message that carries its tensors, with one copy each way."""

import collections
import contextlib
import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from opwell._arrays import Array, aligned_copy, aligned_empty
from opwell._errors import InvalidArgumentError
from opwell._request import Step
from opwell._transport import wire
from opwell._transport.channel import MAX_MESSAGE_BYTES
from opwell._transport.files import Packed
from opwell.v1 import opwell_pb2 as pb

OUTPUT_LIMIT = 64 << 20
Batches = Iterable[Array | Packed]
_BYTE = np.dtype(np.uint8)


def request_parts(
    inputs: Batches, steps: Iterable[tuple[bytes, Iterable[tuple[str, Batches]]]]
) -> list[bytes | Array]:
    """A RunRequest's inputs and steps. A step is given as its other fields, and its arguments."""
    parts = _tensors(wire.INPUTS, inputs)
    for start, arguments in steps:
        own: list[bytes | Array] = [start]
        for name, batches in arguments:
            tensors = _tensors(wire.TENSORS, batches)
            own += [wire.argument_head(name, wire.size_of(tensors)), *tensors]
        parts += [wire.head(wire.STEPS, wire.size_of(own)), *own]
    return parts


def _tensors(number: int, batches: Batches) -> list[bytes | Array]:
    parts: list[bytes | Array] = []
    for batch in batches:
        if not isinstance(batch, Packed):
            array = np.asarray(batch)
            parts += [wire.tensor_head(number, array.dtype, array.shape, array.nbytes), array]
            continue
        for size, end in zip(batch.sizes, itertools.accumulate(batch.sizes), strict=True):
            parts += [
                wire.tensor_head(number, _BYTE, (1, size), size),
                batch.data[end - size : end],
            ]
    return parts


class DenseOutputs:
    """Copies the pieces' outputs straight to their places in one array, if their shapes agree."""

    def __init__(self, count: int, inputs_are_dense: bool) -> None:
        self._count, self._inputs_are_dense = count, inputs_are_dense
        self._arrays: dict[int, Array] = {}
        self._filled = collections.Counter[int]()

    def copied(self, output: int, items: range, views: Sequence[Array]) -> list[Array]:
        is_uniform = len(views) == 1 and (len(items) > 1 or self._inputs_are_dense)
        if is_uniform and output not in self._arrays:
            # This is a guess. The pages of a wrong one are never touched.
            with contextlib.suppress(MemoryError):
                shape = (self._count, *views[0].shape[1:])
                self._arrays[output] = aligned_empty(shape, views[0].dtype)
        whole = self._arrays.get(output)
        if whole is not None and len(views) == 1:
            place, view = whole[items.start : items.stop], views[0]
            if (place.shape, place.dtype) == (view.shape, view.dtype):
                place[...] = view
                self._filled[output] += len(items)
                return [place]
        return list(map(aligned_copy, views))

    def whole(self, output: int) -> list[Array]:
        """The output as one batch, or an empty list if it is not one."""
        is_complete = output in self._arrays and self._filled[output] == self._count
        return [self._arrays[output]] if is_complete else []


class InlinePiece:
    """It has the methods of a `Piece`, but no shared memory."""

    shared = on_card = False
    offered_bytes = 0

    def __init__(
        self,
        common: pb.RunRequest,
        steps: Sequence[Step],
        lists: list[Sequence[Array | Packed]],
        items: range,
        dense: DenseOutputs,
    ) -> None:
        self._items, self._dense = items, dense
        rest = pb.RunRequest(first_item=items.start, inline_output_limit=OUTPUT_LIMIT)
        rest.MergeFrom(common)
        rest.ClearField("steps")
        values = iter(lists[1:])
        chain = (
            (start.SerializeToString(), [(name, next(values)) for name in step.args])
            for start, step in zip(common.steps, steps, strict=True)
        )
        self._parts = [*request_parts(lists[0], chain), rest.SerializeToString()]
        if (size := wire.size_of(self._parts)) >= MAX_MESSAGE_BYTES:
            raise InvalidArgumentError(
                f"one item makes a message of {size} bytes; without shared memory the limit is "
                f"{MAX_MESSAGE_BYTES}"
            )

    def request(self) -> bytes:
        return wire.joined(self._parts)

    def unpack(self, message: bytes) -> tuple[pb.RunResponse, list[list[Array]]]:
        reply, outputs = wire.split_response(message)
        return reply, [self._dense.copied(i, self._items, x) for i, x in enumerate(outputs)]

    def retire_output_region(self) -> None:
        pass

    def retire_regions(self) -> None:
        pass
