"""Shared memory goes to the clients that are working, and stays in proportion to what they hold."""

import logging
import multiprocessing
import os
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwell
from opwell import steps
from opwell._transport import sharing
from tests.support.daemons import Daemon, wait_until
from tests.support.data import noise, rng, shift, shifted
from tests.support.processes import in_fresh_process, is_shared, mapped_regions, paused

IMAGES = noise((4, 200, 200, 3))


def batch_of(count):
    return np.broadcast_to(noise((1, 224, 224, 3)), (count, 224, 224, 3))


def process_bytes(field, pid="self"):
    text = Path(f"/proc/{pid}/smaps").read_text()
    return sum(map(int, re.findall(rf"^{field}: +(\d+) kB", text, re.MULTILINE))) << 10


def test_an_idle_client_gives_its_regions_back_and_keeps_its_results(monkeypatch):
    monkeypatch.setattr(sharing, "_IDLE_SECONDS", 0.5)
    with Daemon() as daemon, opwell.Client(daemon.address) as client:
        held, kept = client.apply(IMAGES, shift(1)), client.empty(IMAGES.shape)
        kept[:] = IMAGES
        wait_until(lambda: client.info().shared_memory_bytes == 16 << 20)
        assert_array_equal(client.apply(held, shift(1)), client.apply(kept, shift(2)))
        del kept
        wait_until(lambda: client.info().shared_memory_bytes == 0)
        assert client.transport_counts == opwell.TransportCounts(shared=3)
    assert_array_equal(held, shifted(IMAGES, 1))


def test_a_newcomer_gets_the_memory_of_idle_clients():
    with Daemon("--shared-memory=128MiB") as daemon:
        clients = [opwell.Client(daemon.address) for _ in range(12)]
        held = [client.apply(batch_of(64), shift(1)) for client in clients]
        assert [client.transport_counts.inline for client in clients] == [0] * 12
    assert all((result == shifted(batch_of(1), 1)).all() for result in held)


def inline_calls(address, count, start):
    with opwell.Client(address) as client:
        start.wait()
        for dx in range(4):
            result = client.apply(batch_of(count), shift(dx))
            assert (result[:: count - 1] == shifted(batch_of(1), dx)).all()
        return client.transport_counts.inline


@pytest.mark.parametrize(
    ("workers", "flags", "count"),
    [(16, ["--shared-memory=128MiB"], 64), pytest.param(64, [], 256, marks=pytest.mark.slow)],
)
def test_threads_that_together_need_more_than_there_is_all_stay_on_it(workers, flags, count):
    start = threading.Barrier(workers)
    with Daemon(*flags, program="opwelld") as daemon, ThreadPoolExecutor(workers) as threads:
        calls = [threads.submit(inline_calls, daemon.address, count, start) for _ in range(workers)]
        assert [call.result() for call in calls] == [0] * workers


@pytest.mark.slow
@in_fresh_process(seconds=280)
def test_64_worker_processes_on_default_flags_all_stay_on_it():
    context = multiprocessing.get_context("fork")
    start = context.Barrier(64)

    def work():
        sys.exit(inline_calls(daemon.address, 256, start))

    with Daemon(program="opwelld") as daemon:
        workers = [context.Process(target=work) for _ in range(64)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
    assert [worker.exitcode for worker in workers] == [0] * 64


def test_memory_that_never_comes_free_costs_one_wait(monkeypatch, caplog):
    monkeypatch.setattr(sharing, "_WAIT_SECONDS", 0.3)
    with Daemon("--shared-memory=32MiB") as daemon, opwell.Client(daemon.address) as client:
        owners = [opwell.Client(daemon.address) for _ in range(2)]
        hoard = [x.empty(12 << 20) for x in owners]
        assert all(map(is_shared, hoard))
        assert_array_equal(client.apply(IMAGES, shift(1)), shifted(IMAGES, 1))
        monkeypatch.setattr(sharing, "_WAIT_SECONDS", 1000)
        assert_array_equal(client.apply(IMAGES, shift(2)), shifted(IMAGES, 2))
        assert client.transport_counts.fallbacks == 2
    assert [record.levelno for record in caplog.records] == [logging.WARNING]


def test_an_array_from_empty_stays_zero_copy_after_a_timeout():
    with Daemon() as daemon, opwell.Client(daemon.address) as client:
        array = client.empty(IMAGES.shape)
        array[:] = IMAGES
        client.apply(array, shift(1))
        with paused(daemon.process.pid), pytest.raises(opwell.DeadlineExceededError):
            client.run(array, [shift(1)], timeout=0.1)
        # The daemon sees what is written after the call is sent only if nothing was copied.
        client.apply(IMAGES, shift(1))
        with paused(daemon.process.pid):
            future = client.submit(array, [shift(1)])
            time.sleep(0.5)
            array[:] = 7
        assert future.result().outputs[0].dense()[:, :, 1:].min() == 7


@pytest.mark.usefixtures("default_daemon")
@in_fresh_process
def test_a_small_result_of_a_large_batch_holds_only_its_own_size():
    client = opwell.Client()
    tiny, small = (client.apply(batch_of(64), steps.crop([0, 0, x, x])) for x in (1, 32))
    assert (is_shared(tiny), is_shared(small)) == (False, True)
    assert sum(x.held_bytes for x in client._connected().pools.calls._regions) == small.nbytes
    before = process_bytes("Rss")
    client.close()
    assert process_bytes("Rss") < before - sum(mapped_regions()) * 3 // 4
    assert_array_equal(small, batch_of(64)[:, :32, :32])


@pytest.mark.usefixtures("default_daemon")
@in_fresh_process
def test_forked_children_share_one_copy_of_an_array_until_they_write():
    def fork(value):
        reader, writer = os.pipe()
        if (pid := os.fork()) == 0:
            is_right = (array == value).all()
            array[:5000] = 9
            os.write(writer, b"y" if is_right and array[-1] == value else b"n")
            time.sleep(60)
        assert os.read(reader, 1) == b"y"
        return pid

    before = opwell.default_client().empty(300)
    array = opwell.default_client().empty((64 << 20) + 123)
    array[:] = before[:] = 1
    children = [fork(1) for _ in range(6)]
    assert sum(process_bytes("Pss", pid) for pid in children) < 3.5 * array.nbytes
    assert (array == 1).all()
    array[:] = 2
    fork(2)


def test_blocks_freed_in_any_order_merge_again():
    with Daemon() as daemon, opwell.Client(daemon.address) as client:
        arrays = [client.empty(1) for _ in range(20_000)]
        pool = client._connected().pools.arrays
        (region,) = pool._regions
        for index in rng("order").permutation(len(arrays)):
            arrays[index] = None
        whole = client.empty(region.size)
        assert whole.ctypes.data == region.address


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_an_interruption_cancels_the_background_calls_and_an_error_does_not(cpu_daemon, error):
    def submit_and_fail():
        with opwell.Client(cpu_daemon.address) as client, paused(cpu_daemon.process.pid):
            futures.extend(client.submit(IMAGES, [shift(1)]) for _ in range(200))
            raise error

    futures = []
    with pytest.raises(error):
        submit_and_fail()
    cancelled = sum(future.cancelled() for future in futures)
    assert all(future.done() for future in futures)
    assert cancelled > 100 if error is KeyboardInterrupt else cancelled == 0
