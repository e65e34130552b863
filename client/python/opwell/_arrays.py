"""NumPy arrays, and their dtypes on the wire."""

import ctypes
import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from opwell._errors import ArgumentTypeError, InvalidArgumentError
from opwell.v1 import opwell_pb2 as pb

Array = NDArray[Any]

# Of each tensor in a block, here and in the daemon, and of every result: TensorFlow copies an array
# that is less aligned.
ALIGNMENT = 64
# While other threads want the GIL, getting it back takes longer than a smaller copy.
SMALLEST_RELEASING_COPY = 256 << 10
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)

_NAMES = {
    number: name.removeprefix("D_TYPE_").lower() for name, number in pb.DType.items() if number
}
_NUMBERS = {name: number for number, name in _NAMES.items()}


def dtype_name(number: int) -> str:
    return _NAMES.get(number, f"dtype {number}")


@functools.cache
def numpy_dtype(number: int) -> np.dtype[Any]:
    return dtype_named(dtype_name(number))


def name_of_dtype(dtype: Any) -> str:
    """Of NumPy's, TensorFlow's, PyTorch's or JAX's dtype."""
    try:
        return str(np.dtype(dtype).name)
    except TypeError:
        return str(getattr(dtype, "name", dtype)).removeprefix("torch.")


def dtype_named(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        try:
            import ml_dtypes  # noqa: F401, PLC0415 - teaches NumPy the name
        except ImportError:
            raise ArgumentTypeError("bfloat16 needs the package ml_dtypes; install it") from None
    return np.dtype(name)


def is_wire_dtype(dtype: np.dtype[Any]) -> bool:
    return dtype.name in _NUMBERS


@functools.cache
def wire_dtype(dtype: np.dtype[Any]) -> "pb.DType":
    if not is_wire_dtype(dtype):
        raise ArgumentTypeError(f"dtype is {dtype}; it must be a boolean or a number")
    return cast("pb.DType", _NUMBERS[dtype.name])


def _new_bytes(size: int) -> Array:
    return np.empty(size, np.uint8)


def aligned_empty(
    shape: Sequence[int], dtype: np.dtype[Any], allocate: Callable[[int], Array] = _new_bytes
) -> Array:
    return np.ndarray(shape, dtype, *_aligned_memory(math.prod(shape) * dtype.itemsize, allocate))


def aligned_copy(array: Array) -> Array:
    memory, offset = _aligned_memory(array.nbytes)
    copy_into(memory.data, offset, array)
    return np.ndarray(array.shape, native(array.dtype), memory, offset)


def native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.isnative else dtype.newbyteorder()


def copy_into(memory: memoryview, offset: int, array: Array) -> None:
    """Densely, and in the host's byte order. Only a large copy releases the GIL."""
    size, dtype = array.nbytes, array.dtype
    if size >= SMALLEST_RELEASING_COPY or not (dtype.isnative and array.flags.c_contiguous):
        np.ndarray(array.shape, native(dtype), memory, offset)[...] = array
    elif size:
        memory[offset : offset + size] = np.ndarray(size, np.uint8, array).data


def _aligned_memory(size: int, allocate: Callable[[int], Array] = _new_bytes) -> tuple[Array, int]:
    memory = allocate(size + ALIGNMENT)
    return memory, -ctypes.addressof(ctypes.c_char.from_buffer(memory)) % ALIGNMENT  # type: ignore[arg-type]


def as_array(value: ArrayLike, name: str) -> Array:
    """Python numbers become float32 or int32, as in TensorFlow; arrays keep their dtype."""
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if isinstance(value, bytes | bytearray):
        return np.frombuffer(value, np.uint8)
    array = _convert(value, name)
    leaf: object = value
    while isinstance(leaf, list | tuple) and leaf:
        leaf = leaf[0]
    if not hasattr(leaf, "dtype"):
        if array.dtype == np.float64:
            return array.astype(np.float32)
        if array.dtype == np.int64 and np.array_equal(array, narrow := array.astype(np.int32)):
            return narrow
    return array


def as_numbers(value: ArrayLike, name: str, dtype: type[np.generic] = np.float32) -> Array:
    # Setting the error state takes several times as long as converting one number.
    if type(value) is float and abs(value) < _LARGEST_FLOAT32 and dtype is np.float32:
        return np.array(value, dtype)
    array = _convert(value, name)
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise ArgumentTypeError(f"{name} is of dtype {array.dtype}; it must be real numbers")
    if array.dtype.kind != "f" or array.itemsize <= np.dtype(dtype).itemsize:
        return array.astype(dtype, copy=False)
    with np.errstate(over="ignore"):
        return array.astype(dtype, copy=False)


def as_floats(value: ArrayLike, name: str) -> Array:
    """Floats keep their dtype, and other real numbers become float32."""
    array = as_array(value, name)
    return array if is_float(array.dtype) else as_numbers(array, name)


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype.name == "bfloat16"


def widened(array: Array) -> Array:
    """As float32, unless it is float64."""
    return as_numbers(array, "a gradient", np.float64 if array.dtype == np.float64 else np.float32)


def as_sizes(value: Any, name: str, count: int = 2) -> list[int]:
    """A single size is repeated `count` times, as for a height and a width."""
    is_list = isinstance(value, Iterable) and getattr(value, "ndim", 1) > 0
    try:
        return [operator.index(size) for size in (value if is_list else [value] * count)]
    except TypeError:
        raise ArgumentTypeError(f"{name} is {value}; it must be integers") from None


def scalar(value: ArrayLike, name: str) -> float:
    if isinstance(value, float):
        return value
    array = as_numbers(value, name, np.float64)
    if array.ndim != 0:
        raise InvalidArgumentError(
            f"{name} holds for the whole batch, so it must be a scalar; it has shape "
            f"{list(array.shape)}"
        )
    return float(array)


def _convert(value: ArrayLike, name: str) -> Array:
    try:
        return np.asarray(value)
    except ValueError as error:
        raise InvalidArgumentError(f"{name} is not a regular array: {error}") from None
