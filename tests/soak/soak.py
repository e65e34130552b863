"""Mixed, checked calls from several processes, while it kills those and its own daemon at random.

It also stops and continues those processes, abandons long calls, and sends damaged files.

    python -m tests.soak.soak --requests 1000000
    python -m tests.soak.soak --device cuda --seconds 180

Exits with 1 on a wrong answer, a failed call, a hang, or memory that grows.
"""

import argparse
import contextlib
import multiprocessing
import os
import random
import signal
import statistics
import sys
import time
import warnings

import numpy as np
from scipy import ndimage

import opwell
from opwell import steps
from tests.support.daemons import Daemon
from tests.support.data import noise, shifted
from tests.support.pictures import PHOTO, encoded
from tests.support.processes import resident_bytes

LONGEST_SILENCE = 60
MOST_GROWTH = 48 << 20


def make_call(seed):
    """Inputs, a chain, and the result by NumPy, SciPy or Pillow. None stands for a refusal."""
    choice = random.Random(seed)
    side = choice.choice([6, 8, 12, 17, 24, 32, 32, 48, 160])
    images = noise((choice.randint(1, 3), side, side, 3), seed=seed)
    masks, rows, dx = images[:1, ..., 0] > 150, np.float32(images[:, :, 0]), choice.randrange(5)
    calls = [
        lambda: (images, [steps.translate([dx, 0])], shifted(images, dx)),
        lambda: (
            images,
            [steps.rotate(np.pi / 2), steps.flip()],
            np.rot90(images, 1, (1, 2))[:, :, ::-1],
        ),
        lambda: (
            images,
            [steps.median_filter2d()],
            ndimage.median_filter(images, (1, 3, 3, 1), mode="mirror"),
        ),
        lambda: (
            images,
            [steps.crop([1, 2, 3, 4]), steps.normalize(8, 2)],
            images[:, 1:4, 2:6] / 2 - 4,
        ),
        lambda: (masks, [steps.connected_components()], ndimage.label(masks[0])[0][None]),
        lambda: (rows, [steps.rfft()], np.fft.rfft(rows)),
        lambda: ([encoded(format="PNG")], [steps.decode_image()], np.array(PHOTO)[None]),
        lambda: (images, [steps.crop([0, 0, 999, 1])], None),
    ]
    return calls[seed % len(calls)]()


def abandon_long_call(client, choice):
    """It would take many minutes on the CPU, so the other calls hang unless the daemon drops it."""
    images = noise((1, 512, 512, 3), "float32")
    step = opwell.Step(
        "median_filter2d_gradient", {"filter_shape": [255, 255]}, {"gradient": images}
    )
    # The time may run out while the daemon is being restarted.
    with contextlib.suppress(opwell.DeadlineExceededError, opwell.UnavailableError):
        client.run(images, [step], timeout=choice.uniform(0.02, 0.2))


def send_damaged_file(client, choice):
    """It may fail or be read, and must not affect the good file beside it."""
    damaged = bytearray(
        encoded(format=choice.choice(["JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP"]))
    )
    for _ in range(choice.randint(1, 4)):
        damaged[choice.randrange(len(damaged))] ^= 1 << choice.randrange(8)
    if choice.random() < 0.3:
        del damaged[choice.randrange(1, len(damaged)) :]
    files = [bytes(damaged), encoded(format="PNG")]
    result = client.run(files, [steps.decode_image(max_pixels=1 << 20)], partial_results=True)
    assert set(result.errors) <= {0}, result.errors
    assert np.array_equal(result.outputs[0][1], np.array(PHOTO))


def work(address, seed, counts, slot):
    choice, calls = random.Random(seed), [make_call(100 * seed + i) for i in range(64)]
    warnings.simplefilter("ignore", opwell.DamagedFileWarning)
    client = opwell.Client(address, shared_memory=slot % 3 != 2, wait=2 * LONGEST_SILENCE)
    while True:
        luck = choice.random()
        if luck < 0.001:
            abandon_long_call(client, choice)
        elif luck < 0.03:
            send_damaged_file(client, choice)
        inputs, chain, expected = choice.choice(calls)
        try:
            # Now and then a call is given up on at some stage, which must spoil no later one.
            timeout = choice.uniform(1e-4, 2e-3) if choice.random() < 0.002 else None
            result = client.run(inputs, chain, timeout=timeout).outputs[0].dense()
            assert result.shape == expected.shape, chain
            assert np.abs(result - expected).max() < 0.01, chain
        except opwell.InvalidArgumentError:
            assert expected is None, chain
        except opwell.Error:
            assert timeout is not None, chain
        counts[slot] += 1


