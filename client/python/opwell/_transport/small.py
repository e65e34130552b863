"""The short way for a call that is one small message, where Python's time is most of the cost.

It handles only a call that succeeds at once or is refused for good. For any other it returns None,
and an `Operation` makes the call.
"""

import functools
import pickle
import time
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from opwell._arrays import ALIGNMENT, Array, aligned_copy, copy_into, is_wire_dtype, numpy_dtype
from opwell._errors import Code, Error, error_for
from opwell._request import Output, Result, Step
from opwell._transport import inline, wire
from opwell._transport.channel import CallError
from opwell._transport.connection import Connection
from opwell._transport.direct import LONGEST_PACKET
from opwell._transport.operation import ANSWERS, has_labels
from opwell._transport.piece import LARGEST_INLINE_LIST, describe
from opwell._transport.pool import round_up
from opwell._transport.pools import Pools
from opwell._transport.regions import Block
from opwell.v1 import opwell_pb2 as pb

_MOST_INPUT_BYTES = 1 << 20
_MOST_MERGED_BYTES = 256 << 10
# Then its calls go alone, so that a slow or abandoned one does not hold up the others.
_LONGEST_MERGED_SECONDS = 2.0
_LEAST_OUTPUT_SPACE, _MOST_OUTPUT_SPACE = 64 << 10, 3 << 20
_MOST_ITEMS = 256
_MOST_REMEMBERED_STEPS = 1024
_WORTH_ANOTHER_TRY = (Code.RESOURCE_EXHAUSTED, Code.UNAVAILABLE, Code.NOT_FOUND, Code.OUT_OF_RANGE)
_INLINE_FIELDS = {
    partial: pb.RunRequest(
        partial_results=partial, may_be_cut=True, inline_output_limit=inline.OUTPUT_LIMIT
    ).SerializeToString()
    for partial in (False, True)
}

# By the pickle of an op and its attributes, which unlike equality tells 1 from True and from 1.0.
_step_starts: dict[bytes, bytes] = {}


class _Call(NamedTuple):
    inputs: Array
    steps: Sequence[Step]
    starts: tuple[bytes, ...]
    """Each step's fields, except for its arguments."""
    size: int
    """Of the inputs and arguments, with room to align each."""
    deadline: float


def run_small(
    connection: Connection, inputs: object, steps: Sequence[Step], deadline: float
) -> Result | Error | None:
    """An error is returned, so that whoever keeps it does not keep these frames' memory."""
    if not (_is_batch(inputs) and 0 < len(inputs) <= _MOST_ITEMS):
        return None
    size, starts = inputs.nbytes + ALIGNMENT, []
    for step in steps:
        if type(step) is not Step or (start := _start_of(step)) is None:
            return None
        starts.append(start)
        for value in step.args.values():
            if not (_is_batch(value) and len(value) in (1, len(inputs))):
                return None
            size += value.nbytes + ALIGNMENT
    if size > _MOST_INPUT_BYTES:
        return None
    call, ops = (
        _Call(inputs, steps, tuple(starts), size, deadline),
        tuple([step.op for step in steps]),
    )
    try:
        if connection.pools:
            return _run_direct(connection, connection.pools, call, ops)
        send = functools.partial(_run_inline, connection)
        if len(inputs) > 1 or size > _MOST_MERGED_BYTES or has_labels(ops):
            return send([call])[0]
        kind = (call.starts, *[tuple(step.args) for step in steps])
        return connection.merger.run(kind, call, send, deadline)
    except CallError as error:
        return None if error.code in _WORTH_ANOTHER_TRY else error_for(error.code, error.details)


def _is_batch(value: object) -> TypeGuard[Array]:
    return type(value) is np.ndarray and value.ndim > 0 and _is_plain(value.dtype)


@functools.lru_cache(64)
def _is_plain(dtype: np.dtype[Any]) -> bool:
    return dtype.isnative and is_wire_dtype(dtype)


def _start_of(step: Step) -> bytes | None:
    try:
        key = pickle.dumps((step.op, step.attrs))
    except (pickle.PicklingError, TypeError, AttributeError):
        return None
    if (start := _step_starts.get(key)) is None:
        if len(_step_starts) > _MOST_REMEMBERED_STEPS:
            _step_starts.clear()
        start = _step_starts[key] = describe([step], (), False).steps[0].SerializeToString()
    return start


