"""Small calls: on direct connections to a local daemon, and in shared messages over TCP."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwell
from opwell import Step, steps
from opwell._transport import merging, small
from tests.support.daemons import Daemon, wait_until
from tests.support.data import noise, shift, shifted
from tests.support.pictures import encoded
from tests.support.processes import is_shared, paused

IMAGE = noise((1, 40, 50, 3))
CALLS = {
    "inline input": (IMAGE[:, :8, :8], [shift(2)]),
    "strided input": (noise((3, 90, 60, 3), "float32")[::-1, ::2], [steps.rotate([1, 2, 3])]),
    "chain": (IMAGE, [steps.flip(), steps.resize((300, 200)), steps.normalize(1, 2)]),
    "data argument": (IMAGE, [steps.blend(IMAGE[:, ::-1], 0.25)]),
    "outputs of two shapes": (noise((2, 9, 9, 1)), [steps.crop([[0, 0, 2, 3], [1, 1, 5, 4]])]),
    "labels": (noise((2, 30, 30)) > 150, [steps.connected_components()]),
    "file": (np.frombuffer(encoded(), np.uint8)[None], [steps.decode_image()]),
    "bfloat16": (noise((1, 40, 50, 3), "bfloat16"), [shift(1)]),
    "big-endian input": (IMAGE.astype(">f4"), [shift(1)]),
}


@pytest.fixture(scope="module")
def daemon():
    with Daemon(listen=["unix:{socket}", "127.0.0.1:0"]) as started:
        yield started


def warm_client(address):
    """A client's first call is never a small one."""
    client = opwell.Client(address)
    client.apply(IMAGE, shift(0))
    client.apply(IMAGE, shift(0))
    return client


@pytest.fixture(params=["unix", "tcp"])
def client(request, daemon):
    with warm_client(daemon.addresses[request.param == "tcp"]) as warm:
        yield warm


@pytest.mark.parametrize("name", CALLS)
def test_the_result_is_that_of_a_call_in_the_background(client, name):
    expected = client.submit(*CALLS[name]).result().outputs[0]
    for _ in range(2):
        (output,) = client.run(*CALLS[name]).outputs
        assert len(output) == len(expected)
        for item, wanted in zip(output, expected, strict=True):
            assert_array_equal(item, wanted, strict=True)
            assert item.flags.writeable


def test_local_calls_do_not_go_through_grpc(daemon, monkeypatch):
    with warm_client(daemon.address) as client:
        monkeypatch.setattr(client._connected(), "channel", None)
        kept, large = client.empty((1, 200, 200, 3)), noise((1, 200, 200, 3))
        kept[:] = large
        results = [client.apply(kept if dx % 2 else large, shift(dx)) for dx in range(6)]
        assert client.transport_counts == opwell.TransportCounts(shared=8)
    for dx, result in enumerate(results):
        assert_array_equal(result, shifted(large, dx))
        assert is_shared(result)


def test_attributes_that_are_equal_in_python_are_told_apart(client):
    client.apply(IMAGE, Step("mean_filter2d", {"filter_shape": [3, 3]}))
    with pytest.raises(opwell.ArgumentTypeError, match="filter_shape"):
        client.apply(IMAGE, Step("mean_filter2d", {"filter_shape": [3.0, 3.0]}))


def test_a_bad_call_gets_the_usual_error_and_is_sent_once(client):
    before = client.info().errors
    with pytest.raises(opwell.InvalidArgumentError, match="swirl"):
        client.apply(IMAGE, Step("swirl"))
    assert client.info().errors == before + 1
    with pytest.raises(opwell.ArgumentTypeError, match="dtype is object"):
        client.apply(IMAGE.astype(object), shift(1))
    assert_array_equal(client.apply(IMAGE, shift(1)), shifted(IMAGE, 1))


def test_a_late_result_never_reaches_the_next_call(daemon, client):
    with paused(daemon.process.pid), pytest.raises(opwell.DeadlineExceededError):
        client.run(IMAGE, [shift(9)], timeout=0.1)
    for dx in range(4):
        assert_array_equal(client.apply(IMAGE, shift(dx)), shifted(IMAGE, dx))


def test_calls_go_on_after_a_restart():
    with Daemon() as daemon, warm_client(daemon.address) as client:
        daemon.kill()
        daemon.start()
        for dx in range(4):
            assert_array_equal(client.apply(IMAGE, shift(dx)), shifted(IMAGE, dx))
        assert client.transport_counts == opwell.TransportCounts(shared=6)


