"""Opwell's programs, which lie in `bin/` beside this file, and the commands that run them."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def _run(name: str) -> NoReturn:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bin" / name, [name, *sys.argv[1:]])


def run_daemon() -> NoReturn:
    _run("opwelld")


def run_cli() -> NoReturn:
    _run("opwell")
