"""The C++ client over TCP, beside a bare gRPC echo of the same bytes."""

import contextlib
import math
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench import calls, links
from bench.report import Row

_TRAIN = (256, 224, 224, 3)
# Messages of about 4 MiB, which gRPC moves fastest.
_MESSAGES = 10
# The echo gets the best of these: connections for each caller, and its messages in flight.
_ECHO_SETTINGS = ((1, 4), (4, 4), (4, _MESSAGES))
_WARMUP, _SECONDS = 1.5, 2


@contextlib.contextmanager
def _echo_server(programs: Path) -> Iterator[str]:
    threads = max(len(os.sched_getaffinity(0)) // 2, 2)
    command = [str(programs / "opwell_echo"), "serve", "127.0.0.1:0", str(threads)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout is not None
        yield f"127.0.0.1:{int(server.stdout.readline())}"


def _echo_rate(programs: Path, address: str, callers: int) -> float:
    def rate(connections: int, in_flight: int) -> float:
        load = callers, connections, math.prod(_TRAIN), _MESSAGES, in_flight, _WARMUP, _SECONDS
        command = [str(programs / "opwell_echo"), "call", address, *map(str, load)]
        return float(subprocess.check_output(command))

    return max(rate(*setting) for setting in _ECHO_SETTINGS)


def measure(programs: Path, daemon: str, on_gpu: bool) -> Iterator[Row]:
    """On the CPU device the rotation is much of the work, so its rows have no target."""
    with _echo_server(programs) as echo:
        for callers, delay in ((8, 0), (1, 0), (1, 1), (1, 20)):
            with links.delayed(echo, delay) as address:
                peer = _echo_rate(programs, address, callers) / 1e9
            with links.delayed(daemon, delay) as address:
                flags = [f"--address={address}", f"--batch={_TRAIN[0]}"]
                flags += [f"--concurrency={callers}", f"--connections={callers}"]
                run = calls.load(programs, *flags, warmup=_WARMUP, seconds=_SECONDS)
            ours = run["input_bytes_per_second"] / 1e9
            what = f"train batches over TCP, {callers} C++ caller{'s' * (callers > 1)}"
            what += f", {delay} ms round trip, each way" if delay else ", each way"
            yield Row(what, ours, "a gRPC echo", peer, "GB/s", ours / peer, 0.8 if on_gpu else None)
