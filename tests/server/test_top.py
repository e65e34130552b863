"""`opwell top` names what callers wait for."""

import contextlib
import re
import threading

import numpy as np
import pytest

import opwell
from tests.support.daemons import Daemon, cli

PIXELS = np.zeros((1, 256, 256, 3), np.uint8)
STAGED = opwell.Step("probe", {"delay_ms": 100}, {"addend": PIXELS})
COSTLY = opwell.steps.median_filter2d(filter_shape=15)


@contextlib.contextmanager
def callers(address, count, step, pause):
    stop = threading.Event()

    def call():
        with opwell.Client(address) as client:
            while not stop.wait(pause):
                client.apply(PIXELS, step)

    threads = [threading.Thread(target=call) for _ in range(count)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


@pytest.mark.parametrize(
    ("count", "step", "pause", "verdict"),
    [
        (0, None, 0, "idle: no calls"),
        (1, opwell.Step("identity"), 0.1, "the limit is the callers"),
        (2, STAGED, 0, "the limit is decoding on the host"),
        (2, COSTLY, 0, "the limit is the CPU"),
        (8, COSTLY, 0, "the limit is the queue"),
    ],
)
def test_top_names_the_limit(count, step, pause, verdict):
    flags = ["--cpu-threads=1", "--lanes=2", "--batch-size=1"]
    with Daemon(*flags) as daemon, callers(daemon.address, count, step, pause):
        screens = (
            cli("top", "--interval=0.4", "--count=1", address=daemon.address) for _ in range(20)
        )
        screen = next((x.stdout for x in screens if verdict in x.stdout), "")
    assert verdict in screen
    if count:
        shares = re.search(r"(\d+)% in the queue, (\d+)% in host decoding and (\d+)% on", screen)
        assert sum(map(int, shares.groups())) in (99, 100, 101)
