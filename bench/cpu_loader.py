"""The loader with no GPU, against PyTorch's DataLoader on the same cores."""

import os
from collections.abc import Iterator
from pathlib import Path

from bench.jpeg_files import given_or_varied
from bench.loaders import Runs, compared
from bench.report import Row


def measure(programs: Path, folder: Path | None) -> Iterator[Row]:
    most_cores = min(len(os.sched_getaffinity(0)), 16)
    with given_or_varied(folder) as chosen:
        for cores in dict.fromkeys([most_cores, min(most_cores, 4)]):
            runs = Runs(programs, chosen, cores, ["cpu-opwell", "cpu-dataloader"])
            if runs.failed:
                raise RuntimeError("a loader failed")
            what = f"the recipe to float32 with no GPU, `opwell.torch.DataLoader`, {cores} cores"
            ours, peer = runs.best("cpu-opwell"), runs.best("cpu-dataloader")
            yield from compared(what, ours, peer, "PyTorch's DataLoader", 1.5)
