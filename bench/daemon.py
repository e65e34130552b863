"""Whole calls, through a daemon with its default flags."""

import functools
import math
import statistics
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

import opwell
from bench import calls
from bench.report import Row
from bench.sweep import batches
from bench.timing import gpu_microseconds

ANGLE = 0.5
TRAIN = batches.TRAIN.shape
# Latency drifts, so the two kinds of call take turns.
_LATENCY_ROUNDS = 5
_CHAIN = (
    f"--op=rotate:angles={ANGLE},interpolation=bilinear",
    "--op=adjust_hsv_in_yiq:delta_hue=0.5",
    "--op=gaussian_filter2d:filter_shape=7,sigma=1.5",
)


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


def _from_python() -> Row:
    images = np.random.default_rng(0).integers(0, 256, TRAIN, np.uint8)
    copy = images.copy()
    seconds = calls.median_seconds(
        lambda: np.copyto(copy, images),
        lambda: opwell.image.rotate(images, ANGLE, "bilinear"),
        runs=100,
    )
    peer, ours = (TRAIN[0] / each for each in seconds)
    what = "train batches from Python, ordinary arrays, 1 thread"
    return Row(what, ours, "one `memcpy`", peer, "images/s", ours / peer, 0.5)


def _after_pauses(programs: Path) -> Iterator[Row]:
    """The peer's busy-wait covers the GPU's work, but ends before the next call."""
    pauses, latencies = (1, 10), []
    for flags in ([], ["--poll-us=200"]):
        with opwell.serve("cuda:0", flags=flags, executable=programs / "opwelld"):
            runs = [calls.load(programs, f"--pause={pause / 1e3}", seconds=2) for pause in pauses]
        latencies.append([run["latency_us"]["p50"] for run in runs])
    for pause, ours, peer in zip(pauses, *latencies, strict=True):
        what = f"one 224x224 image, 1 C++ caller that pauses for {pause} ms, p50"
        yield Row(what, ours, "no busy-wait for calls", peer, "µs", peer / ours)


def measure(programs: Path) -> Iterator[Row]:
    load = functools.partial(calls.load, programs)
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
        load(*batches, *_CHAIN, "--concurrency=4", "--check", seconds=1)
        ours = load(*batches, *_CHAIN, "--concurrency=4")["items_per_second"]
        what = "rotate, colour matrix and 7x7 Gaussian on train batches, 4 C++ callers"
        yield Row(what, ours, "duplex PCIe", bus, "images/s", ours / bus, 0.7)
        yield _from_python()

        rounds = [
            [load(kind, seconds=1, warmup=0.2) for kind in ("--ping", "--transport=shm")]
            + [load("--transport=shm", seconds=1, warmup=0.2, direct=False)]
            for _ in range(_LATENCY_ROUNDS)
        ]
        empty = statistics.median(ping["latency_us"]["p50"] for ping, _, _ in rounds)
        p50, p99 = (
            statistics.median(call["latency_us"][q] for _, call, _ in rounds)
            for q in ("p50", "p99")
        )
        what, peer = "one 224x224 image, 1 C++ caller", "an empty gRPC call, p50"
        yield Row(f"{what}, p50", p50, peer, empty, "µs", p50 / empty, 1.6, True)
        slower = statistics.median(call["latency_us"]["p50"] for _, _, call in rounds)
        yield Row(
            f"{what}, through gRPC, p50", slower, peer, empty, "µs", slower / empty, None, True
        )
        run = statistics.median(call["daemon_p50_us"]["run"] for _, call, _ in rounds)
        yield Row(f"{what}, on the card", run, "its own p50", p50, "µs", run / p50, None, True)
        yield Row(f"{what}, p99", p99, "its own p50", p50, "µs", p99 / p50, 3, True)

        empty = load("--ping", "--concurrency=64")["calls_per_second"]
        for direct, how, target in ((True, "", 0.7), (False, ", through gRPC", None)):
            run = load("--transport=shm", "--concurrency=64", direct=direct)
            what = f"one image per call, 64 callers{how} (mean batch {run['mean_batch_size']:.1f})"
            ours = run["calls_per_second"]
            yield Row(what, ours, "empty gRPC calls", empty, "calls/s", ours / empty, target)
    yield from _after_pauses(programs)
