"""The CPU device, called through shared memory, against OpenCV and SciPy on as many threads."""

import functools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import scipy
from scipy import fft, ndimage

import opwell
from bench.calls import median_seconds
from bench.kernel_timer import require
from bench.report import Row
from bench.sweep.batches import TRAIN
from opwell import steps


@dataclass(frozen=True)
class _Case:
    what: str
    images: Any
    step: opwell.Step
    peer: Callable[[Any], Any]
    target: float | None = None
    tolerance: float = 0
    """For the mean difference from OpenCV's result, in the first image."""
    margin: int = 2
    """The libraries pad differently, so results are compared only this far from the edges."""


def _cases() -> Iterator[_Case]:
    random = np.random.default_rng(0)
    train = random.integers(0, 256, TRAIN.shape, np.uint8)
    turn = cv2.getRotationMatrix2D((111.5, 111.5), np.degrees(0.5), 1)
    rotate = steps.rotate(0.5, "bilinear")
    yield _Case("rotate, train", train, rotate, lambda x: cv2.warpAffine(x, turn, (224, 224)), 1, 2)

    for side, target in ((3, 0.5), (5, 0.5), (31, None)):
        median = functools.partial(cv2.medianBlur, ksize=side)
        what, step = f"median {side}x{side}, train", steps.median_filter2d(side)
        yield _Case(what, train, step, median, target, margin=max(2, side // 2))
    blur = functools.partial(cv2.GaussianBlur, ksize=(7, 7), sigmaX=1.5)
    yield _Case("Gaussian 7x7, train", train, steps.gaussian_filter2d(7, 1.5), blur, tolerance=1)
    blur = functools.partial(cv2.blur, ksize=(5, 5))
    yield _Case("mean 5x5, train", train, steps.mean_filter2d(5), blur, 1, tolerance=1)

    photos = random.integers(0, 256, (64, 375, 500, 3), np.uint8)
    resize = functools.partial(cv2.resize, dsize=(224, 224))
    what = "bilinear resize, 64 images of 500x375 to 224x224"
    yield _Case(what, photos, steps.resize(224, dtype="uint8"), resize, 1, tolerance=1)

    smooth = ndimage.gaussian_filter(random.random((64, 512, 512, 1), np.float32), (0, 4, 4, 0))
    masks = (smooth > 0.5).astype(np.uint8)
    yield _Case(
        "distance transform, 64x512x512",
        masks,
        steps.euclidean_dist_transform(),
        lambda x: cv2.distanceTransform(x, cv2.DIST_L2, cv2.DIST_MASK_PRECISE),
        target=0.5,
        tolerance=1e-4,
    )
    yield _Case(
        "connected components, 64x512x512",
        masks,
        steps.connected_components(),
        lambda x: cv2.connectedComponents(x, connectivity=4)[1],
        target=1,
    )


def _row(case: _Case, client: opwell.Client, threads: int) -> Row:
    images = client.empty(case.images.shape)
    images[:] = case.images
    difference = client.apply(images, case.step)[0].squeeze() - np.float32(case.peer(images[0]))
    inner = slice(case.margin, -case.margin)
    require(np.abs(difference[inner, inner]).mean() <= case.tolerance, case.what)

    parts = np.array_split(images, threads)
    with ThreadPoolExecutor(threads) as pool:
        ours, theirs = median_seconds(
            lambda: client.run(images, [case.step]),
            lambda: list(pool.map(lambda part: [case.peer(x).size for x in part], parts)),
        )
    peer_name = f"OpenCV {cv2.__version__}"
    return Row(case.what, 1e3 * ours, peer_name, 1e3 * theirs, "ms", theirs / ours, case.target)


def _fft_rows(client: opwell.Client) -> Iterator[Row]:
    transforms = [
        ("fft", (256, 16384), np.complex64, steps.fft(), fft.fft),
        ("rfft", (256, 32768), np.float32, steps.rfft(), fft.rfft),
        ("fft", (16, 512, 512), np.complex64, steps.fft(2), fft.fft2),
    ]
    for name, shape, dtype, step, transform in transforms:
        what = f"{name}, {' x '.join(map(str, shape))}"
        signals = client.empty(shape, dtype)
        parts = signals.view(np.float32)
        parts[:] = np.random.default_rng(0).standard_normal(parts.shape, np.float32)
        peer = functools.partial(transform, signals, workers=-1)
        expected = peer()
        error = np.abs(client.apply(signals, step) - expected).max()
        require(error <= 1e-5 * np.abs(expected).max(), what)
        ours, theirs = median_seconds(functools.partial(client.run, signals, [step]), peer)
        yield Row(what, 1e3 * ours, f"SciPy {scipy.__version__}", 1e3 * theirs, "ms", theirs / ours)


def measure(programs: Path) -> Iterator[Row]:
    threads = len(os.sched_getaffinity(0))
    # An image to each thread, which suits OpenCV better than its own threads do.
    cv2.setNumThreads(1)
    flags = [f"--cpu-threads={threads}"]
    with opwell.serve("cpu", flags=flags, executable=programs / "opwelld") as client:
        for case in _cases():
            yield _row(case, client, threads)
        yield from _fft_rows(client)
