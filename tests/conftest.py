import collections
import os
import signal

import pytest

import opwell
from tests.support.daemons import Daemon, StartError

DEVICES = ("cpu", "emulated", "cuda", "hip")
# Otherwise they take most of a card from the daemons that the tests start.
os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", TF_FORCE_GPU_ALLOW_GROWTH="true")


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        choices=DEVICES,
        help="test this device alone, and fail if it is missing; by default each one that is there",
    )


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        only = metafunc.config.getoption("--device")
        metafunc.parametrize("device", [only] if only else DEVICES, indirect=True, scope="session")


@pytest.fixture(scope="session")
def device(request):
    """Each device's name in turn. One that cannot be opened is skipped."""
    try:
        with Daemon("--device-memory=1MiB", device=request.param):
            return request.param
    except StartError as error:
        may_be_absent = request.param in ("cuda", "hip") or "has no emulated module" in str(error)
        if not may_be_absent or request.config.getoption("--device"):
            raise
        pytest.skip(str(error).strip().rpartition(" error ")[2])


@pytest.fixture(scope="session")
def daemon(device):
    """With the probe op, on a Unix socket and on TCP."""
    with Daemon(device=device, listen=["unix:{socket}", "127.0.0.1:0"]) as started:
        yield started


@pytest.fixture(scope="session")
def cpu_daemon():
    """The real opwelld, for tests in which the device does not matter."""
    with Daemon(program="opwelld") as started:
        yield started


@pytest.fixture(params=["shared", "inline", "tcp"])
def client(request, daemon):
    """Each transport in turn."""
    address = daemon.addresses[request.param == "tcp"]
    with opwell.Client(address, shared_memory=request.param == "shared") as connected:
        yield connected
        counts = connected.transport_counts
        assert (counts.inline if request.param == "shared" else counts.shared) == 0


def pytest_runtest_makereport(item, call):
    """Once a shared daemon has died, every later test would wait minutes for it."""
    if call.excinfo is None:
        return
    for name in ("daemon", "cpu_daemon"):
        daemon = (item.funcargs or {}).get(name)
        if isinstance(daemon, Daemon) and daemon.process.poll() not in (None, 0, -signal.SIGKILL):
            item.session.shouldfail = f"the daemon died:\n{daemon.log[-4000:]}"


def pytest_terminal_summary(terminalreporter):
    worst = collections.defaultdict(dict)
    for report in terminalreporter.stats.get("passed", []) + terminalreporter.stats.get(
        "failed", []
    ):
        for name, value in report.user_properties:
            if name == "error":
                row, dtype, error = value
                worst[row][dtype] = max(worst[row].get(dtype, 0), error)
    if worst:
        terminalreporter.section("maximum error against SciPy")
    for row, errors in sorted(worst.items()):
        terminalreporter.line(f"{row}: " + ", ".join(f"{k} {v:.2g}" for k, v in errors.items()))
