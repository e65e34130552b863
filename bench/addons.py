"""Times each op through opwell.tf beside TensorFlow Addons in process, and prints Markdown.

Needs TensorFlow 2.15 and Addons 0.23: see scripts/bench-addons.sh. Exits with 1 if Addons wins on
a train batch. `--maps` times parallel maps over single images instead, and exits with 1 if an
op is under 0.9 times Addons' rate.
"""

import argparse
import itertools
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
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
MAP_SIDES = (32, SIDE)
LEAST_MAP_RATIO = 0.9
# As tf.image's is not among Addons' own.
ADDONS = SimpleNamespace(**vars(tensorflow_addons.image), extract_patches=tf.image.extract_patches)
SHUFFLE_BUFFER = 10_000
_LEAST_RUNS, _MOST_RUNS = 3, 200
_TURN_SECONDS = 0.2
_RANDOM = np.random.default_rng(0)


Maker = Callable[[int, int], Array]
"""Takes the number of images, and their side."""


def pixels(count: int, side: int) -> Array:
    return _RANDOM.integers(0, 256, (count, side, side, 3), np.uint8)


def uniform(high: float, *shape: int) -> Maker:
    return lambda count, _: high * _RANDOM.random((count, *shape), np.float32)


def field(high: float, channels: int) -> Maker:
    return lambda count, side: uniform(high, side, side, channels)(count, side)


def blobs(count: int, side: int) -> Array:
    smooth = ndimage.gaussian_filter(field(1, 1)(count, side), (0, 4, 4, 0))
    return np.asarray(smooth > 0.5, np.uint8)


def grid(count: int, side: int) -> Array:
    """Each pixel's place, give or take a few."""
    places = np.indices((side, side), np.float32).transpose(1, 2, 0)
    return places + field(4, 2)(count, side)


def points(count: int, side: int) -> Array:
    return grid(count, side).reshape(count, -1, 2)


def controls(count: int, side: int) -> Array:
    return uniform(side, 8, 2)(count, side)


floats = field(1, 3)


def image_by_image(name: str, *arguments: Any) -> Callable[..., Any]:
    """For those that in Addons take one image."""

    def call(module: Any, images: Any) -> Any:
        function = getattr(module, name)
        if module is ADDONS and images.shape.rank == 4:
            return tf.map_fn(lambda image: function(image, *arguments), images)
        return function(images, *arguments)

    return call


@dataclass(frozen=True)
class Workload:
    name: str
    call: Callable[..., Any]
    inputs: tuple[Maker, ...] = (pixels,)
    tolerance: float | None = 0
    """For the mean difference from Addons' result. None where the results are random."""
    needs_batch: bool = False
    """Whether a single image must have a batch axis."""


def quarter(images: Any) -> int:
    return int(images.shape[1]) // 4


def random_angle(module: Any, images: Any) -> Any:
    return module.rotate(images, tf.random.uniform([], -0.5, 0.5), "bilinear")


