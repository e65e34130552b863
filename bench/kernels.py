"""The rows of the sweep that have a target, each beside its fastest peer."""

from collections.abc import Iterator
from pathlib import Path

from bench.kernel_timer import kernel_timer
from bench.report import Row
from bench.sweep import rows
from bench.sweep.batches import MAIN


def measure(programs: Path) -> Iterator[Row]:
    every = rows.chosen()
    main = {batch: [case for case in every[batch] if case.target and case.peers] for batch in MAIN}
    with kernel_timer(programs) as timer:
        for result in rows.beside_peers(rows.run(timer, main)):
            name, fastest = min(result.peers.items(), key=lambda peer: peer[1])
            yield Row(
                *(f"{result.op}, {result.batch}", result.ours, name, fastest, "µs"),
                ratio=fastest / result.ours,
                target=result.target,
                at_limit=result.near_a_copy,
            )
