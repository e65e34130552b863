"""Measures Opwell beside its peers, and prints Markdown tables. Exits with 1 if a target is missed.

The GPU's suites run on the first NVIDIA card, and need torch, torchvision, CuPy and NPP. The suites
`kernels` and `masks` need CV-CUDA, `jpeg` DALI, `cpu` OpenCV and SciPy, and `cpu_loader`
torchvision. `tf_data` and `small_calls` need TensorFlow. `kernels` is the main rows of
`python -m bench.sweep`.
"""

import argparse
import importlib
import os
import sys
import traceback
from pathlib import Path

import opwell
from bench.kernel_timer import programs_folder
from bench.report import HEADER, Row, chart

GPU_SUITES = ("kernels", "masks", "spectral", "daemon", "jpeg")
OTHER_SUITES = ("service", "small_calls", "remote", "cpu", "cpu_loader", "tf_data")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--only", choices=GPU_SUITES + OTHER_SUITES, action="append")
    parser.add_argument("--write", type=Path, help="a folder for table.md and chart.svg")
    parser.add_argument("--files", type=Path, help="a folder of real JPEG files, for the loaders")
    options = parser.parse_args()
    programs = programs_folder()

    # Some suites import gRPC for their peers, which must not send our calls through a relay.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    with opwell.serve(executable=programs / "opwelld") as client:
        device = client.info().devices[0]
    lines, rows, failed = list[str](), list[Row](), False

    def say(line: str) -> None:
        lines.append(line)
        print(line, flush=True)

    say(f"{device.name} ({device.model}), {os.cpu_count()} cores")
    for name in options.only or GPU_SUITES + OTHER_SUITES:
        if name in GPU_SUITES and not device.name.startswith("cuda"):
            say(f"\n{name}: skipped, since it needs an NVIDIA card")
            continue
        arguments = [programs]
        if name in ("jpeg", "cpu_loader", "tf_data"):
            arguments.append(options.files)
            say(f"\n{name}: {options.files or 'no --files, so it makes a varied set of its own'}")
        say(f"\n{HEADER}")
        try:
            for row in importlib.import_module(f"bench.{name}").measure(*arguments):
                rows.append(row)
                say(row.markdown())
        except Exception as error:  # One missing peer should not cost the other suites' figures.
            traceback.print_exc()
            say(f"\n{name}: FAILED: {error}")
            failed = True
    if options.write:
        options.write.mkdir(parents=True, exist_ok=True)
        (options.write / "table.md").write_text("\n".join(lines) + "\n")
        (options.write / "chart.svg").write_text(chart(rows))
    return 0 if not failed and all(row.met for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
