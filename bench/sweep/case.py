"""One op with its arguments, for Opwell and for its peers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import opwell
from bench.sweep.batches import EVERY, Batch

if TYPE_CHECKING:
    from bench.sweep.operands import Operands

# Prepares a peer's call, or returns None if the peer has none for these operands.
Peer = Callable[["Operands"], Callable[[], object] | None]
CV_CUDA = "CV-CUDA"


@dataclass(frozen=True)
class Case:
    name: str
    steps: Callable[[Batch], opwell.Step | Sequence[opwell.Step]]
    peers: Mapping[str, Peer] = field(default_factory=dict)
    batches: Sequence[Batch] = EVERY
    # The speed-up over the fastest peer that the main batches aim for, by dtype if it varies.
    # None makes every row only a row of the sweep.
    target: float | Mapping[str, float] | None = 1.5
    # The mean difference, in 255ths of white, which shows that a peer did the same job. None if
    # the results cannot be compared.
    tolerance: float | None = 1
    # The bytes that the op must read, from those of its input and its output.
    reads: Callable[[Batch, int, int], float] = lambda batch, source, result: source
    # The curve that the row is a point of, and its window's side.
    curve: tuple[str, int] | None = None
    # Whether the GPU's bits can differ from the CPU's, as they do where it adds in no fixed order.
    unordered: bool = False
