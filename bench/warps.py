"""The warp kernel against its peers."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

import opwell
from bench import npp
from bench.kernels import WORKLOADS, Timer, kernel_timer, require
from bench.report import Row
from bench.timing import gpu_microseconds

ANGLE = 0.5


def _errors(ours: Any, peers: Any) -> Any:
    """Over the middle of the images: the libraries differ in how they treat the border."""
    _, height, width, _ = ours.shape
    middle = np.s_[
        :, height // 3 : -height // 3, width // 2 - height // 6 : width // 2 + height // 6
    ]
    return np.abs(ours[middle].astype(np.float32) - peers[middle].cpu().numpy())


def _rotation_grid(shape: tuple[int, ...]) -> Any:
    count, height, width, channels = shape
    c, s = np.cos(ANGLE), np.sin(ANGLE)
    theta = torch.tensor([[c, -s * height / width, 0], [s * width / height, c, 0]]).float().cuda()
    size = (count, channels, height, width)
    return torch.nn.functional.affine_grid(theta.expand(count, 2, 3), size, align_corners=False)


def _grid_sample(channels_first: Any, grid: Any) -> Any:
    return torch.nn.functional.grid_sample(channels_first, grid, align_corners=False)


def _rotate(timed: Timer, what: str, images: Any, tolerance: float) -> tuple[Any, float]:
    result, microseconds = timed(images, opwell.steps.rotate(ANGLE, "bilinear"))
    source = torch.from_numpy(images).cuda().permute(0, 3, 1, 2).float()
    expected = _grid_sample(source, _rotation_grid(images.shape)).permute(0, 2, 3, 1)
    require(_errors(result, expected).max() <= tolerance, what)
    return result, microseconds


def _rotate_uint8(timed: Timer, name: str, images: Any) -> Row:
    _, height, width, _ = images.shape
    flat = opwell.image.angles_to_projective_transforms(ANGLE, height, width)
    backward = opwell.image.transform_ops.flat_transforms_to_matrices(flat)[0]
    forward = torch.from_numpy(np.linalg.inv(backward.astype(np.float64))[:2].copy()).cuda()
    source = torch.from_numpy(images).cuda()
    out = torch.zeros_like(source)
    peer = gpu_microseconds(npp.warp_affine_batch(source, out, forward))
    what = f"rotate, bilinear, uint8, {name}"
    result, ours = _rotate(timed, what, images, tolerance=1.2)
    # Some of NPP's pixels are far from a true bilinear sample; this shows that it did the same job.
    require(np.median(_errors(result, out)) <= 1, what)
    return Row(what, ours, "NPP batched warp", peer, "µs", peer / ours, 1.8)


def _rotate_float(timed: Timer, name: str, images: Any, target: float | None) -> Row:
    interleaved = torch.from_numpy(images).cuda().permute(0, 3, 1, 2)
    grid = _rotation_grid(images.shape).to(interleaved.dtype)
    layouts = (interleaved, interleaved.contiguous())
    peer = min(gpu_microseconds(functools.partial(_grid_sample, x, grid)) for x in layouts)
    what = f"rotate, bilinear, {images.dtype}, {name}"
    _, ours = _rotate(timed, what, images, tolerance=2e-3)
    return Row(what, ours, "torch `grid_sample`, grid given", peer, "µs", peer / ours, target)


def measure(programs: Path) -> Iterator[Row]:
    random = np.random.default_rng(0)
    with kernel_timer(programs) as timed:
        for name, shape in WORKLOADS.items():
            yield _rotate_uint8(timed, name, random.integers(0, 256, shape, np.uint8))
            floats = random.random(shape, np.float32)
            yield _rotate_float(timed, name, floats, 1.7)
            yield _rotate_float(timed, name, floats.astype(np.float16), None)