def _run_direct(
    connection: Connection, pools: Pools, call: _Call, ops: tuple[str, ...]
) -> Result | None:
    """One block has the output space, and then copies of the inputs."""
    expected = connection.output_sizes.get(ops, 0) * len(call.inputs)
    space = round_up(max(expected, call.inputs.nbytes, _LEAST_OUTPUT_SPACE), ALIGNMENT)
    if space > _MOST_OUTPUT_SPACE or (block := pools.calls.cut(space + call.size)) is None:
        return None
    # The daemon keeps the region while this is referenced.
    _region_link = block.take_link()
    memory = block.bytes()
    request = _direct_request(call, pools, block, memory, space)
    if len(request) > LONGEST_PACKET - 64 or (link := pools.direct.connect(call.deadline)) is None:
        return None
    try:
        reply = pools.direct.call(link, request, call.deadline)
    except BaseException as error:
        if not isinstance(error, CallError) or error.code not in ANSWERS:
            pools.calls.retire({block.region.handle})
        raise
    if reply.warnings or not reply.outputs:
        return None
    connection.count_message(True, "")
    views, used = [], 0
    for tensor in reply.outputs[0].tensors:
        offset = tensor.slice.offset - block.offset
        views.append(np.ndarray(tensor.shape[:], numpy_dtype(tensor.dtype), memory, offset))
        used = max(used, offset + views[-1].nbytes)
    if not pools.calls.try_hold(block, used, pools.arrays):
        views = list(map(aligned_copy, views))
    return _result(views, reply)


def _direct_request(call: _Call, pools: Pools, block: Block, memory: Array, space: int) -> bytes:
    used = space

    def tensor(number: int, array: Array) -> bytes:
        nonlocal used
        dtype, shape, size = array.dtype, array.shape, array.nbytes
        if size <= LARGEST_INLINE_LIST:
            return wire.tensor_head(number, dtype, shape, size) + array.tobytes()
        if place := pools.arrays.locate(array):
            return wire.shared_tensor(number, dtype, shape, place[0].handle, place[1], size)
        offset, used = used, used + round_up(size, ALIGNMENT)
        encoded = wire.shared_tensor(
            number, dtype, shape, block.region.handle, block.offset + offset, size
        )
        copy_into(memory.data, offset, array)
        return encoded

    request = tensor(wire.INPUTS, call.inputs)
    for step, start in zip(call.steps, call.starts, strict=True):
        own = start
        for name, value in step.args.items():
            encoded = tensor(wire.TENSORS, value)  # type: ignore[arg-type]
            own += wire.argument_head(name, len(encoded)) + encoded
        request += wire.field(wire.STEPS, own)
    return request + _direct_fields(block.region.handle, block.offset, space)


@functools.lru_cache(256)
def _direct_fields(region: int, offset: int, size: int) -> bytes:
    space = pb.Slice(region=region, offset=offset, size=size)
    return pb.RunRequest(output_space=space, may_be_cut=True).SerializeToString()


def _run_inline(connection: Connection, calls: list[_Call]) -> list[Result | None]:
    """If there are several calls, each has one item, and any that fails must go again alone."""
    first, are_several = calls[0], len(calls) > 1
    deadline = min(call.deadline for call in calls)
    if are_several:
        deadline = min(deadline, time.monotonic() + _LONGEST_MERGED_SECONDS)
    chain = (
        (start, [(name, [x.steps[i].args[name] for x in calls]) for name in first.steps[i].args])
        for i, start in enumerate(first.starts)
    )
    try:
        parts = inline.request_parts([call.inputs for call in calls], chain)  # type: ignore[arg-type]
        request = wire.joined([*parts, _INLINE_FIELDS[are_several]])
        reply, outputs = wire.split_response(connection.channel().call("Run", request, deadline))
    except (CallError, Error):
        if not are_several:
            raise
        return [None] * len(calls)
    if reply.warnings or not outputs:
        return [None] * len(calls)
    connection.count_message(False, "")
    if not are_several:
        return [_result(list(map(aligned_copy, outputs[0])), reply)]
    failed = {error.item for error in reply.errors}
    return [
        None if i in failed else _result([aligned_copy(item[None])], reply)
        for i, item in enumerate(Output(outputs[0]))
    ]


def _result(batches: list[Array], reply: pb.RunResponse) -> Result:
    queue, run = reply.queue_nanoseconds / 1e9, reply.run_nanoseconds / 1e9
    return Result([Output(batches)], {}, queue, run, reply.batch_size)