MATRIX = [0.9, 0.2, -10, -0.1, 1.1, 5, 0.0005, 0]
PATCH = [1, 16, 16, 1]
WORKLOADS = [
    Workload("transform, bilinear", lambda m, x: m.transform(x, MATRIX, "bilinear")),
    Workload("rotate, nearest", lambda m, x: m.rotate(x, 0.5), tolerance=0.01),
    Workload("rotate, bilinear", lambda m, x: m.rotate(x, 0.5, "bilinear"), tolerance=0.01),
    Workload("rotate, bilinear, random angle", random_angle, tolerance=None),
    Workload(
        "rotate, bilinear, float32", lambda m, x: m.rotate(x, 0.5, "bilinear"), (floats,), 1e-5
    ),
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
    Workload(
        "cutout", lambda m, x: m.cutout(x, quarter(x), (2 * quarter(x),) * 2), needs_batch=True
    ),
    Workload(
        "random_cutout",
        lambda m, x: m.random_cutout(x, quarter(x)),
        tolerance=None,
        needs_batch=True,
    ),
    Workload(
        "dense_image_warp, float32",
        lambda m, x, flow: m.dense_image_warp(x, flow),
        (floats, field(4, 2)),
        1e-5,
        needs_batch=True,
    ),
    Workload(
        "interpolate_bilinear, float32",
        lambda m, x, at: m.interpolate_bilinear(x, at),
        (floats, points),
        1e-5,
        needs_batch=True,
    ),
    Workload(
        "resampler, float32",
        lambda m, x, at: m.resampler(x, at),
        (floats, lambda count, side: grid(count, side)[..., ::-1]),
        1e-5,
        needs_batch=True,
    ),
    Workload(
        "interpolate_spline, 8 points",
        lambda m, at, values, queries: m.interpolate_spline(at, values, queries, 2),
        (controls, uniform(4, 8, 2), points),
        0.01,
        needs_batch=True,
    ),
    Workload(
        "sparse_image_warp, float32, 8 points",
        lambda m, x, at, moves: m.sparse_image_warp(x, at + moves, at)[0],
        (floats, controls, uniform(4, 8, 2)),
        0.01,
        needs_batch=True,
    ),
    Workload(
        "euclidean_dist_transform", lambda m, x: m.euclidean_dist_transform(x), (blobs,), 1e-4
    ),
    Workload(
        "connected_components",
        lambda m, x: m.connected_components(x),
        (lambda count, side: blobs(count, side)[..., 0],),
    ),
    Workload(
        "extract_patches, 16x16",
        lambda m, x: m.extract_patches(x, PATCH, PATCH, [1] * 4, "VALID"),
        needs_batch=True,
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
    inputs = [tf.constant(make(count, SIDE)) for make in workload.inputs]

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
    images = tf.data.Dataset.from_tensor_slices(pixels(16, SIDE)).repeat().take(count)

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


def cpu_seconds() -> float:
    """Of this process and of the daemon, which is its child."""
    children = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    threads = (path for child in children for path in Path(f"/proc/{child}/task").iterdir())
    spent = sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads)
    return time.process_time() + spent / 1e9


def measure_map(workload: Workload, side: int, options: argparse.Namespace) -> Array:
    """For Opwell and for Addons: the seconds for an image, and its CPU seconds."""
    arrays = tuple(make(16, side) for make in workload.inputs)
    images = tf.data.Dataset.from_tensor_slices(
        tuple(x[:, None] for x in arrays) if workload.needs_batch else arrays
    )

    def one_turn(module: Any) -> Callable[[], tuple[float, float]]:
        mapped = (
            images.repeat().map(lambda *x: workload.call(module, *x), tf.data.AUTOTUNE).batch(32)
        )

        def run() -> tuple[float, float]:
            # A new iterator each time, since an idle one goes on working ahead.
            batches = iter(mapped)
            # Its executor hands every node to another thread, until it has timed each a few times.
            warm = time.perf_counter() + _TURN_SECONDS / 2
            while time.perf_counter() < warm:
                next(batches)
            start, spent, count = time.perf_counter(), cpu_seconds(), 0
            while time.perf_counter() < start + _TURN_SECONDS:
                count += len(next(batches))
            return (time.perf_counter() - start) / count, (cpu_seconds() - spent) / count

        return run

    turns = [one_turn(module) for module in (opwell.tf.image, ADDONS)]
    runs, deadline = list[Any](), time.perf_counter() + options.seconds
    while len(runs) < _LEAST_RUNS or time.perf_counter() < deadline:
        runs.append([run() for run in turns])
    return np.asarray(np.median(runs, 0))


def print_maps(workloads: list[Workload], options: argparse.Namespace) -> list[str]:
    """Returns the cases that are too slow."""
    columns = "Images/s | Addons | Speed-up | CPU for an image | Addons"
    print(f"| Op | Side | {columns} |\n|---|" + "---:|" * 6)
    losers = []
    for workload, side in itertools.product(workloads, options.sides):
        (ours, our_cpu), (theirs, their_cpu) = measure_map(workload, side, options)
        rates = f"{1 / ours:,.0f} | {1 / theirs:,.0f} | {theirs / ours:.2f}"
        times = f"{1e6 * our_cpu:,.0f} us | {1e6 * their_cpu:,.0f} us"
        print(f"| {workload.name} | {side} | {rates} | {times} |", flush=True)
        if theirs / ours < LEAST_MAP_RATIO:
            losers.append(f"{workload.name} at {side}")
    return losers


def cells(ours: float, theirs: float) -> str:
    times = (f"{1e3 * x:,.{2 if x < 0.01 else 0}f} ms" for x in (ours, theirs))
    return " | ".join([*times, f"{theirs / ours:.2f}"])


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.addons", description=__doc__)
    parser.add_argument("--device", default="cpu", help="the daemon's")
    parser.add_argument("--only", default="", help="ops whose names have this; or `pipelines`")
    parser.add_argument("--maps", action="store_true", help="time maps over single images")
    parser.add_argument("--sides", type=int, nargs="+", default=MAP_SIDES, help="for --maps")
    parser.add_argument("--eager", action="store_true", help="call without tf.function")
    parser.add_argument("--batch", type=int, default=256, help="images in a train batch")
    parser.add_argument("--shuffle", type=int, default=SHUFFLE_BUFFER, help="the buffer's size")
    parser.add_argument("--seconds", type=float, default=2, help="to spend on each pair of times")
    options = parser.parse_args()

    # It takes our many functions of one name for one that keeps being traced again.
    tf.get_logger().setLevel("ERROR")
    workloads, losers = [each for each in WORKLOADS if options.only in each.name], list[str]()
    with opwell.serve(options.device) as client:
        print(f"{client.info().devices[0].model}, {os.cpu_count()} cores, TF {tf.__version__}\n")
        if options.maps:
            if losers := print_maps(workloads, options):
                print(f"\nUnder {LEAST_MAP_RATIO} times Addons' rate: {'; '.join(losers)}")
            return 1 if losers else 0
        print(
            f"| Op | One image | Addons | Speed-up | {options.batch} images | Addons | Speed-up |"
        )
        print("|---|" + "---:|" * 6)
        for workload in workloads:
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
