import pytest

import opwell
from tests.support.daemons import BIN


@pytest.fixture
def local(cpu_daemon):
    with opwell.Client(cpu_daemon.address) as client:
        yield client


@pytest.fixture
def default_daemon(cpu_daemon, monkeypatch):
    """For this process and those that it starts. `opwell.serve` works in them too."""
    monkeypatch.setenv("OPWELL_ADDRESS", cpu_daemon.address)
    monkeypatch.setenv("OPWELLD", str(BIN / "opwelld"))
