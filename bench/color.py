"""The colour ops against their peers."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torchvision.transforms.v2 import functional as vision

from bench import npp
from bench.kernels import WORKLOADS, Timer, kernel_timer, require
from bench.report import Row
from bench.timing import gpu_microseconds
from opwell import steps


def _rows(timed: Timer, name: str, images: Any) -> Iterator[Row]:
    source = torch.from_numpy(images).cuda()
    out = torch.empty_like(source)
    planes = source.permute(0, 3, 1, 2).contiguous()

    def row(op: str, step: Any, expected: Any, peer_name: str, peer: float, target: Any) -> Row:
        result, ours = timed(images, step)
        error = np.abs(result[-1].astype(int) - expected.cpu().numpy()).max()
        require(error <= (0 if op == "equalize" else 2), op)
        return Row(f"{op}, uint8, {name}", ours, peer_name, peer, "µs", peer / ours, target)

    step = steps.adjust_hsv_in_yiq(0.5, 1.2, 0.9)
    matrix = timed(np.eye(3, dtype=np.float32)[None, None], step)[0][0, 0].T
    peer = gpu_microseconds(npp.colour_twist(source, out, matrix))
    yield row("colour matrix", step, out[-1], "NPP", peer, 1.25)

    expected = vision.equalize(planes[-1]).permute(1, 2, 0)
    peer = gpu_microseconds(lambda: vision.equalize(planes))
    yield row(
        "equalize", steps.equalize(), expected, "torchvision", peer, 8 if name == "train" else None
    )

    expected = vision.adjust_sharpness(planes[-1], 1.7).permute(1, 2, 0)
    peer = gpu_microseconds(lambda: vision.adjust_sharpness(planes, 1.7))
    yield row("sharpness", steps.sharpness(1.7), expected, "torchvision", peer, 10)


def measure(programs: Path) -> Iterator[Row]:
    with kernel_timer(programs) as timed:
        for name, shape in WORKLOADS.items():
            yield from _rows(
                timed, name, np.random.default_rng(0).integers(0, 256, shape, np.uint8)
            )
