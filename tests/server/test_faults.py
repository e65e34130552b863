"""Daemons, clients and devices that die, hang or run out of memory."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwell
from tests.support.daemons import BIN, ROOT, Daemon, cli, wait_until
from tests.support.data import noise, probe, shift, shifted

IMAGES = noise((4, 150, 150, 3))
ONES = np.ones((1, 100_000), np.uint8)


def health(daemon, *flags):
    return cli("health", *flags, address=daemon.address, check=False).returncode == 0


@pytest.mark.parametrize("shared", [True, False])
def test_callers_see_only_right_answers_across_restarts(shared):
    stop = threading.Event()
    with Daemon() as daemon, opwell.Client(daemon.address, shared_memory=shared) as client:

        def call_until_stopped(dx):
            while not stop.is_set():
                assert_array_equal(client.apply(IMAGES, shift(dx)), shifted(IMAGES, dx))

        client.ping()
        load = [BIN / "opwell", "load", "--check", "--wait=60", "--concurrency=3", "--duration=4"]
        load += ["--transport", "auto" if shared else "inline", "--address", daemon.address]
        with (
            ThreadPoolExecutor() as threads,
            subprocess.Popen(load, stdout=subprocess.DEVNULL) as cpp,
        ):
            wait_until(lambda: client.info().requests > 50)
            callers = [threads.submit(call_until_stopped, dx) for dx in range(3)]
            try:
                for absence in (0, 0.7, 0.1):
                    daemon.kill()
                    time.sleep(absence)
                    daemon.start()
                    wait_until(lambda: opwell.Client(daemon.address).info().requests > 30)
            finally:
                stop.set()
            assert [caller.result() for caller in callers] == [None] * 3
        assert cpp.returncode == 0
        before = client.transport_counts
        client.apply(IMAGES, shift(1))
        assert client.transport_counts.shared == before.shared + shared


def test_the_wait_ends_at_the_deadline_or_on_a_cancel():
    with Daemon() as daemon, opwell.Client(daemon.address) as client:
        client.ping()
        daemon.kill()
        with pytest.raises((opwell.UnavailableError, opwell.DeadlineExceededError)):
            client.run(IMAGES, [shift(1)], timeout=0.3)
        waiting = client.submit(IMAGES, [shift(1)])
        time.sleep(0.2)
        assert waiting.cancel()


def test_a_client_can_wait_for_the_first_start(monkeypatch):
    monkeypatch.setenv("OPWELL_WAIT", "60")
    with Daemon() as daemon, opwell.Client(daemon.address) as client:
        daemon.kill()
        waiting = client.submit(IMAGES, [shift(1)])
        time.sleep(0.3)
        daemon.start()
        assert_array_equal(waiting.result().outputs[0].dense(), shifted(IMAGES, 1))


def test_a_killed_client_leaves_nothing_behind():
    code = """if True:
        import sys, numpy as np, opwell
        from tests.support.data import probe
        ones, client = np.ones((20, 100_000), np.uint8), opwell.Client(sys.argv[1])
        calls = [client.submit(ones, [probe(ones, delay_ms=1000)]) for _ in range(10)]
        calls[-1].result()"""
    with Daemon() as daemon, opwell.Client(daemon.address, shared_memory=False) as watcher:
        with subprocess.Popen([sys.executable, "-c", code, daemon.address], cwd=ROOT) as doomed:
            wait_until(lambda: watcher.info().queue_bytes > 30 << 20)
            doomed.kill()
        # Its 200 items would take far longer than this waits.
        wait_until(lambda: watcher.info().queue_bytes == watcher.info().shared_memory_bytes == 0)
        assert (watcher.info().connections, watcher.info().devices[0].items) == (1, 0)


def test_memory_of_a_call_that_timed_out_is_not_used_again():
    with Daemon() as daemon, opwell.Client(daemon.address) as client:
        with pytest.raises(opwell.DeadlineExceededError):
            client.run(ONES, [probe(ONES, delay_ms=500)], timeout=0.2)
        fresh = [client.empty(ONES.shape) for _ in range(8)]
        for array in fresh:
            array[:] = 9
        wait_until(lambda: client.info().queue_bytes == 0)
        assert (np.array(fresh) == 9).all()


@pytest.mark.parametrize(
    ("fault", "reason"), [("lost", "device is lost"), ("hung", "--stall-timeout")]
)
def test_a_dead_device_fails_its_callers_and_ends_the_daemon(fault, reason):
    with (
        Daemon("--stall-timeout=0.5", env={"OPWELL_TEST_DEVICE": fault}) as daemon,
        opwell.Client(daemon.address, wait=0) as client,
    ):
        reports = daemon.watch_health("liveness")
        assert next(reports) == "SERVING"
        with pytest.raises(opwell.UnavailableError):
            client.apply(IMAGES, shift(1))
        assert next(reports) == "NOT_SERVING"
        assert daemon.wait() == 1
        assert reason in daemon.log
        assert not daemon.socket.exists()


def test_a_kernel_that_really_faults(device):
    if device not in ("cuda", "hip"):
        pytest.skip("only a card survives it")
    with Daemon(device=device) as daemon, opwell.Client(daemon.address, wait=0) as client:
        with pytest.raises(opwell.UnavailableError):
            client.apply(ONES, probe(ONES, faults=True))
        assert daemon.wait() != 0


@pytest.mark.parametrize("step", [probe(ONES, -3), probe(ONES, -2), probe(ONES, faults=True)])
def test_running_out_of_memory_fails_that_request_only(step):
    with Daemon() as daemon, opwell.Client(daemon.address, wait=0) as client:
        with pytest.raises(opwell.ResourceExhaustedError, match="out of memory"):
            client.apply(ONES.repeat(4, 0), step)
        assert_array_equal(client.apply(ONES, probe(ONES)), 2 * ONES)
        assert (client.info().queue_bytes, client.info().devices[0].used_memory_bytes) == (0, 0)


def test_sigterm_goes_unready_and_serves_for_the_delay():
    with Daemon("--drain-delay=600") as daemon, opwell.Client(daemon.address, wait=0) as client:
        daemon.process.terminate()
        wait_until(lambda: not health(daemon))
        assert health(daemon, "--live")
        assert_array_equal(client.apply(IMAGES, shift(1)), shifted(IMAGES, 1))
        daemon.process.terminate()
        assert daemon.wait() == 0


def test_work_that_outlasts_the_drain_does_not_hold_up_the_exit():
    with Daemon("--drain-timeout=0.2") as daemon, opwell.Client(daemon.address, wait=0) as client:
        call = client.submit(ONES, [probe(ONES, delay_ms=60000)])
        wait_until(lambda: client.info().queue_bytes > 0)
        daemon.process.terminate()
        assert daemon.process.wait(30) == 0
        assert isinstance(call.exception(), opwell.UnavailableError)
