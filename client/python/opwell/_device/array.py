"""An array in a GPU's memory."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from opwell._arrays import Array, aligned_empty
from opwell._device import dlpack
from opwell._device.card import Card
from opwell._device.memory import Memory

_XLA_ALIGNMENT = 16


def dense_strides(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) * itemsize for axis in range(len(shape)))


class DeviceArray:
    """An array on a GPU, which PyTorch, JAX and CuPy take without a copy, through `from_dlpack`.

    Its values are complete, so any stream can read them at once. They stay valid for as long as the
    array, or any tensor made from it, is held, even after the daemon is gone.
    """

    def __init__(
        self,
        card: Card,
        memory: Memory,
        offset: int,
        dtype: np.dtype[Any],
        shape: Sequence[int],
        strides: Sequence[int] | None = None,
    ) -> None:
        self.card = card
        self.memory = memory
        self.address = memory.address + offset
        self.dtype = dtype
        self.shape = tuple(shape)
        # In bytes. None is negative, and no two elements overlap.
        self.strides = dense_strides(shape, dtype.itemsize) if strides is None else tuple(strides)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The bytes that the elements take."""
        return self.size * self.dtype.itemsize

    @property
    def span(self) -> int:
        """The bytes from the start of the first element to the end of the last."""
        steps = sum((size - 1) * step for size, step in zip(self.shape, self.strides, strict=True))
        return steps + self.dtype.itemsize if self.size else 0

    @property
    def is_contiguous(self) -> bool:
        """Whether it is dense and row-major."""
        dense = dense_strides(self.shape, self.dtype.itemsize)
        axes = zip(self.shape, self.strides, dense, strict=True)
        return self.size == 0 or all(size == 1 or own == wanted for size, own, wanted in axes)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["DeviceArray"]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> "DeviceArray":
        """A view. Takes integers, slices with a positive step, `...` and None, as NumPy does."""
        keys = list(key) if isinstance(key, tuple) else [key]
        unnamed = self.ndim - sum(each is not None and each is not ... for each in keys)
        gaps = [at for at, each in enumerate(keys) if each is ...] or [len(keys)]
        if unnamed < 0 or len(gaps) > 1:
            raise IndexError(f"{key!r} is not an index for an array of shape {self.shape}")
        keys[gaps[0] : gaps[0] + 1] = [slice(None)] * unnamed

        offset, shape, strides = 0, [], []
        axes = zip(self.shape, self.strides, strict=True)
        for each in keys:
            if each is None:
                shape.append(1)
                strides.append(self.dtype.itemsize)
                continue
            size, stride = next(axes)
            if isinstance(each, slice):
                chosen = range(size)[each]
                if chosen.step < 0:
                    raise IndexError("an array on a GPU cannot be sliced with a negative step")
                offset += chosen.start * stride if chosen else 0
                shape.append(len(chosen))
                strides.append(stride * chosen.step if len(chosen) > 1 else stride)
            elif isinstance(each, bool) or not -size <= operator.index(each) < size:
                raise IndexError(f"{each!r} is not an index for an axis of size {size}")
            else:
                offset += operator.index(each) % size * stride
        return self._view(offset, shape, strides)

    def transpose(self, *axes: Any) -> "DeviceArray":
        """A view with its axes reordered, as in NumPy."""
        # NumPy checks the axes, on an empty array whose sizes are their numbers.
        order = np.empty(tuple(range(self.ndim)), bool).transpose(*axes).shape
        return self._view(0, [self.shape[i] for i in order], [self.strides[i] for i in order])

    def numpy(self) -> Array:
        """A copy in host memory."""
        host = aligned_empty((self.span,), np.dtype(np.uint8))
        self.memory.await_writes()
        context = self.card.context
        with context.current():
            if self.span:
                context.driver.call(
                    "download", host.ctypes.data, self.address, self.span, context.stream
                )
                context.finish_copies()
        return np.ndarray(self.shape, self.dtype, host, 0, self.strides if self.size else None)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("an array on a GPU cannot become a NumPy array without a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.ROCM if self.card.context.driver.is_hip else dlpack.CUDA, self.card.ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        device = self.__dlpack_device__()
        if dl_device is not None and tuple(dl_device) != device:
            raise BufferError(f"the array is on {self.card}, and cannot be exported elsewhere")
        # JAX accepts a misaligned view, and then fails when it computes with it.
        is_misaligned = self.address % _XLA_ALIGNMENT != 0
        array = self._copy() if copy or (copy is None and is_misaligned) else self
        array.memory.export()
        strides = array._exported_strides()
        return dlpack.make_capsule(array, array.address, device, self.dtype, self.shape, strides)

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        self.memory.export()
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "data": (self.address if self.size else 0, False),
            "strides": None if self.is_contiguous else self.strides,
            "stream": None,
        }

    def __reduce__(self) -> NoReturn:
        raise TypeError("an array on a GPU cannot be pickled or copied; call its numpy()")

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device='{self.card}')"

    def _view(self, offset: int, shape: Sequence[int], strides: Sequence[int]) -> "DeviceArray":
        offset += self.address - self.memory.address
        return DeviceArray(self.card, self.memory, offset, self.dtype, shape, strides)

    def _exported_strides(self) -> tuple[int, ...]:
        # JAX infers a layout from the strides, even from those of axes of size 1.
        dense = dense_strides(self.shape, self.dtype.itemsize)
        return dense if self.is_contiguous else self.strides

    def _copy(self) -> "DeviceArray":
        context = self.card.context
        memory = context.device_buffers.take(self.span)
        self.memory.await_writes()
        with context.current():
            context.driver.call("copy", memory.address, self.address, self.span, context.stream)
            context.finish_copies()
        return DeviceArray(self.card, memory, 0, self.dtype, self.shape, self.strides)