def test_threads_beyond_the_daemons_direct_connections_use_grpc():
    with Daemon("--max-connections=1") as daemon, warm_client(daemon.address) as client:
        direct = client._connected().pools.direct
        links = [direct.connect(time.monotonic() + 20) for _ in range(5)]
        assert [link is not None for link in links] == [True] * 4 + [False]
        assert_array_equal(client.apply(IMAGE, shift(1)), shifted(IMAGE, 1))


@pytest.fixture
def together(daemon, monkeypatch):
    """Makes the calls so that they share one message, which the first one's thread sends."""
    monkeypatch.setattr(merging, "_MESSAGES_BEFORE_MERGING", 0)
    client = warm_client(daemon.addresses[1])
    groups = client._connected().merger._open

    def run(*calls, meanwhile=lambda futures: None):
        monkeypatch.setattr(merging, "_LONGEST_WAIT_SECONDS", 60)
        with ThreadPoolExecutor(len(calls)) as threads:
            futures = []
            for image, step, timeout in calls:
                futures.append(threads.submit(client.run, image, [step], timeout=timeout))
                wait_until(lambda: sum(len(x.calls) for x in [*groups.values()]) == len(futures))
            (group,) = groups.values()
            meanwhile(futures)
            group.may_go.set()
        return [x.exception() or x.result().outputs[0].dense() for x in futures]

    with client:
        yield run, client


def test_calls_of_any_shapes_and_arguments_share_a_message(together):
    run, client = together
    images = [IMAGE, IMAGE[:, ::-1], noise((1, 7, 9, 1), "float32")]
    results = run(*[(image, shift(dx), None) for dx, image in enumerate(images)])
    assert client.transport_counts.inline == 2 + 1
    for dx, (image, result) in enumerate(zip(images, results, strict=True)):
        assert_array_equal(result, shifted(image, dx), strict=True)
    assert not np.shares_memory(results[0], results[1])


@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize("bad", [IMAGE[:, 0], IMAGE.astype(np.complex64)], ids=["rank", "dtype"])
def test_a_bad_call_fails_alone_with_its_own_error(together, bad, place):
    run, client = together
    calls = [(IMAGE, shift(3), None)] * 2
    calls.insert(place, (bad, shift(1), None))
    results = run(*calls)
    alone = client.submit(bad, [shift(1)]).exception()
    assert repr(results.pop(place)) == repr(alone)
    assert isinstance(alone, opwell.InvalidArgumentError)
    assert_array_equal(results, [shifted(IMAGE, 3)] * 2)


@pytest.mark.parametrize("place", [0, 1])
def test_a_call_times_out_alone(together, place):
    calls = [(IMAGE, shift(3), None)] * 2
    calls.insert(place, (IMAGE, shift(1), 0.3))
    results = together[0](*calls, meanwhile=lambda _: time.sleep(0.5))
    assert isinstance(results.pop(place), opwell.DeadlineExceededError)
    assert_array_equal(results, [shifted(IMAGE, 3)] * 2)


def test_a_slow_call_neither_holds_up_the_others_nor_outlasts_its_timeout(together, monkeypatch):
    run, client = together
    monkeypatch.setattr(small, "_LONGEST_MERGED_SECONDS", 0.2)

    def call(image, timeout):
        attrs = {"filter_shape": [255, 255]}
        return image, Step("median_filter2d_gradient", attrs, {"gradient": image}), timeout

    dot = np.ones((1, 1, 1, 1), np.float32)
    quick, slow = run(call(dot, None), call(noise((1, 100, 100, 3), "float32"), 0.7))
    assert_array_equal(quick, dot)
    assert isinstance(slow, opwell.DeadlineExceededError)
    wait_until(lambda: client.info().queue_bytes == 0)


def test_interrupting_the_thread_that_would_send_costs_the_others_nothing(
    together, monkeypatch, request
):
    # Not SIGINT, which a background job ignores.
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGUSR1, before))
    client = together[1]
    monkeypatch.setattr(merging, "_LONGEST_WAIT_SECONDS", 60)
    groups = client._connected().merger._open

    def interrupt():
        wait_until(lambda: groups)
        other = threads.submit(client.apply, IMAGE, shift(2))
        wait_until(lambda: len(next(iter(groups.values())).calls) == 2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        return other.result()

    with ThreadPoolExecutor(2) as threads:
        other = threads.submit(interrupt)
        with pytest.raises(KeyboardInterrupt):
            client.apply(IMAGE, shift(1))
    assert_array_equal(other.result(), shifted(IMAGE, 2))


def test_many_threads_each_get_their_own_results(client):
    def work(dx):
        image = noise((1, 20 + dx, 30, 3))
        return all((client.apply(image, shift(dx)) == shifted(image, dx)).all() for _ in range(40))

    with ThreadPoolExecutor(12) as threads:
        assert all(threads.map(work, range(12)))
