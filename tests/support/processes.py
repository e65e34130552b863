"""Tests that need a Python process of their own, and looking at a process."""

import contextlib
import functools
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.daemons import ROOT


def run_python(code, seconds=120):
    """Fails unless `code` ends well in time. Whatever it started and left is killed."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            [sys.executable, "-X", "faulthandler", "-c", code],
            cwd=ROOT,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(seconds)
            status = "it hung" if process.returncode is None else process.returncode
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        output.seek(0)
        assert status == 0, f"status: {status}\n{output.read()}"


def in_fresh_process(test=None, *, seconds=120):
    """Runs a test's body in a new interpreter. Its arguments must be literals."""
    if test is None:
        return functools.partial(in_fresh_process, seconds=seconds)
    module = ".".join(Path(test.__code__.co_filename).relative_to(ROOT).with_suffix("").parts)

    @functools.wraps(test)
    def launch(**arguments):
        name = test.__name__
        run_python(f"from {module} import {name}; {name}.__wrapped__(**{arguments!r})", seconds)

    return launch


def resident_bytes(pid="self"):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def descriptor_count():
    return len(os.listdir("/proc/self/fd"))


def _region_addresses():
    lines = Path("/proc/self/maps").read_text().splitlines()
    ranges = [line.split()[0].split("-") for line in lines if "opwell-region" in line]
    return [range(int(start, 16), int(end, 16)) for start, end in ranges]


def mapped_regions():
    """The sizes of the daemon's regions that this process has mapped."""
    return [len(addresses) for addresses in _region_addresses()]


def is_shared(array):
    return any(array.ctypes.data in addresses for addresses in _region_addresses())


@contextlib.contextmanager
def paused(pid):
    """A daemon that is paused takes calls and answers none."""
    os.kill(pid, signal.SIGSTOP)
    try:
        os.waitid(os.P_PID, pid, os.WSTOPPED)
        yield
    finally:
        os.kill(pid, signal.SIGCONT)
