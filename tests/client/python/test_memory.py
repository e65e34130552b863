"""Held results, long runs and very large batches."""

import contextlib
import gc
import signal
import sys
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwell
from opwell import steps
from tests.support.daemons import Daemon, wait_until
from tests.support.data import noise, rng, shift, shifted
from tests.support.pictures import encoded
from tests.support.processes import (
    descriptor_count,
    in_fresh_process,
    is_shared,
    mapped_regions,
    resident_bytes,
)

IMAGES = noise((4, 200, 200, 3))
FILES = [encoded().ljust(110_000)] * 190
DECODE = opwell.Pipeline().decode_image()


def test_the_result_for_a_very_large_shared_array_is_not_copied():
    with Daemon() as daemon, opwell.Client(daemon.address) as client:
        images = client.empty((2560, 224, 224, 3))
        (output,) = client.run(images, [steps.flip()]).outputs
        assert is_shared(output[0])
        assert is_shared(output[-1])


def test_held_results_stay_valid_and_do_not_use_up_the_shared_memory():
    with Daemon() as daemon, opwell.Client(daemon.address) as client:
        held = [client.apply(IMAGES, shift(dx % 50)) for dx in range(200)]
        assert client.transport_counts == opwell.TransportCounts(shared=200)
        assert client.info().shared_memory_bytes == 16 << 20
    for dx, result in enumerate(held):
        assert_array_equal(result, shifted(IMAGES, dx % 50))
    assert is_shared(held[0])
    assert not is_shared(held[-1])


@pytest.mark.parametrize(("limit", "views"), [("2GiB", 2), ("256MiB", 0)])
def test_two_huge_results_are_views_if_the_daemon_has_memory_to_spare(limit, views):
    dots = noise((36, 1, 1, 1))
    enlarge = steps.resize(2000, "nearest", dtype="uint8")
    with Daemon(f"--shared-memory={limit}") as daemon, opwell.Client(daemon.address) as client:
        held = [client.apply(dots[:count], enlarge) for count in (36, 35, 35)]
        assert [is_shared(result) for result in held] == [i < views for i in range(3)]
        assert client.transport_counts == opwell.TransportCounts(shared=3)
    assert all((result == dots[: len(result)]).all() for result in held)


@pytest.mark.parametrize("shared_memory", [True, False])
@pytest.mark.parametrize("count", [1, 3, 60])
def test_results_are_aligned_so_that_tensorflow_need_not_copy_them(
    cpu_daemon, shared_memory, count
):
    images = noise((count, 101, 300, 3))
    with opwell.Client(cpu_daemon.address, shared_memory=shared_memory) as client:
        held = [client.apply(images, shift(1)) for _ in range(12)]
        held += [client.apply(images[:, :size, :size], shift(1)) for size in range(1, 9)]
    assert {result.ctypes.data % 64 for result in held} == {0}
    assert all(result.flags.writeable for result in held)


def test_held_errors_do_not_use_up_the_shared_memory():
    with Daemon() as daemon, opwell.Client(daemon.address) as client:
        held = []
        for _ in range(40):
            with pytest.raises(opwell.InvalidArgumentError) as caught:
                client.run(IMAGES, [])
            held += [caught.value, client.submit(IMAGES, []).exception()]
        assert client.info().shared_memory_bytes == 16 << 20


def test_a_pipelines_held_errors_do_not_use_up_the_shared_memory(tmp_path):
    with Daemon() as daemon, opwell.Client(daemon.address) as client:
        DECODE(FILES, client=client)
        used, held = client.info().shared_memory_bytes, []
        for bad in [b"text", tmp_path / "missing", tmp_path] * 5:
            with pytest.raises(opwell.InvalidArgumentError) as caught:
                DECODE([*FILES, bad], client=client)
            held.append(caught.value)
        DECODE(FILES, client=client)
        assert client.info().shared_memory_bytes == used


def test_files_that_fit_in_little_shared_memory_stay_in_it():
    with Daemon("--shared-memory=64MiB") as daemon, opwell.Client(daemon.address) as client:
        for _ in range(3):
            DECODE(FILES, client=client)
        assert client.transport_counts.inline == 0


def test_reading_files_adds_nothing_to_a_timeout():
    with Daemon() as daemon, opwell.Client(daemon.address, timeout=0.5) as client:
        DECODE(FILES[:1], client=client)
        daemon.process.send_signal(signal.SIGSTOP)
        start = time.monotonic()
        with pytest.raises(opwell.DeadlineExceededError):
            DECODE(FILES * 6, client=client)
        seconds = time.monotonic() - start
        daemon.process.send_signal(signal.SIGCONT)
    assert seconds < 4


