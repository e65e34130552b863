"""Times the image kernels beside their peers. Exits with 1 if a row misses its target."""

import argparse
import contextlib
import dataclasses
import json
import sys
from pathlib import Path

import numpy as np

import opwell
from bench.kernel_timer import kernel_timer, programs_folder
from bench.sweep import results, rows


def _equals_cpu(cpu: opwell.Client, run: rows.Run) -> bool:
    expected = cpu.run(run.images, run.steps).outputs[0]
    pairs = zip(expected, run.result, strict=True)
    if run.case.unordered:
        return all(np.allclose(a, b, 1e-2, 1e-2) for a, b in pairs)
    return all(np.array_equal(a, b) for a, b in pairs)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    parser.add_argument("--match", default="", help="a regular expression that picks rows by name")
    parser.add_argument("--no-peers", action="store_true", help="time only Opwell")
    parser.add_argument("--check", action="store_true", help="with that, compare with the CPU")
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--images", type=int, help="the most in a batch, for a rehearsal")
    parser.add_argument("--write", type=Path, help="a file for the figures, for bench.sweep.plot")
    options = parser.parse_args()
    chosen = {
        dataclasses.replace(batch, count=min(batch.count, options.images or batch.count)): cases
        for batch, cases in rows.chosen(options.match).items()
    }
    programs, good = programs_folder(), True
    with contextlib.ExitStack() as stack:
        runs = rows.run(stack.enter_context(kernel_timer(programs, options.device)), chosen)
        if options.no_peers:
            cpu = options.check and stack.enter_context(
                opwell.serve("cpu", executable=programs / "opwelld_kernel_timer")
            )
            for run in runs:
                equal = not cpu or _equals_cpu(cpu, run)
                good &= equal
                verdict = "" if equal else "  DIFFERS FROM THE CPU"
                print(f"{run.microseconds:9.1f} µs  {run}{verdict}", flush=True)
            return 0 if good else 1
        print(results.HEADER)
        measured = []
        for result in rows.beside_peers(runs):
            print(result.markdown(), flush=True)
            good &= result.met
            measured.append(dataclasses.asdict(result))
    if options.write:
        options.write.write_text(json.dumps(measured))
    return 0 if good else 1


if __name__ == "__main__":
    sys.exit(main())
