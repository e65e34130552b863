"""dilate and erode against CV-CUDA."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path

import cvcuda
import numpy as np
import torch

from bench.kernels import WORKLOADS, kernel_timer, require
from bench.report import Row
from bench.timing import gpu_microseconds
from opwell import steps

_CASES = [("dilate", 3), ("erode", 3), ("dilate", 7), ("dilate", 31)]


def measure(programs: Path) -> Iterator[Row]:
    with kernel_timer(programs) as timed:
        for (name, shape), (op, side) in itertools.product(WORKLOADS.items(), _CASES):
            images = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
            source = torch.from_numpy(images).cuda()
            out = torch.empty_like(source)
            peer = gpu_microseconds(
                functools.partial(
                    cvcuda.morphology_into,
                    *(cvcuda.as_tensor(each, "NHWC") for each in (out, source)),
                    getattr(cvcuda.MorphologyType, op.upper()),
                    (side, side),
                    (-1, -1),
                    border=cvcuda.Border.REPLICATE,
                )
            )
            result, ours = timed(images, getattr(steps, op)(side))
            require(np.array_equal(result[-1], out[-1].cpu().numpy()), op)
            what = f"{op} {side}x{side}, uint8, {name}"
            yield Row(what, ours, "CV-CUDA", peer, "µs", peer / ours)
