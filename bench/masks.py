"""The distance transform and connected components against their peers, on masks of blobs."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cupy
import cvcuda
import numpy as np
import torch
from cupyx.scipy import ndimage

from bench import npp
from bench.kernel_timer import Timer, kernel_timer, require
from bench.report import Row
from bench.timing import gpu_microseconds
from opwell import steps

_DISTANCES, _LABELS = "distance transform", "connected components"
# The op, the peer's name, its call and the target.
_Peer = tuple[str, str, Callable[[], object], float]
# Neighbours within an image, and none across the batch.
_CROSS = np.pad([[[0, 1, 0], [1, 1, 1], [0, 1, 0]]], ((1, 1), (0, 0), (0, 0)))


def _blobs(count: int, side: int) -> Any:
    noise = cupy.asarray(np.random.default_rng(0).random((count, side, side), np.float32))
    return (ndimage.gaussian_filter(noise, (0, 4, 4)) > 0.5).astype(np.uint8)


def _cupy_distances(masks: Any) -> list[Any]:
    return [ndimage.distance_transform_edt(mask, float64_distances=False) for mask in masks]


def _cv_cuda_labels(masks: Any) -> Callable[[], object]:
    source = cvcuda.as_tensor(torch.from_numpy(masks.get()[..., None]).cuda(), "NHWC")
    return functools.partial(cvcuda.label, source)


def _rows(timed: Timer, masks: Any, peers: list[_Peer]) -> Iterator[Row]:
    distances, distance_time = timed(masks.get()[..., None], steps.euclidean_dist_transform())
    expected = cupy.stack(_cupy_distances(masks)).get()
    require(np.allclose(distances[..., 0], expected, rtol=1e-6), _DISTANCES)
    labels, label_time = timed(masks.get(), steps.connected_components())
    require(np.array_equal(labels, ndimage.label(masks, _CROSS)[0].get()), _LABELS)

    cv_cuda = _LABELS, "CV-CUDA, not renumbered", _cv_cuda_labels(masks), 1.5
    for op, peer_name, enqueue, target in (*peers, cv_cuda):
        ours = distance_time if op == _DISTANCES else label_time
        peer = gpu_microseconds(enqueue)
        what = f"{op}, {'x'.join(map(str, masks.shape))}"
        yield Row(what, ours, peer_name, peer, "µs", peer / ours, target)


def measure(programs: Path) -> Iterator[Row]:
    large, many = _blobs(1, 4096), _blobs(64, 512)
    source = torch.from_numpy(large[0].get()).cuda()
    out = torch.empty(source.shape, dtype=torch.float32, device="cuda")
    of_large: list[_Peer] = [
        (_DISTANCES, "NPP", npp.distance_transform(source, out), 2.0),
        (_LABELS, "NPP, not renumbered", npp.label(source, out), 1.5),
    ]
    of_many: list[_Peer] = [
        (_DISTANCES, "CuPy, image by image", lambda: _cupy_distances(many), 20.0),
        (_LABELS, "CuPy", lambda: ndimage.label(many, _CROSS), 4.0),
    ]
    with kernel_timer(programs) as timed:
        yield from _rows(timed, large, of_large)
        yield from _rows(timed, many, of_many)
