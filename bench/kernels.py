"""Timing our kernels, with the data already on the device."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import opwell

WORKLOADS = {"train": (256, 224, 224, 3), "HD": (16, 1080, 1920, 3)}

# Runs a step as one launch, and returns its result and the kernel's microseconds.
Timer = Callable[[Any, opwell.Step], tuple[Any, float]]


@contextlib.contextmanager
def kernel_timer(programs: Path) -> Iterator[Timer]:
    flags = ["--batch-size=4GiB", "--device-memory=8GiB", "--shared-memory=8GiB", "--lanes=1"]
    # As torch does for the peers: a sleep would add its wake-up to every round.
    flags.append("--poll-us=1000000")
    with tempfile.NamedTemporaryFile("r") as times:
        os.environ["OPWELL_KERNEL_TIMES"] = times.name
        with opwell.serve(
            "cuda:0", flags=flags, executable=programs / "opwelld_kernel_timer"
        ) as client:

            def timed(images: Any, step: opwell.Step) -> tuple[Any, float]:
                result = client.apply(images, step)
                # The client sends a very large batch in pieces, each of which is a launch.
                return result, sum(map(float, times.read().split()))

            yield timed


def require(holds: bool, what: str) -> None:
    if not holds:
        raise AssertionError(f"{what}: the result differs from the peer's")
