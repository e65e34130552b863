"""Times each op through opwell.tf beside TensorFlow Addons in process, and prints Markdown.

Needs TensorFlow 2.15 and Addons 0.23: see scripts/bench-addons.sh. Exits with 1 if Addons wins on
a train batch.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_addons
from scipy import ndimage

import opwell
import opwell.tf
from opwell._arrays import Array

SIDE = 224
# As tf.image's is not among Addons' own.
ADDONS = SimpleNamespace(**vars(tensorflow_addons.image), extract_patches=tf.image.extract_patches)
SHUFFLE_BUFFER = 10_000
_LEAST_RUNS, _MOST_RUNS = 3, 200
_RANDOM = np.random.default_rng(0)


def pixels(count: int) -> Array:
    return _RANDOM.integers(0, 256, (count, SIDE, SIDE, 3), np.uint8)


def uniform(high: float, *shape: int) -> Callable[[int], Array]:
    return lambda count: high * _RANDOM.random((count, *shape), np.float32)


def blobs(count: int) -> Array:
    smooth = ndimage.gaussian_filter(uniform(1, SIDE, SIDE, 1)(count), (0, 4, 4, 0))
    return np.asarray(smooth > 0.5, np.uint8)


def grid(count: int) -> Array:
    """Each pixel's place, give or take a few."""
    places = np.indices((SIDE, SIDE), np.float32).transpose(1, 2, 0)
    return places + uniform(4, SIDE, SIDE, 2)(count)


def points(count: int) -> Array:
    return grid(count).reshape(count, -1, 2)


floats, controls = uniform(1, SIDE, SIDE, 3), uniform(SIDE, 8, 2)


def image_by_image(name: str, *arguments: Any) -> Callable[..., Any]:
    """For those that in Addons take one image."""

    def call(module: Any, images: Any) -> Any:
        function = getattr(module, name)
        if module is ADDONS:
            return tf.map_fn(lambda image: function(image, *arguments), images)
        return function(images, *arguments)

    return call


@dataclass(frozen=True)
class Workload:
    name: str
    call: Callable[..., Any]
    inputs: tuple[Callable[[int], Array], ...] = (pixels,)
    tolerance: float | None = 0
    """For the mean difference from Addons' result. None where the results are random."""


MATRIX = [0.9, 0.2, -10, -0.1, 1.1, 5, 0.0005, 0]
PATCH = [1, 16, 16, 1]
WORKLOADS = [
    Workload("transform, bilinear", lambda m, x: m.transform(x, MATRIX, "bilinear")),
    Workload("rotate, nearest", lambda m, x: m.rotate(x, 0.5), tolerance=0.01),
    Workload("rotate, bilinear", lambda m, x: m.rotate(x, 0.5, "bilinear"), tolerance=0.01),
    Workload("translate, bilinear", lambda m, x: m.translate(x, [3.5, -7.25], "bilinear")),
    Workload("translate_xy", image_by_image("translate_xy", [3, -7], 128)),
    Workload("shear_x", image_by_image("shear_x", 0.3, 128)),
    Workload("shear_y", image_by_image("shear_y", 0.3, 128)),
    Workload("mean_filter2d, 5x5", lambda m, x: m.mean_filter2d(x, 5), tolerance=0.1),
    Workload("gaussian_filter2d, 7x7", lambda m, x: m.gaussian_filter2d(x, 7), tolerance=0.1),
    Workload("median_filter2d, 3x3", lambda m, x: m.median_filter2d(x)),
    # Addons wraps where Opwell saturates, so the colours are kept in range.
    Workload(
        "adjust_hsv_in_yiq", lambda m, x: m.adjust_hsv_in_yiq(x, 0.1, 0.5, 0.8), tolerance=0.1
    ),
    Workload("random_hsv_in_yiq", lambda m, x: m.random_hsv_in_yiq(x, 0.5, 0.5), tolerance=None),
    Workload("equalize", lambda m, x: m.equalize(x)),
    Workload("sharpness", lambda m, x: m.sharpness(x, 1.5), tolerance=0.1),
    Workload("blend", lambda m, x, y: m.blend(x, y, 0.3), (pixels, pixels), 0.01),
    Workload("cutout", lambda m, x: m.cutout(x, 56, (100, 120))),
    Workload("random_cutout", lambda m, x: m.random_cutout(x, 56), tolerance=None),
    Workload(
        "dense_image_warp, float32",
        lambda m, x, flow: m.dense_image_warp(x, flow),
        (floats, uniform(4, SIDE, SIDE, 2)),
        1e-5,
    ),
    Workload(
        "interpolate_bilinear, float32",
        lambda m, x, at: m.interpolate_bilinear(x, at),
        (floats, points),
        1e-5,
    ),
    Workload(
        "resampler, float32",
        lambda m, x, at: m.resampler(x, at),
        (floats, lambda count: grid(count)[..., ::-1]),
        1e-5,
    ),
    Workload(
        "interpolate_spline, 8 points",
        lambda m, at, values, queries: m.interpolate_spline(at, values, queries, 2),
        (controls, uniform(4, 8, 2), points),
        0.01,
    ),
    Workload(
        "sparse_image_warp, float32, 8 points",
        lambda m, x, at, moves: m.sparse_image_warp(x, at + moves, at)[0],
        (floats, controls, uniform(4, 8, 2)),
        0.01,
    ),
    Workload(
        "euclidean_dist_transform", lambda m, x: m.euclidean_dist_transform(x), (blobs,), 1e-4
    ),
    Workload(
        "connected_components",
        lambda m, x: m.connected_components(x),
        (lambda count: blobs(count)[..., 0],),
    ),
    Workload(
        "extract_patches, 16x16", lambda m, x: m.extract_patches(x, PATCH, PATCH, [1] * 4, "VALID")
    ),
]


