import copy
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import pytest
from numpy.testing import assert_array_equal

import opwell
from tests.support.data import noise, shift, shifted

IMAGES = noise((4, 200, 200, 3))
ERRORS = [getattr(opwell, name) for name in opwell.__all__ if name.endswith("Error")]


def through_pickle(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("duplicate", [through_pickle, copy.copy, copy.deepcopy])
def test_a_copy_of_a_client_has_its_options_and_a_connection_of_its_own(cpu_daemon, duplicate):
    with opwell.Client(cpu_daemon.address, shared_memory=False) as client:
        client.submit(IMAGES, [shift(1)]).result()
        with duplicate(client) as other:
            assert_array_equal(other.apply(IMAGES, shift(2)), shifted(IMAGES, 2))
            assert other.transport_counts == opwell.TransportCounts(inline=1)
        assert client.transport_counts == opwell.TransportCounts(inline=1)
    with pytest.raises(opwell.DeadlineExceededError):
        duplicate(opwell.Client(cpu_daemon.address, timeout=0)).apply(IMAGES, shift(1))


def test_steps_results_and_reports(local):
    steps = through_pickle([shift(1), opwell.steps.rotate(0)])
    result = local.run([IMAGES[0], IMAGES[0, 0, 0]], steps, partial_results=True)
    copied = through_pickle(result)
    result.outputs[0][0][:] = 0
    assert_array_equal(copied.outputs[0][0], shifted(IMAGES[0], 1))
    assert repr(copied.errors[1]) == repr(result.errors[1])
    for report in (local.info(), local.list_ops(), local.transport_counts):
        assert through_pickle(report) == report


@pytest.mark.parametrize("kind", ERRORS)
def test_errors(kind):
    error = through_pickle(kind("why"))
    assert (type(error), str(error)) == (kind, "why")


def test_a_spawned_worker_takes_a_client_and_returns_results_and_errors(local):
    local.apply(IMAGES, shift(1))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        result = worker.submit(local.run, IMAGES, [shift(2)]).result()
        with pytest.raises(opwell.InvalidArgumentError, match="swirl"):
            worker.submit(local.apply, IMAGES, opwell.Step("swirl")).result()
    assert_array_equal(result.outputs[0].dense(), shifted(IMAGES, 2))
