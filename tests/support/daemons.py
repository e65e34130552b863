"""Starting the programs under test."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("OPWELL_BIN", ROOT / "build/bin")).resolve()
MODULES = BIN.parent / "lib/opwell"
IMAGES = ROOT / "examples/images"
_EMULATED_LIBRARIES = {"OPWELL_FFT_LIBRARY": str(MODULES / "libopwell_test_fft_emulated.so")}
# A program to run each GPU daemon under, such as compute-sanitizer.
_LAUNCHER = shlex.split(os.environ.get("OPWELL_TEST_LAUNCHER", ""))


class StartError(Exception):
    pass


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


class Daemon:
    """In `listen`, {socket} stands for a path in a folder of the daemon's own."""

    def __init__(
        self,
        *flags,
        device="cpu",
        program="opwelld_test",
        listen=("unix:{socket}",),
        env=None,
        launcher=(),
    ):
        self.folder = Path(tempfile.mkdtemp(prefix="opwell-test-"))
        self.socket = self.folder / "d.sock"
        self._listen = [address.format(socket=self.socket) for address in listen]
        launcher = launcher or (_LAUNCHER if device != "cpu" else ())
        self._command = [*launcher, BIN / program, "--device", device, "--stop-with-stdin", *flags]
        self._command += [f"--listen={address}" for address in self._listen]
        self._env = os.environ | (_EMULATED_LIBRARIES if device == "emulated" else {}) | (env or {})
        try:
            self.start()
        except StartError:
            shutil.rmtree(self.folder)
            raise

    def start(self):
        with (self.folder / "log").open("wb") as log:
            self.process = subprocess.Popen(
                self._command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=self._env
            )

        def settled():
            self.addresses = re.findall(
                r'(?: info |"message":")listening on (.+?)(?:"})?\n', self.log
            )
            return (
                len(self.addresses) >= max(len(self._listen), 1) or self.process.poll() is not None
            )

        wait_until(settled, 60)
        if not self.addresses:
            raise StartError(f"exit status {self.wait()}: {self.log}")
        self.address = self.addresses[0]

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def metrics_page(self, host="localhost"):
        """Of a daemon that has the flag --metrics."""
        url = re.search(r"metrics at (\S+)", self.log)[1].replace("[::]", host)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
            return reply.read().decode()

    def metrics(self):
        lines = [x.rsplit(" ", 1) for x in self.metrics_page().splitlines() if x[0] != "#"]
        return {name: float(value) for name, value in lines}

    def watch_health(self, service):
        import grpc  # noqa: PLC0415 - the tests of forking must be able to do without it

        name = service.encode()
        with grpc.insecure_channel(self.address) as channel:
            for report in channel.unary_stream("/grpc.health.v1.Health/Watch")(
                bytes([10, len(name)]) + name
            ):
                yield {1: "SERVING", 2: "NOT_SERVING"}[report[1]]

    def wait(self):
        status = self.process.wait(60)
        self.process.stdin.close()
        return status

    def kill(self):
        self.process.kill()
        self.wait()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        """A daemon that the test has not ended itself must still be alive, and stop cleanly."""
        ended_by_test = self.process.returncode is not None
        self.process.stdin.close()
        status, log = self.wait(), self.log
        shutil.rmtree(self.folder)
        assert ended_by_test or status == 0, log


def start_error(*flags, **options):
    """The log of a daemon that must refuse to start."""
    try:
        with Daemon(*flags, **options):
            raise AssertionError("it started")
    except StartError as error:
        log = str(error)
    assert not log.startswith(("exit status 0", "exit status -"))
    return log


def cli(*arguments, address=None, env=None, check=True):
    command = [BIN / "opwell", *map(str, arguments), *(["--address", address] if address else [])]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | (env or {}), check=False
    )
    assert done.returncode == 0 or not check, done.stderr
    assert done.returncode >= 0, f"killed by signal {-done.returncode}: {done.stderr}"
    return done
