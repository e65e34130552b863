"""NVIDIA's NPP library, called on torch tensors."""

import ctypes
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

_LINEAR = 2


def _ints(*names: str) -> list[tuple[str, Any]]:
    return [(name, ctypes.c_int) for name in names]


class _Size(ctypes.Structure):
    _fields_ = _ints("width", "height")


class _Rect(ctypes.Structure):
    _fields_ = _ints("x", "y", "width", "height")


class _Context(ctypes.Structure):
    _fields_ = [
        ("stream", ctypes.c_void_p),
        *_ints("device", "multiprocessors", "threads_per_multiprocessor", "threads_per_block"),
        ("shared_bytes_per_block", ctypes.c_size_t),
        *_ints("major", "minor", "stream_flags", "reserved"),
    ]


def _call(library: str, name: str, *arguments: Any) -> Callable[[], None]:
    """Binds an NPP function to its arguments, and to the default stream."""
    folder = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "lib64"
    function = getattr(ctypes.CDLL(str(min(folder.glob(f"libnpp{library}.so*")))), name)
    card = torch.cuda.get_device_properties(0)
    context = _Context(
        None,
        0,
        card.multi_processor_count,
        card.max_threads_per_multi_processor,
        1024,
        48 << 10,
        card.major,
        card.minor,
    )

    # The closure keeps the tensors alive.
    def enqueue() -> None:
        if (status := function(*values, context)) < 0:
            raise RuntimeError(f"{name} returned {status} for {arguments}")

    values = [ctypes.c_void_p(x.data_ptr()) if torch.is_tensor(x) else x for x in arguments]
    return enqueue


def warp_affine_batch(images: Any, out: Any, forward: Any) -> Callable[[], None]:
    """Bilinear, on uint8 [n, h, w, 3]. `forward` maps input to output: float64 [2, 3]."""
    count, height, width, _ = images.shape
    # NppiWarpAffineBatchCXR, in 64-bit words: source and step, destination and step, the matrix's
    # address, and room for its inverse.
    entries = np.zeros((count, 11), np.int64)
    offsets = np.arange(count) * images[0].numel()
    entries[:, 0], entries[:, 2] = images.data_ptr() + offsets, out.data_ptr() + offsets
    entries[:, [1, 3]] = 3 * width
    entries[:, 4] = forward.data_ptr()
    batch = torch.from_numpy(entries).cuda()
    _call("ig", "nppiWarpAffineBatchInit_Ctx", batch, count)()
    whole = _Rect(0, 0, width, height)
    name = "nppiWarpAffineBatch_8u_C3R_Ctx"
    return _call("ig", name, _Size(width, height), whole, whole, _LINEAR, batch, count)
