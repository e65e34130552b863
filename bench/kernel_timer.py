"""Timing our kernels, with the data already on the device."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import opwell


def programs_folder() -> Path:
    return Path(os.environ.get("OPWELL_BIN", Path(__file__).parents[1] / "build/bin"))


class Timer:
    """Runs steps, and returns their result and the microseconds of their kernels."""

    def __init__(self, client: opwell.Client, times: IO[str]) -> None:
        self.client, self._times = client, times

    def time(self, images: Any, steps: Sequence[opwell.Step]) -> tuple[opwell.Output, float]:
        result = self.client.run(images, steps).outputs[0]
        # The client sends a very large batch in pieces, each of which is a launch.
        return result, sum(map(float, self._times.read().split()))

    def __call__(self, images: Any, step: opwell.Step) -> tuple[Any, float]:
        result, microseconds = self.time(images, [step])
        return result.dense(), microseconds


@contextlib.contextmanager
def kernel_timer(programs: Path, device: str = "cuda:0") -> Iterator[Timer]:
    flags = ["--batch-size=4GiB", "--device-memory=8GiB", "--shared-memory=8GiB", "--lanes=1"]
    # As torch does for the peers: a sleep would add its wake-up to every round.
    flags.append("--poll-us=1000000")
    with tempfile.NamedTemporaryFile("r") as times, contextlib.ExitStack() as stack:
        os.environ["OPWELL_KERNEL_TIMES"] = times.name
        try:
            program = programs / "opwelld_kernel_timer"
            client = stack.enter_context(opwell.serve(device, flags=flags, executable=program))
        finally:
            del os.environ["OPWELL_KERNEL_TIMES"]
        yield Timer(client, times)


def require(holds: bool, what: str) -> None:
    if not holds:
        raise AssertionError(f"{what}: the result differs from the peer's")
