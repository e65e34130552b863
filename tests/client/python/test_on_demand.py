"""The daemon that the first call starts, and opwell.start and opwell.stop."""

import contextlib
import fcntl
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import pytest

from opwell._transport.launch import listener
from tests.support.daemons import BIN, Daemon

PRELUDE = """
import os, signal, sys, time, numpy as np, opwell
from opwell._transport.launch import listener
def call():
    image = np.arange(6, dtype=np.uint8).reshape(1, 2, 3, 1)
    result = opwell.default_client().apply(image, opwell.steps.flip())
    assert (result == image[:, :, ::-1]).all()
    return result
def pid():
    return listener(opwell.default_client().address.removeprefix("unix:"))
"""


class Host:
    """A user's runtime folder, and a stand-in for the wheel that holds the real daemon."""

    def __init__(self, folder):
        self.folder, self.socket = folder, f"{folder}/opwell/opwelld.sock"
        self.wheel = folder / "site/opwell_daemon"
        (self.wheel / "bin").mkdir(parents=True)
        (self.wheel / "__init__.py").touch()
        (self.wheel / "bin/opwelld").symlink_to(BIN / "opwelld")

    def spawn(self, code, **variables):
        dropped = ("OPWELLD", "OPWELL_ADDRESS", "CUDA_VISIBLE_DEVICES")
        environment = {name: value for name, value in os.environ.items() if name not in dropped}
        paths = [str(self.wheel.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment |= {"XDG_RUNTIME_DIR": str(self.folder), "PYTHONPATH": os.pathsep.join(paths)}
        environment |= {"OPWELL_DEVICE": "cpu", "OPWELL_IDLE_EXIT": "60", **variables}
        command = [sys.executable, "-W", "error", "-c", PRELUDE + textwrap.dedent(code)]
        pipe = subprocess.PIPE
        return subprocess.Popen(command, env=environment, stdout=pipe, stderr=pipe, text=True)

    def run(self, code, fails=False, **variables):
        process = self.spawn(code, **variables)
        out, err = process.communicate(timeout=100)
        assert bool(process.returncode) == fails, err
        return out.split(), err

    def daemons(self):
        return [pid for path in self.folder.glob("opwell/*.sock") if (pid := listener(str(path)))]


@pytest.fixture
def host():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        made = Host(Path(folder))
        yield made
        for pid in made.daemons():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def test_ranks_that_start_together_share_one_daemon_which_outlives_them(host):
    ranks = [host.spawn("call(); print(pid())") for _ in range(4)]
    outs, errs = zip(*(rank.communicate(timeout=100) for rank in ranks), strict=True)
    assert [rank.returncode for rank in ranks] == [0] * 4, errs
    assert {int(out) for out in outs} == {listener(host.socket)}
    (line,) = "".join(errs).splitlines()
    assert line.startswith(f"opwell: started a daemon on cpu, at unix:{host.socket}")


def test_importing_and_making_a_client_start_nothing(host):
    host.run("opwell.Client(); opwell.default_client(); opwell.stop()")
    assert host.daemons() == []


def test_it_stays_for_a_silent_client_and_exits_after_the_last(host):
    out, _ = host.run("call(); print(pid()); time.sleep(3); print(pid())", OPWELL_IDLE_EXIT="1")
    assert out[0] == out[1] != "None"
    deadline = time.monotonic() + 60
    while os.path.exists(host.socket):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert "no client for 1 s" in (host.folder / "opwell/opwelld.log").read_text()


@pytest.mark.parametrize("again", ["call()", "opwell.default_client().ping()"])
def test_a_daemon_that_has_gone_is_started_again(host, again):
    out, err = host.run(f"""
        call(); call(); first = pid(); os.kill(first, signal.SIGKILL)
        while pid(): time.sleep(0.01)
        {again}; call()
        print(first, pid(), opwell.default_client().transport_counts.inline)
        """)
    assert out[0] != out[1] != "None"
    assert out[2] == "0"
    assert err.count("started a daemon") == len(err.splitlines()) == 2


def test_jobs_that_see_different_cards_get_different_daemons(host):
    code = "call(); print(pid())"
    settings = [{}, {"CUDA_VISIBLE_DEVICES": "1"}, {"CUDA_VISIBLE_DEVICES": ""}]
    pids = [host.run(code, **each)[0][0] for each in [*settings, settings[1]]]
    assert len(set(pids)) == 3
    assert pids[1] == pids[3]
    assert b"CUDA_VISIBLE_DEVICES=1" in Path(f"/proc/{pids[1]}/environ").read_bytes().split(b"\0")


@pytest.mark.parametrize("start", ["call()", "opwell.start('cpu')"])
def test_the_daemon_is_told_of_a_cufft_wheel_in_another_folder(host, start):
    folder = host.folder / "base/nvidia/cu13/lib"
    folder.mkdir(parents=True)
    (folder / "libcufft.so.12").touch()
    code = f"""
        sys.path.insert(0, {str(host.folder / "base")!r}); {start}
        print(*open(f"/proc/{{pid()}}/environ").read().split(chr(0)))
        """
    assert f"LD_LIBRARY_PATH=/mine:{folder}" in host.run(code, LD_LIBRARY_PATH="/mine")[0]


def test_a_daemon_that_was_started_by_hand_is_used_and_never_stopped(host):
    with Daemon("--idle-exit=600", program="opwelld", listen=[f"unix:{host.socket}"]) as own:
        out, err = host.run("call(); opwell.stop(); print(pid())", CUDA_VISIBLE_DEVICES="1")
        assert (out, err) == ([str(own.process.pid)], "")


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"OPWELL_AUTOSTART": "0"}, "no daemon is serving"),
        ({"OPWELL_AUTOSTART": " False"}, "no daemon is serving"),
        ({"OPWELL_AUTOSTART": "never"}, "OPWELL_AUTOSTART is 'never'"),
        ({"OPWELL_ADDRESS": "unix:{socket}"}, "no daemon is serving"),
        ({"OPWELL_DEVICE": "tpu"}, "tpu"),
    ],
)
def test_when_none_starts_the_error_says_why(host, variables, message):
    given = {name: value.format(socket=host.socket) for name, value in variables.items()}
    assert message in host.run("call()", fails=True, **given)[1]
    assert host.daemons() == []