class Soak:
    def __init__(self, daemon, options):
        self.daemon, self.options, self.choice = daemon, options, random.Random(options.seed)
        self.context = multiprocessing.get_context("spawn")
        self.counts = self.context.Array("q", options.workers, lock=False)
        self.workers = [self.start_worker(slot) for slot in range(options.workers)]
        self.kills = {"clients": 0, "daemons": 0}
        self.stops = 0
        # The stopped worker, if there is one, and the time at which it may continue.
        self.stopped = None
        self.sizes = []

    def start_worker(self, slot):
        arguments = (self.daemon.address, self.choice.randrange(10**6), self.counts, slot)
        worker = self.context.Process(target=work, args=arguments, daemon=True)
        worker.start()
        return worker

    def run(self):
        start = time.monotonic()
        seen = [(0, start)] * len(self.workers)
        while (share := self.share_done(start)) < 1:
            time.sleep(0.5)
            assert self.daemon.process.poll() is None, f"the daemon ended:\n{self.daemon.log}"
            for slot, worker in enumerate(self.workers):
                assert worker.is_alive(), "a client failed"
                if self.counts[slot] != seen[slot][0]:
                    seen[slot] = (self.counts[slot], time.monotonic())
                assert time.monotonic() - seen[slot][1] < LONGEST_SILENCE, "a client hangs"
            # The last daemon lives long enough to show a leak.
            self.stop_or_continue()
            self.make_trouble(may_restart=share < 0.4)
            if share > 0.6:
                shared = opwell.Client(self.daemon.address).info().shared_memory_bytes
                self.sizes.append(resident_bytes(self.daemon.process.pid) - shared)
        half = len(self.sizes) // 2
        early, late = (statistics.median(x or [0]) for x in (self.sizes[:half], self.sizes[half:]))
        print(
            f"{sum(self.counts):,} requests in {time.monotonic() - start:.0f} s; "
            f"killed {self.kills}; stopped {self.stops} clients; "
            f"the daemon's memory went from {early / 2**20:.1f} to {late / 2**20:.1f} MiB"
        )
        assert not early or late - early < MOST_GROWTH, "memory grows"

    def share_done(self, start):
        if self.options.seconds:
            return (time.monotonic() - start) / self.options.seconds
        return sum(self.counts) / self.options.requests

    def stop_or_continue(self):
        if self.stopped is None:
            if self.choice.random() * self.options.calm < 1:
                worker = self.choice.choice(self.workers)
                os.kill(worker.pid, signal.SIGSTOP)
                self.stopped = (worker, time.monotonic() + self.choice.uniform(0.5, 5))
                self.stops += 1
        elif time.monotonic() > self.stopped[1]:
            (worker, _), self.stopped = self.stopped, None
            if worker.is_alive():
                os.kill(worker.pid, signal.SIGCONT)

    def make_trouble(self, may_restart):
        luck = self.choice.random() * self.options.calm
        if luck < 0.5:
            slot = self.choice.randrange(len(self.workers))
            self.workers[slot].kill()
            self.workers[slot].join()
            self.workers[slot] = self.start_worker(slot)
            self.kills["clients"] += 1
        elif luck < 1.5 and may_restart:
            self.daemon.kill()
            time.sleep(self.choice.random())
            self.daemon.start()
            self.kills["daemons"] += 1


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--requests", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=float, help="in place of --requests")
    parser.add_argument("--workers", type=int, default=3)
    parser.add_argument(
        "--calm", type=float, default=15, help="mean seconds between clients' deaths"
    )
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with Daemon(device=options.device, program="opwelld") as daemon:
        soak = Soak(daemon, options)
        try:
            soak.run()
        finally:
            for worker in soak.workers:
                worker.kill()
    return 0


if __name__ == "__main__":
    sys.exit(main())
