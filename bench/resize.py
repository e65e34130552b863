"""resize against CV-CUDA."""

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

_SIZES = [
    ("256 of 375x500", (256, 375, 500, 3), (224, 224)),
    ("HD", WORKLOADS["HD"], (360, 640)),
    ("HD", WORKLOADS["HD"], (224, 224)),
]
_FILTERS = [
    ("bilinear", False, "tensorflow"),
    ("bilinear", True, "tensorflow"),
    ("bicubic", True, "tensorflow"),
    ("bilinear", True, "torchvision"),
]


def measure(programs: Path) -> Iterator[Row]:
    with kernel_timer(programs) as timed:
        for (name, shape, size), options in itertools.product(_SIZES, _FILTERS):
            method, antialias, convention = options
            images = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
            source = torch.from_numpy(images).cuda()
            out = torch.empty((shape[0], *size, 3), dtype=torch.uint8, device="cuda")
            tensors = [cvcuda.as_tensor(each, "NHWC") for each in (out, source)]
            theirs = cvcuda.Interp.LINEAR if method == "bilinear" else cvcuda.Interp.CUBIC
            peer = gpu_microseconds(
                functools.partial(
                    cvcuda.hq_resize_into, *tensors, antialias=True, interpolation=theirs
                )
                if antialias
                else functools.partial(cvcuda.resize_into, *tensors, theirs)
            )
            step = steps.resize(size, method, False, antialias, "uint8", convention)
            result, ours = timed(images, step)
            # Unlike the peer, torchvision rounds between the axes.
            allowed = 0.3 if convention == "torchvision" else 0.2
            difference = np.abs(result[-1].astype(int) - out[-1].cpu().numpy()).mean()
            require(difference < allowed, "resize")
            what = f"resize, {'antialiased ' * antialias}{method}, {name} to {size[0]}x{size[1]}"
            what += ", torchvision's pixels" * (convention == "torchvision")
            yield Row(what, ours, "CV-CUDA", peer, "µs", peer / ours, 1)
