"""Whole calls, through a daemon with its default flags."""

import json
import math
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

import opwell
from bench.kernels import WORKLOADS
from bench.timing import Row, gpu_microseconds
from bench.warps import ANGLE

TRAIN = WORKLOADS["train"]
# Latency drifts, so the two kinds of call take turns.
_LATENCY_ROUNDS = 5


def _duplex_images_per_second() -> float:
    """The bus's ceiling: pinned train batches going up and down at once."""
    size = math.prod(TRAIN)
    host = torch.randint(0, 256, (2, size), dtype=torch.uint8).pin_memory()
    device = host.cuda()
    up, down = torch.cuda.Stream(), torch.cuda.Stream()

    def both_ways() -> None:
        with torch.cuda.stream(up):
            device[0].copy_(host[0], non_blocking=True)
        with torch.cuda.stream(down):
            host[1].copy_(device[1], non_blocking=True)

    return TRAIN[0] / gpu_microseconds(both_ways) * 1e6


def _batches_per_second(work: Callable[[], object]) -> float:
    seconds = []
    for _ in range(100):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return 1 / statistics.median(seconds)


def _from_python() -> Row:
    images = np.random.default_rng(0).integers(0, 256, TRAIN, np.uint8)
    copy = images.copy()
    peer = TRAIN[0] * _batches_per_second(lambda: np.copyto(copy, images))
    ours = TRAIN[0] * _batches_per_second(lambda: opwell.image.rotate(images, ANGLE, "bilinear"))
    what = "train batches from Python, ordinary arrays, 1 thread"
    return Row(what, ours, "one `memcpy`", peer, "images/s", ours / peer, 0.5)


def measure(programs: Path) -> Iterator[Row]:
    def load(*flags: str, seconds: float = 3) -> Any:
        command = [
            str(programs / "opwell"),
            "load",
            "--json",
            "--warmup=0.5",
            f"--duration={seconds}",
        ]
        return json.loads(subprocess.check_output([*command, *flags]))["runs"][0]

    with opwell.serve("cuda:0", executable=programs / "opwelld"):
        batches = ("--transport=shm", f"--batch={TRAIN[0]}")
        # Apart from the timed runs, since comparing takes longer than the call.
        load(*batches, "--concurrency=4", "--check", seconds=1)
        load("--transport=shm", "--concurrency=64", "--check", seconds=1)

        bus = _duplex_images_per_second()
        for callers, target in ((4, 0.7), (1, None)):
            ours = load(*batches, f"--concurrency={callers}")["items_per_second"]
            what = f"train batches in shared memory, {callers} C++ caller{'s' * (callers > 1)}"
            yield Row(what, ours, "duplex PCIe", bus, "images/s", ours / bus, target)
        yield _from_python()

        rounds = [
            [load(kind, seconds=1)["latency_us"] for kind in ("--ping", "--transport=shm")]
            for _ in range(_LATENCY_ROUNDS)
        ]
        empty = statistics.median(ping["p50"] for ping, _ in rounds)
        for quantile, most in (("p50", 1.6), ("p99", None)):
            ours = statistics.median(call[quantile] for _, call in rounds)
            what = f"one 224x224 image, 1 C++ caller, {quantile}"
            yield Row(what, ours, "an empty call, p50", empty, "µs", ours / empty, most, True)

        empty = load("--ping", "--concurrency=64")["calls_per_second"]
        run = load("--transport=shm", "--concurrency=64")
        what = f"one image a call, 64 callers (mean batch {run['mean_batch_size']:.1f})"
        ours = run["calls_per_second"]
        yield Row(what, ours, "empty calls", empty, "calls/s", ours / empty)