def median_seconds(functions: list[Callable[[], object]], budget: float) -> list[float]:
    """They take turns, since a machine's speed drifts."""
    runs: list[list[float]] = [[] for _ in functions]
    deadline = time.perf_counter() + budget
    while len(runs[0]) < (_MOST_RUNS if time.perf_counter() < deadline else _LEAST_RUNS):
        for function, seconds in zip(functions, runs, strict=True):
            start = time.perf_counter()
            function()
            seconds.append(time.perf_counter() - start)
    return [statistics.median(seconds) for seconds in runs]


def measure(workload: Workload, count: int, options: argparse.Namespace) -> list[float]:
    """Opwell's seconds, and Addons'."""
    inputs = [tf.constant(make(count)) for make in workload.inputs]

    def through(module: Any) -> Callable[[], Any]:
        def call(*tensors: Any) -> Any:
            return workload.call(module, *tensors)

        function = call if options.eager else tf.function(call)
        return lambda: function(*inputs)

    functions = [through(opwell.tf.image), through(ADDONS)]
    ours, theirs = (tf.cast(function(), tf.float32) for function in functions)
    difference = float(tf.reduce_mean(tf.abs(ours - theirs)))
    if workload.tolerance is not None and not difference <= workload.tolerance:
        raise RuntimeError(f"{workload.name} differs from Addons by {difference} on average")
    return median_seconds(functions, options.seconds)


def images_per_second(dataset: Any) -> float:
    """Up to the last batch: an iterator's end can wait many seconds for tf.data's autotuner."""
    start = time.perf_counter()
    arrivals = [(len(batch), time.perf_counter()) for batch in dataset]
    return sum(count for count, _ in arrivals) / (arrivals[-1][1] - start)


def pipeline_rows(options: argparse.Namespace) -> Iterator[str]:
    """Images a second from a parallel map of bilinear rotations."""
    count = 2 * options.shuffle
    images = tf.data.Dataset.from_tensor_slices(pixels(16)).repeat().take(count)

    def turned(dataset: Any, module: Any) -> Any:
        return dataset.map(lambda x: module.rotate(x, 0.5, "bilinear"), tf.data.AUTOTUNE)

    pipelines: dict[str, Callable[[Any], Any]] = {
        "map, batch": lambda m: turned(images, m).batch(options.batch),
        f"map, shuffle({options.shuffle}), batch": lambda m: (
            turned(images, m).shuffle(options.shuffle).batch(options.batch)
        ),
        "batch, map": lambda m: turned(images.batch(options.batch), m),
    }
    for name, make in pipelines.items():
        rates = [images_per_second(make(module)) for module in (opwell.tf.image, ADDONS)]
        yield f"| {name} | {rates[0]:,.0f} | {rates[1]:,.0f} | {rates[0] / rates[1]:.2f} |"


def cells(ours: float, theirs: float) -> str:
    times = (f"{1e3 * x:,.{2 if x < 0.01 else 0}f} ms" for x in (ours, theirs))
    return " | ".join([*times, f"{theirs / ours:.2f}"])


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.addons", description=__doc__)
    parser.add_argument("--device", default="cpu", help="the daemon's")
    parser.add_argument("--only", default="", help="ops whose names have this; or `pipelines`")
    parser.add_argument("--eager", action="store_true", help="call without tf.function")
    parser.add_argument("--batch", type=int, default=256, help="images in a train batch")
    parser.add_argument("--shuffle", type=int, default=SHUFFLE_BUFFER, help="the buffer's size")
    parser.add_argument("--seconds", type=float, default=2, help="to spend on each pair of times")
    options = parser.parse_args()

    # It takes our many functions of one name for one that keeps being traced again.
    tf.get_logger().setLevel("ERROR")
    losers = []
    with opwell.serve(options.device) as client:
        print(f"{client.info().devices[0].model}, {os.cpu_count()} cores, TF {tf.__version__}\n")
        print(
            f"| Op | One image | Addons | Speed-up | {options.batch} images | Addons | Speed-up |"
        )
        print("|---|" + "---:|" * 6)
        for workload in (each for each in WORKLOADS if options.only in each.name):
            one, train = (measure(workload, count, options) for count in (1, options.batch))
            print(f"| {workload.name} | {cells(*one)} | {cells(*train)} |", flush=True)
            if train[0] >= train[1]:
                losers.append(workload.name)
        if options.only in ("", "pipelines"):
            print("\n| Pipeline | Images/s | Addons | Speed-up |\n|---|---:|---:|---:|")
            for row in pipeline_rows(options):
                print(row, flush=True)
        print(f"\n{client.transport_counts}")
    if losers:
        print(f"Addons wins on train batches: {'; '.join(losers)}")
    return 1 if losers else 0


if __name__ == "__main__":
    sys.exit(main())
