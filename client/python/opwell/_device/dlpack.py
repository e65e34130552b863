"""DLPack capsules for GPU memory.

A consumer may call a capsule's deleter on any thread, without the GIL, or while Python shuts down,
and a ctypes callback is not safe then. So NumPy makes each capsule, with its own C deleter, for a
host array that keeps the owner alive. The description of the tensor is then overwritten.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

CPU, CUDA, ROCM = 1, 2, 10
# By NumPy's kind. Of the dtypes that the daemon has, only bfloat16 has none of these.
_TYPE_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_BFLOAT = 4


class _Tensor(ctypes.Structure):
    """DLTensor, which is the first member of the DLManagedTensor in a capsule."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.c_void_p),
        ("strides", ctypes.c_void_p),
        ("byte_offset", ctypes.c_uint64),
    )


class _Sizes(np.ndarray[Any, Any]):
    """A tensor's shape and then its strides, which also holds the owner of the tensor's memory."""

    owner: object


def make_capsule(
    owner: object,
    address: int,
    device: tuple[int, int],
    dtype: np.dtype[Any],
    shape: Sequence[int],
    byte_strides: Sequence[int],
) -> Any:
    strides = [stride // dtype.itemsize for stride in byte_strides]
    sizes = np.array([*shape, *strides], np.int64).view(_Sizes)
    sizes.owner = owner
    capsule = sizes.__dlpack__()
    pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    tensor = _Tensor.from_address(pointer_in(capsule, b"dltensor"))
    tensor.data, tensor.byte_offset = address, 0
    tensor.device[:] = device
    tensor.code = _BFLOAT if dtype.name == "bfloat16" else _TYPE_CODES[dtype.kind]
    tensor.bits, tensor.lanes = 8 * dtype.itemsize, 1
    tensor.ndim = len(shape)
    tensor.shape = sizes.ctypes.data
    tensor.strides = sizes.ctypes.data + len(shape) * sizes.itemsize
    return capsule
