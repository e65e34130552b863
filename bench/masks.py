"""The distance transform and connected components against their peers, on masks of blobs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cupy
import numpy as np
import torch
from cupyx.scipy import ndimage

from bench import npp
from bench.kernels import Timer, kernel_timer, require
from bench.report import Row
from bench.timing import gpu_microseconds
from opwell import steps

# Neighbours within an image, and none across the batch.
_CROSS = np.pad([[[0, 1, 0], [1, 1, 1], [0, 1, 0]]], ((1, 1), (0, 0), (0, 0)))


def _blobs(count: int, side: int) -> Any:
    noise = cupy.asarray(np.random.default_rng(0).random((count, side, side), np.float32))
    return (ndimage.gaussian_filter(noise, (0, 4, 4)) > 0.5).astype(np.uint8)


def _cupy_distances(masks: Any) -> list[Any]:
    return [ndimage.distance_transform_edt(mask, float64_distances=False) for mask in masks]


def _rows(timed: Timer, masks: Any, peers: dict[str, tuple[str, Any, float]]) -> Iterator[Row]:
    distances, distance_time = timed(masks.get()[..., None], steps.euclidean_dist_transform())
    expected = cupy.stack(_cupy_distances(masks)).get()
    require(np.allclose(distances[..., 0], expected, rtol=1e-6), "distance transform")
    labels, label_time = timed(masks.get(), steps.connected_components())
    require(np.array_equal(labels, ndimage.label(masks, _CROSS)[0].get()), "connected components")

    for (op, (peer_name, enqueue, target)), ours in zip(
        peers.items(), (distance_time, label_time), strict=True
    ):
        peer = gpu_microseconds(enqueue)
        what = f"{op}, {'x'.join(map(str, masks.shape))}"
        yield Row(what, ours, peer_name, peer, "µs", peer / ours, target)


def measure(programs: Path) -> Iterator[Row]:
    large, many = _blobs(1, 4096), _blobs(64, 512)
    source = torch.from_numpy(large[0].get()).cuda()
    out = torch.empty(source.shape, dtype=torch.float32, device="cuda")
    of_large = {
        "distance transform": ("NPP", npp.distance_transform(source, out), 2.0),
        "connected components": ("NPP, not renumbered", npp.label(source, out), 1.5),
    }
    of_many = {
        "distance transform": ("CuPy, image by image", lambda: _cupy_distances(many), 20.0),
        "connected components": ("CuPy", lambda: ndimage.label(many, _CROSS), 4.0),
    }
    with kernel_timer(programs) as timed:
        yield from _rows(timed, large, of_large)
        yield from _rows(timed, many, of_many)
