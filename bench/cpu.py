"""The CPU device, called through shared memory, against OpenCV in process on as many threads."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy import ndimage

import opwell
from bench.calls import median_seconds
from bench.kernels import WORKLOADS, require
from bench.report import Row
from opwell import steps


def measure(programs: Path) -> Iterator[Row]:
    random, count = np.random.default_rng(0), len(os.sched_getaffinity(0))
    photos = random.integers(0, 256, WORKLOADS["train"], np.uint8)
    masks = (
        ndimage.gaussian_filter(random.random((64, 512, 512, 1), np.float32), (0, 4, 4, 0)) > 0.5
    ).astype(np.uint8)
    turn = cv2.getRotationMatrix2D((111.5, 111.5), np.degrees(0.5), 1)
    # With the most by which the middle of the first image may differ from OpenCV's, on average.
    cases: list[tuple[str, Any, opwell.Step, Callable[[Any], Any], float, float]] = [
        (
            "rotate, train",
            photos,
            steps.rotate(0.5, "bilinear"),
            lambda x: cv2.warpAffine(x, turn, (224, 224)),
            1,
            2,
        ),
        (
            "median 3x3, train",
            photos,
            steps.median_filter2d(3),
            lambda x: cv2.medianBlur(x, 3),
            0.5,
            0,
        ),
        (
            "median 5x5, train",
            photos,
            steps.median_filter2d(5),
            lambda x: cv2.medianBlur(x, 5),
            0.5,
            0,
        ),
        (
            "distance transform, 64x512x512",
            masks,
            steps.euclidean_dist_transform(),
            lambda x: cv2.distanceTransform(x, cv2.DIST_L2, cv2.DIST_MASK_PRECISE),
            0.5,
            1e-4,
        ),
        (
            "connected components, 64x512x512",
            masks,
            steps.connected_components(),
            lambda x: cv2.connectedComponents(x, connectivity=4)[1],
            0.5,
            0,
        ),
    ]
    # An image to each thread, which suits OpenCV better than its own threads do.
    cv2.setNumThreads(1)
    with (
        opwell.serve(
            "cpu", flags=[f"--cpu-threads={count}"], executable=programs / "opwelld"
        ) as client,
        ThreadPoolExecutor(count) as threads,
    ):

        def row(
            what: str,
            given: Any,
            step: opwell.Step,
            peer: Callable[[Any], Any],
            target: float,
            tolerance: float,
        ) -> Row:
            images = client.empty(given.shape)
            images[:] = given
            difference = client.apply(images, step)[0].squeeze() - np.float32(peer(images[0]))
            require(np.abs(difference[2:-2, 2:-2]).mean() <= tolerance, what)
            ours, theirs = median_seconds(
                lambda: client.run(images, [step]),
                lambda: list(
                    threads.map(
                        lambda part: [peer(x).size for x in part], np.array_split(images, count)
                    )
                ),
            )
            return Row(
                what,
                1e3 * ours,
                f"OpenCV {cv2.__version__}",
                1e3 * theirs,
                "ms",
                theirs / ours,
                target,
            )

        yield from (row(*case) for case in cases)
