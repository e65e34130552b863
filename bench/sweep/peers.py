"""Times a row's peers, and a device copy of its bytes."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from bench.kernel_timer import require
from bench.sweep.batches import Batch
from bench.sweep.case import CV_CUDA, Case
from bench.sweep.operands import Operands
from bench.timing import gpu_microseconds


@functools.cache
def copy_time(moved: int) -> float:
    """For a copy that reads and writes this many bytes in all."""
    source = torch.randint(256, (moved // 2,), dtype=torch.uint8, device="cuda")
    return gpu_microseconds(functools.partial(torch.empty_like(source).copy_, source))


def _difference(ours: Any, theirs: Any) -> float:
    """In 255ths of white, over the middle: the libraries differ in how they treat the border."""
    height, width = ours.shape[:2]
    side = max(min(height, width) // 6, 1)
    middle = np.s_[height // 2 - side : height // 2 + side, width // 2 - side : width // 2 + side]
    gap = np.abs(ours[middle].astype(np.float32) - theirs[middle].cpu().numpy()).mean()
    return float(gap) * (1 if ours.dtype == np.uint8 else 255)


def peer_times(case: Case, batch: Batch, source: Any, result: Sequence[Any]) -> dict[str, float]:
    """Of the peers that take this batch. `result` is Opwell's, which theirs must be close to."""
    times = {}
    for name, prepare in case.peers.items():
        operands = Operands(batch, source, result)
        try:
            enqueue = prepare(operands)
            if enqueue is None:
                continue
            made = enqueue()
        except RuntimeError as error:
            if not name.startswith(CV_CUDA):
                raise
            print(f"{name} refuses {case.name}, {batch}: {error}"[:250], file=sys.stderr)
            continue
        times[name] = gpu_microseconds(enqueue)
        theirs = made if isinstance(made, torch.Tensor) else operands.out
        if case.tolerance is not None:
            gap = _difference(result[-1], theirs[-1])
            require(gap <= case.tolerance, f"{case.name}, {batch}, {gap:.2f} from {name}")
    return times
