"""The filters against their peers."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cupy
import numpy as np
import torch
from cupyx.scipy import ndimage

from bench import npp
from bench.kernels import WORKLOADS, Timer, kernel_timer, require
from bench.report import Row
from bench.timing import gpu_microseconds
from opwell import steps


def _rows(timed: Timer, name: str, images: Any) -> Iterator[Row]:
    source, on_gpu = torch.from_numpy(images).cuda(), cupy.asarray(images)
    out = torch.empty_like(source)
    last = on_gpu[-1].astype(np.float32)

    def row(op: str, step: Any, expected: Any, peer_name: str, peer: float, target: float) -> Row:
        result, ours = timed(images, step)
        error = np.abs(result[-1] - expected.get()).max()
        require(error < 1.001 if "median" not in op else error == 0, op)
        return Row(f"{op}, uint8, {name}", ours, peer_name, peer, "µs", peer / ours, target)

    expected = ndimage.gaussian_filter(last, (1.5, 1.5, 0), mode="mirror", truncate=2)
    peer = gpu_microseconds(npp.gaussian_7x7(source, out))
    yield row("Gaussian 7x7", steps.gaussian_filter2d(7, 1.5), expected, "NPP", peer, 2.5)
    expected = ndimage.uniform_filter(last, (5, 5, 1), mode="mirror")
    peer = gpu_microseconds(npp.mean(source, out, 5))
    yield row("mean 5x5", steps.mean_filter2d(5), expected, "NPP", peer, 2.5)
    for side, target in ((3, 3), (5, 2.5), (9, 10)):
        expected = ndimage.median_filter(on_gpu[-1], (side, side, 1), mode="mirror").astype(int)
        if side < 9:
            peer_name, peer = "NPP", gpu_microseconds(npp.median(source, out, side))
        else:
            peer_name = "CuPy"
            peer = gpu_microseconds(lambda: ndimage.median_filter(on_gpu, (1, 9, 9, 1)), launches=1)
        step = steps.median_filter2d(side)
        yield row(f"median {side}x{side}", step, expected, peer_name, peer, target)


def measure(programs: Path) -> Iterator[Row]:
    with kernel_timer(programs) as timed:
        for name, shape in WORKLOADS.items():
            yield from _rows(
                timed, name, np.random.default_rng(0).integers(0, 256, shape, np.uint8)
            )
