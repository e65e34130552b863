"""Copies to a GPU, and within one."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from opwell._arrays import Array, wire_dtype
from opwell._device.array import DeviceArray, dense_strides
from opwell._device.card import Card, find_card
from opwell._device.memory import Memory
from opwell._errors import InvalidArgumentError

_Piece = DeviceArray | Array


def upload(array: Array, card: Card) -> DeviceArray:
    """Copies an array to a GPU, through pinned memory. A transposed array keeps its layout."""
    wire_dtype(array.dtype)
    if array.ndim == 0:
        return upload(array[None], card)[0]
    return _joined([array], card)


def concatenate(pieces: Sequence[DeviceArray]) -> DeviceArray:
    """Joins arrays along axis 0. A single one is returned as it is."""
    _check_alike(pieces)
    card = pieces[0].card
    if len(pieces) == 1:
        return pieces[0]
    for piece in pieces:
        piece.memory.await_writes()
    return _joined(pieces, card)


def to_torch(pieces: Sequence[_Piece], device: object, contiguous: bool = False) -> Any:
    """Joins arrays along axis 0, into a tensor that PyTorch has allocated.

    The copies go on the calling thread's current stream, and nothing waits for them. The tensor has
    the pieces' layout, such as channels-last, unless `contiguous` is true.
    """
    import torch  # noqa: PLC0415

    _check_alike(pieces)
    card = find_card(device)
    place, stream = torch_place(card)
    pieces, shape, strides = _laid_out(pieces, card)
    dtype = pieces[0].dtype
    tensor = torch.empty_strided(
        shape,
        [stride // dtype.itemsize for stride in strides],
        dtype=getattr(torch, dtype.name),
        device=place,
    )
    _enqueue_copies(pieces, tensor.data_ptr(), strides, card, stream)
    return tensor.contiguous() if contiguous else tensor


def torch_place(card: Card) -> tuple[Any, int]:
    """PyTorch's device for the card, and the calling thread's current stream there."""
    import torch  # noqa: PLC0415

    place = torch.device("cuda", card.ordinal)
    return place, torch.cuda.current_stream(place).cuda_stream


def _check_alike(pieces: Sequence[_Piece]) -> None:
    if not pieces or any(piece.ndim == 0 for piece in pieces):
        raise InvalidArgumentError("give at least one array, and each with an axis of items")
    first = pieces[0]
    for piece in pieces:
        if piece.shape[1:] != first.shape[1:] or piece.dtype.name != first.dtype.name:
            raise InvalidArgumentError(
                f"cannot make one array of {first.dtype}{list(first.shape[1:])} and "
                f"{piece.dtype}{list(piece.shape[1:])}"
            )


def _joined(pieces: Sequence[_Piece], card: Card) -> DeviceArray:
    context = card.context
    pieces, shape, strides = _laid_out(pieces, card)
    memory = context.device_buffers.take(sum(piece.nbytes for piece in pieces))
    try:
        _enqueue_copies(pieces, memory.address, strides, card, context.stream)
    finally:
        with context.current():
            context.finish_copies()
    return DeviceArray(card, memory, 0, pieces[0].dtype.newbyteorder("="), shape, strides)


def _laid_out(
    pieces: Sequence[_Piece], card: Card
) -> tuple[list[_Piece], tuple[int, ...], tuple[int, ...]]:
    """Chooses the joined array's shape and strides.

    An array on a GPU that cannot be copied there in one run of bytes is replaced by a host copy.
    """
    first = max(pieces, key=len)
    is_lone = len(pieces) == 1 and getattr(first, "card", None) is card
    if isinstance(first, DeviceArray) and is_lone and first.span == first.nbytes > 0:
        return [first], first.shape, first.strides
    shape = (sum(map(len, pieces)), *first.shape[1:])
    strides = dense_strides(shape, first.dtype.itemsize)
    if not _has_strides(first, strides):
        order = [0, *sorted(range(1, first.ndim), key=lambda axis: -abs(first.strides[axis]))]
        ordered = dense_strides([shape[axis] for axis in order], first.dtype.itemsize)
        transposed = tuple(ordered[order.index(axis)] for axis in range(first.ndim))
        strides = transposed if _has_strides(first[:1], transposed) else strides
    usable: list[_Piece] = [
        piece.numpy()
        if isinstance(piece, DeviceArray)
        and not (piece.card is card and _has_strides(piece, strides))
        else piece
        for piece in pieces
    ]
    return usable, shape, strides


def _has_strides(piece: _Piece, strides: Sequence[int]) -> bool:
    axes = zip(piece.shape, piece.strides, strides, strict=True)
    return piece.size == 0 or all(size == 1 or own == wanted for size, own, wanted in axes)


def _enqueue_copies(
    pieces: Sequence[_Piece], address: int, strides: Sequence[int], card: Card, stream: int
) -> None:
    context = card.context
    sources: list[Memory] = []
    with context.current():
        try:
            for piece in (piece for piece in pieces if piece.size):
                if isinstance(piece, DeviceArray):
                    sources.append(piece.memory)
                    context.driver.call("copy", address, piece.address, piece.nbytes, stream)
                else:
                    sources.append(pinned := context.pinned_buffers.take(piece.nbytes))
                    staging = (ctypes.c_char * piece.nbytes).from_address(pinned.address)
                    native = piece.dtype.newbyteorder("=")
                    np.ndarray(piece.shape, native, memoryview(staging), 0, strides)[...] = piece
                    context.driver.call("upload", address, pinned.address, piece.nbytes, stream)
                address += piece.nbytes
        finally:
            event = context.record(stream)
            for memory in sources:
                memory.used_until(stream, event)
