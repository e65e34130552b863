"""Profiles Opwell's side of some rows with Nsight Compute, and prints a line for each kernel."""

import argparse
import csv
import itertools
import re
import shlex
import sys
import tempfile
from pathlib import Path

import numpy as np

import opwell
from bench.kernel_timer import kernel_timer, programs_folder
from bench.sweep import rows
from bench.sweep.batches import Batch
from bench.sweep.case import Case

_OF_PEAK = ".avg.pct_of_peak_sustained_elapsed"
_COLUMNS = {
    "µs": "gpu__time_duration.sum",
    "Memory, %": "dram__throughput" + _OF_PEAK,
    "L1, %": "l1tex__throughput" + _OF_PEAK,
    "Issue, %": "smsp__issue_active" + _OF_PEAK,
    "FP64, %": "sm__pipe_fp64_cycles_active" + _OF_PEAK,
    "Occupancy, %": "sm__warps_active" + _OF_PEAK,
}
# No row runs this kernel, so it marks where each row ends.
_MARK = "CopyPixel"


def _profile(chosen: list[tuple[Batch, Case]], folder: Path) -> list[dict[str, str]]:
    command = ["ncu", "--clock-control=none", "--cache-control=none", "--csv", "--page=raw"]
    command += ["--print-units=base", "--target-processes=all", "--log-file", str(folder / "log")]
    command += ["--kernel-name=regex:^(?!MoveKernel|ProbeKernel).*"]
    command += ["--metrics", ",".join(_COLUMNS.values())]
    # ncu prints only if the daemon ends before it does, so the wrapper stops the daemon itself.
    pid = shlex.quote(str(folder / "pid"))
    command += ["sh", "-c", f'echo $$ >{pid}; exec "$0" "$@"', str(programs_folder() / "opwelld")]
    wrapper = folder / "opwelld_kernel_timer"
    script = ["#!/bin/sh", f'trap "kill \\$(cat {pid}); wait" TERM', "exec 3<&0"]
    wrapper.write_text("\n".join([*script, f'{shlex.join(command)} "$@" <&3 &', "wait\n"]))
    wrapper.chmod(0o700)
    with kernel_timer(folder) as timer:
        for batch, case in chosen:
            next(rows.run(timer, {batch: [case]}))
            timer.client.apply(np.zeros((1, 2, 2, 1), np.int64), opwell.steps.flip())
    log = (folder / "log").read_text()
    lines = [line for line in log.splitlines() if line.startswith('"')]
    if not lines:
        sys.exit(f"ncu profiled nothing:\n{log[-2000:]}")
    # The line after the header has the units.
    return list(csv.DictReader(lines))[1:]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.sweep.profile", description=__doc__)
    parser.add_argument("match", help="a regular expression that picks rows by name")
    picked = rows.chosen(parser.parse_args().match)
    chosen = [(batch, case) for batch, cases in picked.items() for case in cases]
    with tempfile.TemporaryDirectory() as folder:
        launches = iter(_profile(chosen, Path(folder)))
    print(f"| Workload | Kernel | {' | '.join(_COLUMNS)} |\n|---|---|{'---:|' * len(_COLUMNS)}")
    for batch, case in chosen:
        for launch in itertools.takewhile(lambda each: _MARK not in each["Kernel Name"], launches):
            kernel = re.sub(r"^void |(\w+|<unnamed>)::", "", launch["Kernel Name"])
            time, *shares = (float(launch[name].replace(",", "")) for name in _COLUMNS.values())
            cells = [f"{case.name}, {batch}", re.split("[<(]", kernel)[0], f"{time / 1000:.1f}"]
            print("|", " | ".join(cells + [f"{share:.0f}" for share in shares]), "|")


if __name__ == "__main__":
    main()
