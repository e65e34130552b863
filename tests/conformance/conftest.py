import pytest

import opwell
from tests.support.daemons import Daemon


@pytest.fixture(scope="session")
def guarded(device):
    """A client of a daemon that puts guard bytes around everything that a kernel may write."""
    with (
        Daemon(device=device, env={"OPWELL_TEST_DEVICE": "guarded"}) as daemon,
        opwell.Client(daemon.address) as client,
    ):
        yield client


@pytest.fixture(scope="session")
def cpu_client(cpu_daemon):
    with opwell.Client(cpu_daemon.address) as client:
        yield client
