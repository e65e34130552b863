"""Threads, background calls and asyncio."""

import asyncio
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwell
from tests.support.daemons import Daemon, wait_until
from tests.support.data import noise, probe, shift, shifted
from tests.support.processes import in_fresh_process, paused

IMAGES = noise((4, 200, 200, 3))


def test_threads_share_a_client(client):
    def call_repeatedly(thread):
        images = noise((2, 50 + 30 * thread, 200, 3), seed=thread)
        results = [client.apply(images, shift(dx)) for dx in range(20)]
        for dx, result in enumerate(results):
            assert_array_equal(result, shifted(images, dx))

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(call_repeatedly, range(8)))
    assert client.transport_counts.shared + client.transport_counts.inline == 160


def test_closing_a_client_does_not_fail_other_threads_calls(local):
    def call_repeatedly(call):
        for dx in range(30):
            assert_array_equal(call(IMAGES, [shift(dx)]).outputs[0].dense(), shifted(IMAGES, dx))

    with ThreadPoolExecutor(2) as threads:
        callers = [
            threads.submit(call_repeatedly, call)
            for call in (local.run, lambda *request: local.submit(*request).result())
        ]
        while wait(callers, 0.002).not_done:
            local.close()
    assert [caller.exception() for caller in callers] == [None, None]


@pytest.mark.parametrize("waiting_for", ["a region", "a reply"])
@in_fresh_process(seconds=60)
def test_a_call_waits_without_the_gil(waiting_for):
    def resume_after_some_work():
        for _ in range(20):
            time.sleep(0.01)
        os.kill(daemon.process.pid, signal.SIGCONT)

    with Daemon() as daemon, opwell.Client(daemon.address) as client:
        client.ping() if waiting_for == "a region" else client.apply(IMAGES, shift(0))
        with paused(daemon.process.pid):
            threading.Thread(target=resume_after_some_work).start()
            assert_array_equal(client.apply(IMAGES, shift(1)), shifted(IMAGES, 1))
        assert client.transport_counts.fallbacks == 0


def test_calls_in_the_background(client):
    futures = [client.submit(IMAGES, [shift(dx)]) for dx in range(20)]

    async def gather():
        return await asyncio.gather(*(client.run_async(IMAGES, [shift(dx)]) for dx in range(20)))

    for results in ([future.result() for future in futures], asyncio.run(gather())):
        for dx, result in enumerate(results):
            assert_array_equal(result.outputs[0].dense(), shifted(IMAGES, dx))
    assert isinstance(client.submit(IMAGES, []).exception(), opwell.InvalidArgumentError)
    with pytest.raises(opwell.InvalidArgumentError, match="swirl"):
        asyncio.run(client.run_async(IMAGES, [opwell.Step("swirl")]))


def test_closing_waits_for_background_calls(local):
    futures = [local.submit(IMAGES, [shift(dx)]) for dx in range(40)]
    local.close()
    assert all(future.done() and not future.exception() for future in futures)


@pytest.mark.timeout(60)
@pytest.mark.parametrize("shared_memory", [True, False])
def test_a_cancelled_task_does_not_wait_for_the_daemon(shared_memory):
    async def give_up():
        calls = asyncio.gather(*(client.run_async(IMAGES[:1], [shift(1)]) for _ in range(20)))
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(calls, 0.2)

    with Daemon() as daemon:
        client = opwell.Client(daemon.address, shared_memory=shared_memory)
        held = client.apply(IMAGES, shift(2))
        with paused(daemon.process.pid):
            asyncio.run(give_up())
        assert_array_equal(client.apply(IMAGES, shift(3)), shifted(IMAGES, 3))
        assert_array_equal(held, shifted(IMAGES, 2))
        client.close()


def test_a_cancelled_task_never_runs_in_the_daemon_and_its_region_is_given_up():
    ones = np.ones((1, 10_000), np.uint8)

    async def cancel_once_accepted():
        task = asyncio.create_task(client.run_async(ones, [probe(ones, delay_ms=1500)]))
        await asyncio.to_thread(wait_until, lambda: client.info().queue_bytes > 0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    with Daemon() as daemon, opwell.Client(daemon.address) as client:
        asyncio.run(cancel_once_accepted())
        wait_until(lambda: client.info().shared_memory_bytes == 0)
        assert client.info().devices[0].items == 0


@pytest.mark.timeout(60)
def test_a_timeout_includes_the_wait_behind_other_background_calls():
    with Daemon() as daemon, opwell.Client(daemon.address, shared_memory=False) as client:
        with paused(daemon.process.pid):
            ahead = [client.submit(IMAGES[:1], [shift(1)]) for _ in range(16)]
            late = client.submit(IMAGES[:1], [shift(1)], timeout=0.3)
            time.sleep(0.4)
        assert isinstance(late.exception(), opwell.DeadlineExceededError)
        assert not any(future.exception() for future in ahead)