def test_without_the_wheel_the_error_gives_the_pip_command(host):
    code = "sys.modules['opwell_daemon'] = None; call()"
    assert "pip install 'opwell[daemon]'" in host.run(code, fails=True, PATH="/usr/bin")[1]


def test_a_folder_that_others_can_write_is_refused(host):
    (host.folder / "opwell").mkdir()
    (host.folder / "opwell").chmod(0o777)
    assert "only this user can write" in host.run("call()", fails=True)[1]
    assert list((host.folder / "opwell").iterdir()) == []


def test_a_process_that_is_stuck_while_starting_one_does_not_hold_others_for_ever(host):
    (host.folder / "opwell").mkdir(0o700)
    with (host.folder / "opwell/opwelld.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        code = "opwell._transport.launch.START_SECONDS = 0.2; call()"
        assert "another process is holding" in host.run(code, fails=True)[1]


def test_stop_ends_it_unless_another_client_is_connected(host):
    out, err = host.run("""
        kept = call()
        with opwell.Client() as other:
            other.ping(); opwell.stop(); print(pid())
        opwell.stop(); print(pid(), kept.sum())
        call(); print(pid())
        """)
    assert out[1:3] == ["None", "15"]
    assert "None" != out[0] != out[3] != "None"
    assert "has other clients" in err


def test_start_and_stop_in_a_notebook(host):
    out, _ = host.run("""
        opwell.start("cpu"); kept = call(); print(pid())
        opwell.start("cpu"); print(pid())
        client = opwell.start("cpu", flags=["--shared-memory=64MiB"]); print(pid())
        assert client.info().shared_memory_limit_bytes == 64 << 20
        opwell.stop(); opwell.stop()
        assert "OPWELL_ADDRESS" not in os.environ and kept.sum() == 15
        opwell.start("cpu"); os.kill(pid(), signal.SIGKILL)
        while pid(): time.sleep(0.01)
        opwell.start("cpu"); call(); print(pid())
        """)
    assert out[0] == out[1] != out[2]
    assert not any(os.path.exists(f"/proc/{pid}") for pid in out)
    assert host.daemons() == []
