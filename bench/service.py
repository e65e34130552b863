"""How the daemon holds up, on any device: start-up, scale, overload and a loud neighbour."""

import contextlib
import functools
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import opwell
from bench import calls, inline, links
from bench.report import Row
from opwell import steps

_BUDGET = "the budget"
# One process cannot send ten times the calls of light work.
_GENERATORS = 6
_BATCH = 16


def _scale(client: opwell.Client) -> Iterator[Row]:
    """Time for each pixel, and the daemon's memory for each, at ten times the size."""
    step, costs = steps.rotate(0.5, "bilinear"), []
    for shape in [(256, 224, 224, 3), (2560, 224, 224, 3), (256, 708, 708, 3)]:
        with opwell.Client(client.address) as own:
            images = own.empty(shape)
            images[:] = np.random.default_rng(0).integers(0, 256, shape[1:], np.uint8)
            (seconds,) = calls.median_seconds(functools.partial(own.run, images, [step]), runs=5)
            costs.append((1e3 * seconds, own.info().shared_memory_bytes / 2**20))
    for what, cost in zip(("images", "pixels in each"), costs[1:], strict=True):
        for i, (name, unit) in enumerate([("time", "ms"), ("shared memory", "MiB")]):
            usual = costs[0][i]
            yield Row(
                f"{name} for 10 times the {what}",
                cost[i],
                "a train batch",
                usual,
                unit,
                cost[i] / usual,
                12,
                True,
            )


def _overload(programs: Path, client: opwell.Client, side: int, where: str) -> Row:
    """Ten times the peak is scheduled, and the row is labelled with what the daemon counted."""
    work = (f"--op=median_filter2d:filter_shape={side}", f"--batch={_BATCH}", "--connections=1")
    load = functools.partial(calls.load, programs, *work, seconds=2)
    peak = max(load(f"--concurrency={callers}")["calls_per_second"] for callers in (8, 32))
    rate = f"--rate={10 * peak / _GENERATORS}"
    with ThreadPoolExecutor(_GENERATORS) as threads:
        runs = [
            threads.submit(load, rate, seconds=3, warmup=6, may_fail=True)
            for _ in range(_GENERATORS)
        ]
        # The flood's first seconds go on making shared memory for its calls, and then on the calls
        # that came due meanwhile.
        time.sleep(6.5)
        before, start = client.info(), time.perf_counter()
        time.sleep(2)
        after, seconds = client.info(), time.perf_counter() - start
        for run in runs:
            run.result()
    delivered = (after.requests - before.requests) / seconds
    refused = (after.errors - before.errors) / seconds
    # Callers take turns, so several calls may be partly done. Images are a finer count.
    images = sum(x.items for x in after.devices) - sum(x.items for x in before.devices)
    served = images / _BATCH / seconds
    what = (
        f"{side}x{side} medians on {where}, offered at {delivered / peak:.1f} times capacity "
        f"({refused:,.0f} refused a second)"
    )
    return Row(what, served, "its peak", peak, "calls/s", served / peak, 0.9)


@contextlib.contextmanager
def _on_cores(cores: list[int]) -> Iterator[None]:
    """For the threads and processes that start meanwhile."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def _overloads(programs: Path, on_gpu: bool) -> Iterator[Row]:
    """Generators on the CPU device's cores take time from its kernels, so it is measured twice."""
    cores = sorted(os.sched_getaffinity(0))
    half = len(cores) // 2
    setups = [("auto", "the GPU", cores, cores)] if on_gpu else []
    if half > 0:
        where = f"{half} core{'s' * (half > 1)} without the generators"
        setups.append(("cpu", where, cores[:half], cores[half:]))
    setups.append(("cpu", f"{len(cores)} cores with the generators", cores, cores))
    # The generators cannot fill the default queue. Each keeps up to 1.5 GiB of calls in flight.
    flags = ["--queue-memory=1GiB", f"--shared-memory={2 * _GENERATORS}GiB"]
    for device, where, for_daemon, for_generators in setups:
        with (
            _on_cores(for_daemon),
            opwell.serve(device, flags=flags, executable=programs / "opwelld") as client,
            _on_cores(for_generators),
        ):
            rows = [_overload(programs, client, side, where) for side in (63, 5)]
        yield from rows


def measure(programs: Path) -> Iterator[Row]:
    load = functools.partial(calls.load, programs)
    serve = functools.partial(opwell.serve, executable=programs / "opwelld")
    tcp = links.free_tcp_address()

    start = time.perf_counter()
    with serve(flags=["--listen", tcp]) as client:
        client.ping()
        ready = 1e3 * (time.perf_counter() - start)
        yield Row("from start to ready", ready, _BUDGET, 2000, "ms", ready / 2000, 1, True)
        on_gpu = client.info().devices[0].name != "cpu"
        yield from _scale(client)
        yield from inline.measure(programs, tcp, on_gpu)

        with ThreadPoolExecutor() as threads:
            loud = threads.submit(
                load, "--shape=1080x1920x3", "--batch=16", "--concurrency=3", seconds=6
            )
            time.sleep(2)
            p99 = load("--rate=200", "--connections=1")["latency_us"]["p99"] / 1e3
            loud.result()
        what = "p99 of single images while another caller sends HD batches"
        yield Row(what, p99, _BUDGET, 5, "ms", p99 / 5, 1 if on_gpu else None, True)

    yield from _overloads(programs, on_gpu)
