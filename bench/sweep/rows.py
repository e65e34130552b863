"""Runs the cases, a batch at a time."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import opwell
from bench.kernel_timer import Timer
from bench.sweep import colors, filters, pixels, warps
from bench.sweep.batches import MAIN, Batch
from bench.sweep.case import Case
from bench.sweep.results import Result


@dataclass(frozen=True)
class Run:
    """Opwell's side of a row."""

    case: Case
    batch: Batch
    images: Any
    steps: Sequence[opwell.Step]
    result: Any
    microseconds: float

    def __str__(self) -> str:
        return f"{self.case.name}, {self.batch}"


def chosen(pattern: str = "") -> dict[Batch, list[Case]]:
    """The rows in whose names the regular expression is found."""
    rows: dict[Batch, list[Case]] = {}
    for case in itertools.chain(*(each.cases() for each in (warps, filters, colors, pixels))):
        for batch in case.batches:
            if re.search(pattern, f"{case.name}, {batch}"):
                rows.setdefault(batch, []).append(case)
    return rows


def run(timer: Timer, rows: Mapping[Batch, Sequence[Case]]) -> Iterator[Run]:
    for batch, cases in rows.items():
        images = batch.images()
        if not batch.mixed:
            shared = timer.client.empty(images.shape, images.dtype)
            shared[...] = images
            images = shared
        for case in cases:
            steps = case.steps(batch)
            chain = [steps] if isinstance(steps, opwell.Step) else steps
            yield Run(case, batch, images, chain, *timer.time(images, chain))


def beside_peers(runs: Iterator[Run]) -> Iterator[Result]:
    from bench.sweep import operands, peers  # noqa: PLC0415 - only a GPU host has their libraries

    for batch, group in itertools.groupby(runs, lambda each: each.batch):
        source = None
        for each in group:
            case = each.case
            source = operands.upload(each.images) if source is None else source
            count = sum(height * width for height, width in batch.sizes)
            written = sum(item.nbytes for item in each.result)
            given = count * batch.channels * np.dtype(batch.dtype).itemsize
            target = case.target if batch in MAIN else None
            yield Result(
                *(case.name, str(batch), count, case.curve, each.microseconds),
                copy=peers.copy_time(int(case.reads(batch, given, written)) + written),
                peers=peers.peer_times(case, batch, source, each.result),
                target=target[batch.dtype] if isinstance(target, Mapping) else target,
            )
