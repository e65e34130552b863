"""NVIDIA's NPP library, called on torch tensors."""

import ctypes
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

_LINEAR = 2
_NORM_L1 = 1
_REPLICATE = 2
_MASK_7X7 = 400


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


def _function(library: str, name: str) -> Any:
    folder = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "lib64"
    return getattr(ctypes.CDLL(str(min(folder.glob(f"libnpp{library}.so*")))), name)


def _call(library: str, name: str, *arguments: Any) -> Callable[[], None]:
    """Binds an NPP function to its arguments, and to the default stream."""
    function = _function(library, name)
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


def _scratch(library: str, name: str, size: _Size) -> Any:
    needed = ctypes.c_size_t()
    _function(library, name)(size, ctypes.byref(needed))
    return torch.empty(needed.value + 1, dtype=torch.uint8, device="cuda")


def distance_transform(mask: Any, out: Any) -> Callable[[], None]:
    """From uint8 [h, w] to float32."""
    height, width = mask.shape
    size = _Size(width, height)
    scratch = _scratch("if", "nppiDistanceTransformPBAGetBufferSize", size)
    no_other_outputs = (None, 0) * 3
    name = "nppiDistanceTransformPBA_8u32f_C1R_Ctx"
    return _call("if", name, mask, width, 0, 0, *no_other_outputs, out, 4 * width, size, scratch)


def label(mask: Any, out: Any) -> Callable[[], None]:
    """From uint8 [h, w] to 32 bits, 4-connected. The labels are not consecutive."""
    height, width = mask.shape
    size = _Size(width, height)
    scratch = _scratch("if", "nppiLabelMarkersUFGetBufferSize_32u_C1R", size)
    name = "nppiLabelMarkersUF_8u32u_C1R_Ctx"
    return _call("if", name, mask, width, out, 4 * width, size, _NORM_L1, scratch)


def _stacked(images: Any) -> tuple[int, _Size]:
    """The row step and size of uint8 [n, h, w, 3] as one tall image, which favours NPP."""
    count, height, width, _ = images.shape
    return 3 * width, _Size(width, count * height)


def gaussian_7x7(images: Any, out: Any) -> Callable[[], None]:
    step, size = _stacked(images)
    name = "nppiFilterGaussBorder_8u_C3R_Ctx"
    return _call("if", name, images, step, size, _Size(), out, step, size, _MASK_7X7, _REPLICATE)


def colour_twist(images: Any, out: Any, matrix: Any) -> Callable[[], None]:
    """Multiplies each pixel by a [3, 3] matrix."""
    step, size = _stacked(images)
    twist = (ctypes.c_float * 12)(*np.pad(matrix, ((0, 0), (0, 1))).ravel())
    return _call("icc", "nppiColorTwist32f_8u_C3R_Ctx", images, step, out, step, size, twist)


def mean(images: Any, out: Any, side: int) -> Callable[[], None]:
    step, size = _stacked(images)
    window = (_Size(side, side), _Size(side // 2, side // 2))
    name = "nppiFilterBoxBorder_8u_C3R_Ctx"
    return _call("if", name, images, step, size, _Size(), out, step, size, *window, _REPLICATE)


def median(images: Any, out: Any, side: int) -> Callable[[], None]:
    """Of the interior alone."""
    step, size = _stacked(images)
    inner, window = _Size(size.width - side + 1, size.height - side + 1), _Size(side, side)
    needed = ctypes.c_uint32()
    _call("if", "nppiFilterMedianGetBufferSize_8u_C3R_Ctx", inner, window, ctypes.byref(needed))()
    scratch = torch.empty(needed.value + 1, dtype=torch.uint8, device="cuda")
    source, target = (x.view(-1)[side // 2 * (step + 3) :] for x in (images, out))
    anchor = _Size(side // 2, side // 2)
    name = "nppiFilterMedian_8u_C3R_Ctx"
    return _call("if", name, source, step, target, step, inner, window, anchor, scratch)
