"""Writing and reading the parts of messages that hold tensors, without protobuf's copies.

A message is its fields one after another, in any order. Protobuf still handles the small ones.
"""

import ctypes
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opwell._arrays import (
    SMALLEST_RELEASING_COPY,
    Array,
    copy_into,
    native,
    numpy_dtype,
    wire_dtype,
)
from opwell.v1 import opwell_pb2 as pb

INPUTS, STEPS = pb.RunRequest.INPUTS_FIELD_NUMBER, pb.RunRequest.STEPS_FIELD_NUMBER
TENSORS = pb.TensorList.TENSORS_FIELD_NUMBER
_OUTPUTS, _ARGS = pb.RunResponse.OUTPUTS_FIELD_NUMBER, pb.Step.ARGS_FIELD_NUMBER
_DATA = pb.Tensor.DATA_FIELD_NUMBER
_MAP_KEY, _MAP_VALUE = 1, 2
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}

_new_bytes = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t)(
    ("PyBytes_FromStringAndSize", ctypes.pythonapi)
)
_writable_view = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_char_p, ctypes.c_ssize_t, ctypes.c_int
)(("PyMemoryView_FromMemory", ctypes.pythonapi))
_PY_BUF_WRITE = 0x200


@functools.lru_cache(1024)
def head(number: int, size: int) -> bytes:
    """What precedes the `size` bytes of a field that is a message or a string."""
    return _tagged(number << 3 | _LENGTH_DELIMITED, size)


@functools.lru_cache(1024)
def first_item(index: int) -> bytes:
    return _tagged(pb.RunRequest.FIRST_ITEM_FIELD_NUMBER << 3 | _VARINT, index)


def _tagged(tag: int, value: int) -> bytes:
    encoded = bytearray([tag])
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def field(number: int, value: bytes) -> bytes:
    return head(number, len(value)) + value


@functools.lru_cache(1024)
def argument_head(name: str, size: int) -> bytes:
    """What precedes a step's argument, whose tensors come to `size` bytes."""
    entry = field(_MAP_KEY, name.encode()) + head(_MAP_VALUE, size)
    return head(_ARGS, len(entry) + size) + entry


@functools.lru_cache(1024)
def tensor_head(number: int, dtype: np.dtype[Any], shape: tuple[int, ...], size: int) -> bytes:
    """What precedes the `size` bytes of an inline tensor."""
    start = pb.Tensor(dtype=wire_dtype(dtype), shape=shape).SerializeToString() + head(_DATA, size)
    return head(number, len(start) + size) + start


@functools.lru_cache(1024)
def shared_tensor(
    number: int, dtype: np.dtype[Any], shape: tuple[int, ...], region: int, offset: int, size: int
) -> bytes:
    place = pb.Slice(region=region, offset=offset, size=size)
    tensor = pb.Tensor(dtype=wire_dtype(dtype), shape=shape, slice=place)
    return field(number, tensor.SerializeToString())


def size_of(parts: Sequence[bytes | Array]) -> int:
    size = 0
    for part in parts:
        size += len(part) if isinstance(part, bytes) else part.nbytes
    return size


def joined(parts: Sequence[bytes | Array]) -> bytes:
    """Copies each array of a large message once, whatever its strides."""
    size = size_of(parts)
    if size < SMALLEST_RELEASING_COPY:
        return b"".join(x if isinstance(x, bytes) else _bytes_of(x) for x in parts)
    keep_freed_memory()
    # gRPC takes only a bytes object. The C API allows filling a new one.
    message: bytes = _new_bytes(None, size)
    memory, at = _writable_view(message, size, _PY_BUF_WRITE), 0
    for part in parts:
        if isinstance(part, bytes):
            memory[at : at + len(part)] = part
            at += len(part)
        else:
            copy_into(memory, at, part)
            at += part.nbytes
    return message


@functools.cache
def keep_freed_memory() -> None:
    """Otherwise each large message, and each of gRPC's copies of it, faults in new pages.

    glibc returns free memory to the system above a threshold. That becomes twice the largest block
    that the program has freed, of up to 32 MiB, unless the user has set it.
    """
    np.empty(31 << 20, np.uint8)


def split_response(message: bytes) -> tuple[pb.RunResponse, list[list[Array]]]:
    """A response without its inline outputs, and those as read-only views of `message`."""
    rest, outputs = [], []
    for number, first, start, end in _fields(message, 0, len(message)):
        if number == _OUTPUTS:
            tensors = _fields(message, start, end)
            outputs.append([_view(message, *at) for each, _, *at in tensors if each == TENSORS])
        else:
            rest.append(message[first:end])
    return pb.RunResponse.FromString(b"".join(rest)), outputs


def _bytes_of(array: Array) -> bytes:
    return array.astype(native(array.dtype), copy=False).tobytes()


def _view(message: bytes, start: int, end: int) -> Array:
    rest, data = b"", memoryview(b"")
    for number, first, value, stop in _fields(message, start, end):
        if number == _DATA:
            data = memoryview(message)[value:stop]
        else:
            rest += message[first:stop]
    return np.ndarray(*_shape_and_dtype(rest), data)


@functools.lru_cache(1024)
def _shape_and_dtype(encoded: bytes) -> tuple[tuple[int, ...], np.dtype[Any]]:
    tensor = pb.Tensor.FromString(encoded)
    return tuple(tensor.shape), numpy_dtype(tensor.dtype)


def _fields(message: bytes, at: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Each field's number, and where it starts, where its value starts, and where it ends."""
    while at < end:
        tag, start = _varint(message, at)
        if tag & 7 == _LENGTH_DELIMITED:
            size, start = _varint(message, start)
            stop = start + size
        else:
            stop = (
                _varint(message, start)[1] if tag & 7 == _VARINT else start + _FIXED_SIZES[tag & 7]
            )
        yield tag >> 3, at, start, stop
        at = stop


def _varint(message: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := message[at]) > 0x7F:
        value, shift, at = value | (byte & 0x7F) << shift, shift + 7, at + 1
    return value | byte << shift, at + 1
