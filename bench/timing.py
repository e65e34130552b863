"""Timing GPU work, and the rows of the report."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Row:
    """A figure beside its peer's. With no target, it is only reported."""

    what: str
    ours: float
    peer_name: str
    peer: float
    unit: str
    ratio: float
    target: float | None = None
    lower_is_better: bool = False

    @property
    def met(self) -> bool:
        if self.target is None:
            return True
        return self.ratio <= self.target if self.lower_is_better else self.ratio >= self.target

    def markdown(self) -> str:
        def amount(value: float) -> str:
            return f"{value:,.{0 if value >= 100 else 1}f} {self.unit}"

        target = (
            "" if self.target is None else f"{'≤' if self.lower_is_better else '≥'} {self.target}"
        )
        cells = [
            self.what,
            amount(self.ours),
            self.peer_name,
            amount(self.peer),
            f"{self.ratio:.2f}",
        ]
        return f"| {' | '.join(cells)} | {target}{'' if self.met else ', missed'} |"


HEADER = (
    "| Workload | Opwell | Peer | Peer's figure | Ratio | Target |\n|---|---:|---|---:|---:|---|"
)