@pytest.mark.parametrize("capacity", [300, pytest.param(10_000, marks=pytest.mark.slow)])
def test_behind_a_shuffle_buffer_every_call_still_uses_shared_memory(capacity):
    random = rng("shuffle")
    images = [noise((1, side, side, 3)) for side in (32, 100, 160, 224, 300)]
    buffer = []
    with Daemon(program="opwelld") as daemon, opwell.Client(daemon.address) as client:
        for call in range(3 * capacity):
            image, dx = images[random.randint(len(images))], call % 30
            buffer.append((client.apply(image, shift(dx)), image, dx))
            if len(buffer) > capacity:
                result, image, dx = buffer.pop(random.randint(capacity))
                assert np.array_equal(result, shifted(image, dx))
        assert client.transport_counts == opwell.TransportCounts(shared=3 * capacity)
        assert client.info().shared_memory_bytes <= 32 << 20
    assert all(np.array_equal(result, shifted(image, dx)) for result, image, dx in buffer)


@pytest.mark.usefixtures("default_daemon")
@in_fresh_process
def test_held_results_do_not_keep_any_number_of_retired_regions():
    client = opwell.Client()
    held = []
    for _ in range(40):
        held.append(client.apply(IMAGES, shift(1)))
        # As a timeout does.
        client._connected().pools.calls.retire()
    assert sum(mapped_regions()) < 320 << 20
    assert all(np.array_equal(result, shifted(IMAGES, 1)) for result in held)
    held.clear()
    assert not mapped_regions()


@pytest.mark.usefixtures("default_daemon")
@in_fresh_process
def test_clients_that_are_dropped_leave_nothing_behind_even_without_the_collector():
    def use_a_client():
        client = opwell.Client()
        client.apply(IMAGES, shift(1))
        client.submit(IMAGES, [shift(1)]).result()
        assert client.submit(IMAGES, []).exception()
        with contextlib.suppress(opwell.InvalidArgumentError):
            client.run(IMAGES, [])

    gc.disable()
    kept = opwell.Client()
    kept.ping()
    descriptors = descriptor_count()
    for _ in range(20):
        use_a_client()
    wait_until(lambda: not mapped_regions())
    wait_until(lambda: threading.active_count() == 1)
    wait_until(lambda: descriptor_count() <= descriptors + 2)


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("transport", ["shared", "tcp"])
@in_fresh_process(seconds=1700)
def test_memory_is_flat_over_100_000_calls(transport):
    small, large = noise((1, 40, 40, 3)), noise((1, 160, 160, 3))

    def make_calls(count):
        for _ in range(count // 10):
            for dx in range(7):
                client.apply(small, shift(dx))
            client.apply(large, shift(1))
            client.submit(small, [shift(1)]).result()
            with contextlib.suppress(opwell.InvalidArgumentError):
                client.run(small, [opwell.Step("swirl")])
        gc.collect()
        sizes = [resident_bytes(), resident_bytes(daemon.process.pid)]
        return np.array([*sizes, sys.getallocatedblocks(), descriptor_count()])

    # AddressSanitizer would keep what the daemon frees.
    options = {"env": {"ASAN_OPTIONS": "quarantine_size_mb=0"}, "program": "opwelld"}
    with Daemon(listen=["unix:{socket}", "127.0.0.1:0"], **options) as daemon:
        client = opwell.Client(daemon.addresses[transport == "tcp"])
        before = make_calls(5_000)
        growth = make_calls(100_000) - before
    assert (growth <= [4 << 20, 8 << 20, 2000, 0]).all(), growth


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("transport", ["shared", "tcp"])
@pytest.mark.parametrize("large", ["input", "output"])
def test_a_batch_of_over_2_gib(transport, large):
    count, side = 2100, 1024
    tags = (np.arange(count) % 251).astype(np.uint8).reshape(count, 1, 1, 1)
    pattern = noise((side, side, 1))
    with Daemon(program="opwelld", listen=["unix:{socket}", "127.0.0.1:0"]) as daemon:
        client = opwell.Client(daemon.addresses[transport == "tcp"])
        if large == "input":
            moves = [[i % 7, 0] for i in range(count)]
            result = opwell.image.translate(pattern + tags, moves, client=client)
            expected = (shifted(pattern + tag, i % 7) for i, tag in enumerate(tags))
        else:
            result = opwell.image.transform(tags, [0] * 8, output_shape=(side, side), client=client)
            expected = iter(tags)
        counts = client.transport_counts
    assert result.nbytes > 2**31
    assert all((image == wanted).all() for image, wanted in zip(result, expected, strict=True))
    assert (counts.inline if transport == "shared" else counts.shared) == 0
