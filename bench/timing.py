"""Timing GPU work."""

import statistics
import time
from collections.abc import Callable

import torch

# As in kernel_timer.cc.
_ROUNDS = 7
_LAUNCHES_PER_ROUND = 20


def gpu_microseconds(enqueue: Callable[[], object], launches: int = _LAUNCHES_PER_ROUND) -> float:
    """The median over rounds of the mean of back-to-back launches."""
    enqueue()
    torch.cuda.synchronize()
    rounds = []
    for _ in range(_ROUNDS):
        start = time.perf_counter()
        for _ in range(launches):
            enqueue()
        torch.cuda.synchronize()
        rounds.append((time.perf_counter() - start) / launches)
    return statistics.median(rounds) * 1e6
