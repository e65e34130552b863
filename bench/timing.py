"""Timing GPU work."""

import statistics
import time
from collections.abc import Callable

import torch

# As in kernel_timer.cc.
_ROUNDS = 7
_LAUNCHES_PER_ROUND = 20
_SECONDS_PER_ROUND = 0.005


def gpu_microseconds(enqueue: Callable[[], object]) -> float:
    """The median over rounds of the mean of back-to-back launches. Slow work gets fewer of each."""

    def seconds(launches: int) -> float:
        start = time.perf_counter()
        for _ in range(launches):
            enqueue()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / launches

    seconds(1)
    one = seconds(1)
    if one > _ROUNDS * _SECONDS_PER_ROUND:
        return one * 1e6
    launches = min(max(int(_SECONDS_PER_ROUND / one), 1), _LAUNCHES_PER_ROUND)
    return statistics.median(seconds(launches) for _ in range(_ROUNDS)) * 1e6
