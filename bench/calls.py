"""Timing whole calls."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def load(
    programs: Path,
    *flags: str,
    seconds: float = 3,
    warmup: float = 0.5,
    may_fail: bool = False,
    direct: bool = True,
) -> Any:
    """One run of `opwell load`, against the default daemon."""
    command = [
        str(programs / "opwell"),
        "load",
        "--json",
        f"--warmup={warmup}",
        f"--duration={seconds}",
    ]
    errors = subprocess.DEVNULL if may_fail else None
    env = None if direct else os.environ | {"OPWELL_DIRECT": "0"}
    done = subprocess.run(
        [*command, *flags], stdout=subprocess.PIPE, stderr=errors, env=env, check=not may_fail
    )
    return json.loads(done.stdout)["runs"][0]


def median_seconds(*functions: Callable[[], object], runs: int = 15) -> list[float]:
    """They take turns, since a machine's speed drifts."""
    seconds: list[list[float]] = [[] for _ in functions]
    for _ in range(runs):
        for function, taken in zip(functions, seconds, strict=True):
            start = time.perf_counter()
            function()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in seconds]
