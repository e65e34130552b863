"""Measures Opwell beside its peers on the first NVIDIA card, and prints a Markdown table.

Needs torch, torchvision, CuPy and the CUDA toolkit's NPP. Exits with 1 if a target is missed.
"""

import argparse
import os
import sys
from pathlib import Path

import torch

from bench import color, daemon, filters, masks, spectral, warps
from bench.timing import HEADER

SUITES = {
    "warps": warps.measure,
    "filters": filters.measure,
    "color": color.measure,
    "masks": masks.measure,
    "spectral": spectral.measure,
    "daemon": daemon.measure,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--only", choices=SUITES)
    only = parser.parse_args().only
    programs = Path(os.environ.get("OPWELL_BIN", Path(__file__).parents[1] / "build/bin"))

    print(f"{torch.cuda.get_device_name()}, {os.cpu_count()} cores, torch {torch.__version__}")
    all_met = True
    for name, measure in SUITES.items():
        if only in (None, name):
            print(f"\n{HEADER}")
            for row in measure(programs):
                print(row.markdown(), flush=True)
                all_met &= row.met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
