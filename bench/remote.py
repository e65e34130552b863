"""Train batches from Python over TCP, beside a bare grpcio echo of the same bytes.

`python -m bench.remote ADDRESS` is one of the echo's servers.
"""

import collections
import contextlib
import functools
import itertools
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
import numpy as np

import opwell
from bench.links import delayed, free_tcp_address
from bench.report import Row
from bench.sweep.batches import TRAIN
from opwell._transport.wire import keep_freed_memory

_MESSAGES = 10
_CONNECTIONS = 4
_OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]
_WARM_UP_SECONDS, _SECONDS = 0.5, 1.5


@contextlib.contextmanager
def _echo_server() -> Iterator[str]:
    address = free_tcp_address()
    command = [sys.executable, "-m", "bench.remote", address]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout is not None
        server.stdout.readline()
        yield address


def _gigabytes_per_second(send_batch: Callable[[], object], callers: int) -> float:
    """Each way."""

    def count(end: float) -> int:
        batches = 0
        while time.perf_counter() < end:
            send_batch()
            batches += 1
        return batches

    with ThreadPoolExecutor(callers) as threads:
        for seconds in (_WARM_UP_SECONDS, _SECONDS):
            start = time.perf_counter()
            batches = sum(threads.map(count, [start + seconds] * callers))
    return batches * math.prod(TRAIN.shape) / (time.perf_counter() - start) / 1e9


def _echo_rate(addresses: Sequence[str], callers: int) -> float:
    """A batch is ten messages that are ready to send, and are all in flight at once."""
    keep_freed_memory()
    message = os.urandom(math.prod(TRAIN.shape) // _MESSAGES)
    with contextlib.ExitStack() as stack:
        channels = [stack.enter_context(grpc.insecure_channel(x, _OPTIONS)) for x in addresses]
        echoes: list[Any] = [channel.unary_unary("/echo/Echo") for channel in channels]
        methods = itertools.cycle(echoes)

        def send_batch() -> None:
            calls = collections.deque(next(methods).future(message) for _ in range(_MESSAGES))
            while calls:
                calls.popleft().result()

        return _gigabytes_per_second(send_batch, callers)


def measure(programs: Path, delays: Sequence[float] = (0, 1, 20)) -> Iterator[Row]:
    images = np.random.default_rng(0).integers(0, 256, TRAIN.shape, np.uint8)
    tcp = free_tcp_address()
    with contextlib.ExitStack() as servers:
        servers.enter_context(
            opwell.serve(executable=programs / "opwelld", flags=["--listen", tcp])
        )
        # A process for each connection, so that no server's GIL limits the echo.
        echoes = [servers.enter_context(_echo_server()) for _ in range(_CONNECTIONS)]
        for delay in delays:
            with contextlib.ExitStack() as links:
                address, *others = (links.enter_context(delayed(x, delay)) for x in (tcp, *echoes))
                client = links.enter_context(opwell.Client(address))
                flip = functools.partial(client.apply, images, opwell.steps.flip())
                if not np.array_equal(flip(), images[:, :, ::-1]):
                    raise RuntimeError("the daemon's result is wrong")
                for callers in (1, 4):
                    ours, peer = _gigabytes_per_second(flip, callers), _echo_rate(others, callers)
                    link = f"a round trip of {delay} ms" if delay else "loopback TCP"
                    threads = f"{callers} Python thread{'s' * (callers > 1)}"
                    what = f"flipping train batches over {link}, {threads}, each way"
                    name = f"a grpcio echo on {_CONNECTIONS} connections"
                    yield Row(what, ours * 1e3, name, peer * 1e3, "MB/s", ours / peer, 0.8)


def main() -> None:
    """It ends when its standard input closes."""

    def echo(message: bytes, _: Any) -> bytes:
        return message

    keep_freed_memory()
    methods: dict[str, Any] = {"Echo": grpc.unary_unary_rpc_method_handler(echo)}
    handler = grpc.method_handlers_generic_handler("echo", methods)
    server = grpc.server(ThreadPoolExecutor(4), [handler], options=_OPTIONS)
    server.add_insecure_port(sys.argv[1])
    server.start()
    print(flush=True)
    sys.stdin.read()
    server.stop(0).wait()


if __name__ == "__main__":
    main()
