"""What a small call costs the Python client, beside an empty grpcio call."""

import functools
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import opwell
from bench.links import free_tcp_address
from bench.report import Row

_ROUNDS, _CALLS, _THREADS = 5, 300, 16
_PING = "an empty grpcio call"


def cpu_microseconds(*functions: Callable[[], object], calls: int = _CALLS) -> list[float]:
    """Of all this process's threads, for one call of each function. They take turns."""
    rounds: list[list[float]] = [[] for _ in functions]
    for _ in range(1 + _ROUNDS):
        for function, taken in zip(functions, rounds, strict=True):
            start = time.process_time()
            for _ in range(calls):
                function()
            taken.append((time.process_time() - start) / calls * 1e6)
    return [statistics.median(taken[1:]) for taken in rounds]


def calls_per_second(function: Callable[[], object], seconds: float = 1) -> float:
    def count(_: int) -> int:
        calls = 0
        while time.perf_counter() < start + seconds:
            function()
            calls += 1
        return calls

    with ThreadPoolExecutor(_THREADS) as threads:
        start = time.perf_counter()
        return sum(threads.map(count, range(_THREADS))) / (time.perf_counter() - start)


def _image(side: int) -> np.typing.NDArray[np.uint8]:
    return np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)


def _through_numpy(local: opwell.Client, remote: opwell.Client) -> Iterator[Row]:
    rotate = functools.partial(opwell.image.rotate, angles=0.3, interpolation="bilinear")
    for side, target in ((32, 1), (224, None)):
        ours, ping = cpu_microseconds(functools.partial(rotate, _image(side)), local.ping)
        what = f"client CPU time to rotate one {side}x{side} image through NumPy"
        yield Row(what, ours, _PING, ping, "µs", ours / ping, target, True)
    for link, client in (("Unix socket", local), ("loopback TCP", remote)):
        call = functools.partial(rotate, _image(32), client=client)
        call()
        ours, ping = calls_per_second(call), calls_per_second(client.ping)
        what = f"{_THREADS} threads rotating 32x32 images, {link}"
        yield Row(what, ours, "empty grpcio calls", ping, "calls/s", ours / ping)


def _through_tensorflow(client: opwell.Client) -> Row:
    import tensorflow as tf  # noqa: PLC0415 - the other rows do not need it

    import opwell.tf as tfa  # noqa: PLC0415

    def mapped(function: Callable[[tf.Tensor], tf.Tensor]) -> Callable[[], object]:
        images = tf.data.Dataset.from_tensors(_image(32)).repeat(_CALLS)
        with tfa.route("daemon"):
            batches = images.map(tf.autograph.experimental.do_not_convert(function)).batch(_CALLS)
        # An iterator that lived on would prefetch during the other function's turn.
        return lambda: list(batches)

    def ping(image: object) -> object:
        client.ping()
        return image

    ours, peer = cpu_microseconds(
        mapped(lambda x: tfa.image.rotate(x, tf.random.uniform([]), "bilinear")),
        mapped(lambda x: tf.numpy_function(ping, [x], tf.uint8)),
        calls=1,
    )
    what = "client CPU time to rotate one 32x32 image on the daemon through `opwell.tf`"
    name = f"{_PING} in `tf.numpy_function`"
    return Row(what, ours / _CALLS, name, peer / _CALLS, "µs", ours / peer, 1, True)


def measure(programs: Path) -> Iterator[Row]:
    tcp = free_tcp_address()
    daemon = opwell.serve(executable=programs / "opwelld", flags=["--listen", tcp])
    with daemon as local, opwell.Client(tcp) as remote:
        yield from _through_numpy(local, remote)
        yield _through_tensorflow(local)
