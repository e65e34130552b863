"""Draws the time for each pixel, from the file that `python -m bench.sweep --write` leaves."""

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

from bench.sweep.batches import EVERY
from bench.sweep.case import CV_CUDA
from bench.sweep.results import Result

_OURS, _THEIRS, _COPY = "#2a9d8f", "#e76f51", "#999999"
_LABEL = "picoseconds for each pixel"


def _per_pixel(result: Result) -> tuple[float, float | None, float]:
    """Opwell's time, CV-CUDA's best and the copy's."""
    scale = 1e6 / result.pixels
    theirs = [time * scale for name, time in result.peers.items() if name.startswith(CV_CUDA)]
    return result.ours * scale, min(theirs, default=None), result.copy * scale


def _draw(axes: Any, places: list[Any], results: list[Result], title: str, style: str) -> None:
    columns = zip(*map(_per_pixel, results), strict=True)
    for times, name, colour in zip(
        columns, ("Opwell", CV_CUDA, "a device copy"), (_OURS, _THEIRS, _COPY), strict=True
    ):
        axes.semilogy(places, times, style, color=colour, label=name, markersize=3)
    axes.set_title(title, fontsize=8)
    axes.tick_params(labelsize=7, which="both")


def windows(results: list[Result]) -> Any:
    """A panel for each filter and dtype, over the window's side."""
    square = [each for each in results if each.curve and each.batch.endswith(("train", "224x224"))]
    filters = list(dict.fromkeys(each.curve[0] for each in square if each.curve))
    figure, panels = plt.subplots(2, len(filters), figsize=(11, 5), layout="constrained")
    for row, dtype in zip(panels, ("uint8", "float32"), strict=True):
        for axes, name in zip(row, filters, strict=True):
            points = {
                each.curve[1]: each
                for each in square
                if each.curve and each.curve[0] == name and each.batch.startswith(dtype)
            }
            sides = sorted(points)
            _draw(axes, sides, [points[side] for side in sides], f"{name}, {dtype}", "o-")
    panels[0, 0].legend(fontsize=7)
    figure.supxlabel("the window's side")
    figure.supylabel(_LABEL)
    return figure


def batches(results: list[Result]) -> Any:
    """A panel for each op that runs on most of the batches."""
    names = [str(batch) for batch in EVERY]
    by_op: dict[str, dict[str, Result]] = {}
    for result in results:
        if result.batch in names:
            by_op.setdefault(result.op, {})[result.batch] = result
    ops = [op for op, found in by_op.items() if len(found) > len(names) // 2]
    rows = -(-len(ops) // 4)
    figure, panels = plt.subplots(
        rows, 4, figsize=(11, 1.3 * rows + 2), sharex=True, layout="constrained"
    )
    for axes, op in zip(panels.flat, ops, strict=False):
        _draw(axes, [names.index(name) for name in by_op[op]], list(by_op[op].values()), op, "o")
    for axes in panels[-1]:
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
    panels[0, 0].legend(fontsize=6)
    figure.supylabel(_LABEL)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.sweep.plot", description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("folder", type=Path, help="for sweep-windows.png and sweep-batches.png")
    options = parser.parse_args()
    results = [Result(**each) for each in json.loads(options.figures.read_text())]
    for draw in (windows, batches):
        draw(results).savefig(options.folder / f"sweep-{draw.__name__}.png", dpi=90)


if __name__ == "__main__":
    main()
