"""The kernel sweep's cases are ones that the daemon runs, and its verdicts follow its rules."""

from dataclasses import replace

import pytest

import opwell
from bench.sweep import rows
from bench.sweep.results import Result


@pytest.fixture
def cpu_client(cpu_daemon):
    with opwell.Client(cpu_daemon.address) as client:
        yield client


def test_the_daemon_runs_every_case(cpu_client):
    for batch, cases in rows.chosen().items():
        one = replace(batch, count=1, height=140, width=190, mixed=False)
        images = one.images()
        for case in cases if batch.name == "train" else ():
            steps = case.steps(one)
            chain = [steps] if isinstance(steps, opwell.Step) else steps
            assert len(cpu_client.run(images, chain).outputs[0]) == 1, f"{case.name}, {batch}"


@pytest.mark.parametrize(
    ("ours", "peers", "target", "met"),
    [
        (100, {"CV-CUDA": 150, "NPP": 200}, 1.5, True),
        (100, {"CV-CUDA": 200, "NPP": 149}, 1.5, False),
        (57, {"CV-CUDA": 55}, 1.5, True),
        (58, {"CV-CUDA": 55}, 1.5, False),
        (100, {"CV-CUDA": 100, "NPP": 50}, None, True),
        (100, {"CV-CUDA": 200, "CV-CUDA rotate": 99}, None, False),
    ],
)
def test_a_row_beats_its_fastest_peer_or_is_near_a_copy(ours, peers, target, met):
    result = Result("op", "batch", 1, None, ours, 50, peers, target)
    assert result.met == met
    assert ("missed" in result.markdown()) != met
