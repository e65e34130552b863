"""Some items of a request as one message that carries its tensors, with one copy each way."""

import contextlib
import itertools
import threading
from collections.abc import Iterable, Sequence

import numpy as np

from opwell._arrays import Array, aligned_copy, aligned_empty
from opwell._errors import InvalidArgumentError
from opwell._request import Step
from opwell._transport import wire
from opwell._transport.channel import MAX_MESSAGE_BYTES
from opwell._transport.files import Packed
from opwell._transport.spares import Spares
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


class CommonFields:
    """What a request's pieces share, serialized once."""

    def __init__(self, common: pb.RunRequest, steps: Sequence[Step]) -> None:
        pairs = zip(common.steps, steps, strict=True)
        self.steps = [(start.SerializeToString(), list(step.args)) for start, step in pairs]
        rest = pb.RunRequest(inline_output_limit=OUTPUT_LIMIT)
        rest.MergeFrom(common)
        rest.ClearField("steps")
        self.rest = rest.SerializeToString()


class DenseOutputs:
    """Copies the pieces' outputs straight to their places in one array, if their shapes agree.

    Several threads may copy at once.
    """

    def __init__(self, count: int, inputs_are_dense: bool, spares: Spares) -> None:
        self._count, self._inputs_are_dense, self._spares = count, inputs_are_dense, spares
        self._lock = threading.Lock()
        self._arrays: dict[int, Array] = {}

    def copied(self, output: int, items: range, views: Sequence[Array]) -> list[Array]:
        is_uniform = len(views) == 1 and (len(items) > 1 or self._inputs_are_dense)
        with self._lock:
            if is_uniform and output not in self._arrays:
                # This is a guess. The pages of a wrong one are never touched.
                with contextlib.suppress(MemoryError):
                    shape = (self._count, *views[0].shape[1:])
                    self._arrays[output] = aligned_empty(shape, views[0].dtype, self._spares.take)
        whole = self._arrays.get(output)
        if whole is not None and len(views) == 1:
            place, view = whole[items.start : items.stop], views[0]
            if (place.shape, place.dtype) == (view.shape, view.dtype):
                place[...] = view
                return [place]
        return list(map(aligned_copy, views))

    def joined(self, output: int, batches: list[Array]) -> list[Array]:
        """All of an output's batches as one, if they lie in one array."""
        whole = self._arrays.get(output)
        return (
            batches if whole is None or any(x.base is not whole.base for x in batches) else [whole]
        )


class InlinePiece:
    """It has the methods of a `Piece`, but no shared memory."""

    shared = on_card = False
    offered_bytes = 0

    def __init__(
        self,
        common: CommonFields,
        lists: list[Sequence[Array | Packed]],
        items: range,
        dense: DenseOutputs,
    ) -> None:
        self._items, self._dense = items, dense
        self._unpacked: tuple[pb.RunResponse, list[list[Array]]] | None = None
        values = iter(lists[1:])
        chain = [(start, [(x, next(values)) for x in names]) for start, names in common.steps]
        self._parts = [*request_parts(lists[0], chain), common.rest, wire.first_item(items.start)]
        if (size := wire.size_of(self._parts)) >= MAX_MESSAGE_BYTES:
            raise InvalidArgumentError(
                f"one item makes a message of {size} bytes; without shared memory the limit is "
                f"{MAX_MESSAGE_BYTES}"
            )

    def request(self) -> bytes:
        return wire.joined(self._parts)

    def unpack_early(self, message: bytes) -> bytes:
        """A `Reader`. Replies are thus copied in parallel, and while they are in the cache."""
        try:
            self._unpacked = self.unpack(message)
        except Exception:
            # `unpack` will raise it again, on the caller's thread.
            return message
        return b""

    def unpack(self, message: bytes) -> tuple[pb.RunResponse, list[list[Array]]]:
        if self._unpacked is not None:
            return self._unpacked
        reply, outputs = wire.split_response(message)
        return reply, [self._dense.copied(i, self._items, x) for i, x in enumerate(outputs)]

    def retire_output_region(self) -> None:
        pass

    def retire_regions(self) -> None:
        pass
