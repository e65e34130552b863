"""`Pipeline.stream` and `Pipeline.submit`: order, seeds, files, faults and memory."""

import gc
import itertools
import os
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import opwell
from opwell._device import DeviceArray
from opwell._transport import files as file_reading
from opwell._transport import piece, readers
from opwell.v1 import opwell_pb2 as pb
from tests.support import mock_driver
from tests.support.daemons import Daemon, wait_until
from tests.support.data import noise
from tests.support.processes import (
    descriptor_count,
    in_fresh_process,
    is_shared,
    paused,
    resident_bytes,
)

DECODE = opwell.Pipeline().decode_image(3)
TRAIN = DECODE.random_crop(16).random_flip()
PICTURES = noise((40, 24, 32, 3))


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    for index, picture in enumerate(PICTURES):
        Image.fromarray(picture).save(folder / f"é {index}.png")
    return [str(folder / f"é {index}.png") for index in range(len(PICTURES))]


def in_fives(items):
    return [items[at : at + 5] for at in range(0, len(items), 5)]


@pytest.fixture
def read_here(monkeypatch):
    """The paths that this process, and not a reader, has opened."""
    opened, real = [], file_reading.open_for_reading
    monkeypatch.setattr(file_reading, "open_for_reading", lambda x: opened.append(x) or real(x))
    return opened


def reader_ids():
    first = readers._starter.running().first.pid
    group = [x for x in map(int, filter(str.isdigit, os.listdir("/proc"))) if _group_of(x) == first]
    return sorted(group)


def _group_of(pid):
    try:
        return os.getpgid(pid)
    except OSError:
        return None


@pytest.mark.parametrize("prefetch", [0, 1, 20])
def test_batches_come_in_order_and_stay_valid(client, paths, prefetch):
    batches = list(DECODE.stream(in_fives(paths), prefetch=prefetch, client=client))
    assert_array_equal(np.concatenate(batches), PICTURES)


def test_the_readers_read_the_files_and_are_started_once(local, paths, read_here):
    list(DECODE.stream([paths], client=local))
    started = wait_until(lambda: len(ids := reader_ids()) == readers._PROCESSES and ids)
    (batch,) = DECODE.stream([[Path(x) for x in paths * 8]], client=local)
    assert_array_equal(batch, np.tile(PICTURES, (8, 1, 1, 1)))
    assert read_here == []
    assert reader_ids() == started


def test_what_the_readers_cannot_take_is_read_here(local, paths, tmp_path, monkeypatch, read_here):
    list(DECODE.stream([paths], client=local))
    monkeypatch.chdir(tmp_path)
    contents = [Path(path).read_bytes() for path in paths]
    Path("relative.png").write_bytes(contents[1])
    Path("large.png").write_bytes(contents[2].ljust(9 << 20))
    with open(paths[3], "rb") as file:
        own = f"/proc/self/fd/{file.fileno()}"
        odd = [paths[0], "relative.png", "large.png", own, paths[4]]
        first, second = DECODE.stream([odd, [paths[0], contents[1]]], client=local)
    assert_array_equal(first, PICTURES[:5])
    assert_array_equal(second, PICTURES[:2])
    assert set(read_here) == {"large.png", own, paths[0]}


def test_a_stream_outlives_its_readers(local, paths):
    stream = DECODE.stream(in_fives(paths), prefetch=1, client=local)
    first = next(stream)
    os.killpg(readers._starter.running().first.pid, signal.SIGKILL)
    assert_array_equal(np.concatenate([first, *stream]), PICTURES)


def test_a_seed_repeats_a_stream_whose_batches_differ(local, paths):
    def run(seed, prefetch):
        return np.stack(list(TRAIN.stream([paths] * 3, seed=seed, prefetch=prefetch, client=local)))

    first = run(7, 0)
    assert_array_equal(run(7, 4), first)
    assert len({batch.tobytes() for batch in [*first, *run(8, 4), *run(None, 4)]}) == 9


def test_the_source_is_read_only_so_far_ahead_and_may_refill_one_list(local, paths):
    taken, threads = [], set()

    def source():
        batch = []
        for path in itertools.cycle(paths):
            batch[:] = [path]
            taken.append(path)
            threads.add(threading.current_thread())
            yield batch

    with DECODE.stream(source(), prefetch=3, client=local) as stream:
        assert len(taken) == 3
        assert_array_equal(np.concatenate([next(stream) for _ in range(5)]), PICTURES[:5])
        assert len(taken) == 8
    assert list(stream) == []
    assert threads == {threading.current_thread()}


def test_samples_keep_their_targets(local, paths):
    masks = PICTURES[..., 0]
    rows = [{"image": x, "mask": masks[i], "label": i} for i, x in enumerate(paths)]
    for index, batch in enumerate(TRAIN.stream(in_fives(rows), client=local)):
        assert_array_equal(batch["mask"], batch["image"][..., 0])
        assert batch["label"].tolist() == list(range(5 * index, 5 * index + 5))


def test_errors_come_in_their_turn_and_name_the_file(local, paths, tmp_path):
    (tmp_path / "text.png").write_text("no picture")

    def source():
        yield from ([paths[0]], [paths[1], tmp_path / "text.png"], [tmp_path / "gone"], [tmp_path])
        yield [paths[2]]
        raise KeyError("the source's own")

    stream = DECODE.stream(source(), prefetch=9, client=local)
    assert_array_equal(next(stream), PICTURES[:1])
    for text in ("item 1.*text.png", "gone: No such file", "Is a directory"):
        with pytest.raises(opwell.InvalidArgumentError, match=text):
            next(stream)
    assert_array_equal(next(stream), PICTURES[2:3])
    with pytest.raises(KeyError, match="own"):
        next(stream)
    assert list(stream) == []


def test_bad_files_can_be_skipped_and_are_logged(local, paths, caplog):
    rows = [(paths[0], 0), ("/no/such.png", 1), (paths[2], 2)]
    stream = DECODE.stream([rows, rows[1:2]], skip_errors=True, client=local)
    images, labels = next(stream)
    assert_array_equal(images, PICTURES[[0, 2]])
    assert labels.tolist() == [0, 2]
    assert "/no/such.png" in caplog.text
    with pytest.raises(opwell.InvalidArgumentError, match="every image"):
        next(stream)


@pytest.mark.parametrize(
    ("batches", "options", "text"),
    [
        ("a.png", {}, "iterable of batches"),
        (["a.png"], {}, "put the one file in a list"),
        ([], {"prefetch": -1}, "prefetch"),
        ([], {"prefetch": 1.5}, "prefetch"),
        ([], {"device": "tpu"}, "tpu"),
    ],
)
def test_bad_arguments(local, batches, options, text):
    with pytest.raises(opwell.InvalidArgumentError, match=text):
        list(DECODE.stream(batches, client=local, **options))


def test_submit_gives_what_a_call_gives_and_can_be_cancelled(paths):
    with Daemon() as daemon, opwell.Client(daemon.address) as client:
        future = TRAIN.submit(paths, seed=3, client=client)
        assert_array_equal(future.result(), TRAIN(paths, seed=3, client=client))
        with paused(daemon.process.pid):
            assert TRAIN.submit(paths, client=client).cancel()
        with pytest.raises(opwell.InvalidArgumentError, match=r"gone\.png"):
            TRAIN.submit(["gone.png"], client=client).result()


def test_waits_name_a_slow_source_and_a_slow_daemon(paths):
    with Daemon() as daemon, opwell.Client(daemon.address) as client:
        list(DECODE.stream([paths], client=client))
        stream = DECODE.stream((time.sleep(0.5) or paths for _ in range(2)), client=client)
        assert len(list(stream)) == stream.waits.batches == 2
        assert stream.waits.causes["dataset"] >= 1
        assert "for the dataset" in str(stream.waits)

        stream = DECODE.stream([paths], prefetch=0, client=client)
        os.kill(daemon.process.pid, signal.SIGSTOP)
        threading.Timer(1, os.kill, [daemon.process.pid, signal.SIGCONT]).start()
        next(stream)
        assert max(stream.waits.causes, key=stream.waits.causes.get) == "queue"
        assert 0 < stream.waits.fraction <= 1


@pytest.fixture
def target(device, monkeypatch):
    """A stream's `device` for a daemon on this device."""
    if device == "cpu":
        return None
    mock_driver.driver_for(device, monkeypatch)
    return "cuda"


def test_a_stream_goes_on_with_the_same_batches_after_the_daemon_is_killed(device, target, paths):
    with Daemon(device=device) as daemon, opwell.Client(daemon.address) as client:
        options = {"seed": 1, "client": client, "device": target}
        expected = [np.array(batch) for batch in TRAIN.stream(in_fives(paths) * 3, **options)]
        stream = TRAIN.stream(in_fives(paths) * 3, **options)
        got = [next(stream) for _ in range(5)]
        daemon.kill()
        restart = threading.Timer(0.3, daemon.start)
        restart.start()
        got += stream
        restart.join()
        assert_array_equal(np.stack([np.asarray(batch) for batch in got]), expected)
        # Only a call that was packed just before the daemon came back may have gone inline.
        assert client.transport_counts.fallbacks <= 5


def test_memory_comes_back_after_a_break(device, target, paths):
    with Daemon("--metrics=127.0.0.1:0", device=device) as daemon:
        client = opwell.Client(daemon.address)
        for batch in DECODE.stream(itertools.repeat(paths), client=client, device=target):
            assert len(batch) == len(paths)
            break
        assert client.info().shared_memory_bytes > 0
        del batch
        # Idle regions would go after 10 seconds anyway.
        wait_until(lambda: client.info().shared_memory_bytes == 0, 8)
        wait_until(lambda: not any(pool.capacity() for pool in client._connected().pools.all), 2)
        maps = [Path(f"/proc/{pid}/maps") for pid in reader_ids()]
        wait_until(lambda: not any("opwell-region" in each.read_text() for each in maps))


def test_a_stream_works_with_little_shared_memory(paths):
    with Daemon("--shared-memory=4MiB") as daemon, opwell.Client(daemon.address) as client:
        for batch in DECODE.stream([paths] * 6, client=client):
            assert_array_equal(batch, PICTURES)


@in_fresh_process(seconds=60)
def test_a_program_exits_with_a_stream_open_and_a_forked_child_can_stream():
    rocket = ["examples/images/rocket.jpg"]
    with Daemon() as daemon:
        client = opwell.Client(daemon.address)
        stream = DECODE.stream(itertools.repeat(rocket), client=client)
        expected = next(stream)
        if (child := os.fork()) == 0:
            (batch,) = DECODE.stream([rocket], client=client)
            os._exit(int(not np.array_equal(batch, expected)))
        assert os.waitpid(child, 0)[1] == 0
        assert_array_equal(next(stream), expected)
    # The daemon has gone, so these calls would wait for two minutes.
    globals()["left_open"] = DECODE.stream(itertools.repeat(rocket), client=client)


class TestOnTheCard:
    @pytest.fixture(autouse=True)
    def _driver(self, device, monkeypatch):
        self.mock = mock_driver.driver_for(device, monkeypatch)

    def test_results_stay_there_and_equal_the_hosts(self, daemon, paths, caplog):
        rows = [{"image": x, "mask": PICTURES[i, ..., 0], "label": i} for i, x in enumerate(paths)]
        pairs = [(path, i % 3) for i, path in enumerate(paths)]
        with opwell.Client(daemon.address) as client:
            for pipeline, samples in [
                (TRAIN, rows),
                (TRAIN.normalize(0, 255).mixup(num_classes=3), pairs),
                (DECODE.views([opwell.Pipeline().random_crop(n) for n in (8, 12)]), paths),
            ]:
                host, card = (
                    flat(list(pipeline.stream(in_fives(samples), seed=0, client=client, device=x)))
                    for x in (None, "cuda")
                )
                for ours, expected in zip(card, host, strict=True):
                    assert isinstance(ours, DeviceArray)
                    assert_array_equal(ours.numpy(), expected, strict=True)
            assert client._connected().pools.on_cards[0].capacity() > 0
        assert caplog.text == ""

    def test_images_do_not_pass_through_the_host_even_to_be_mixed(self, daemon, paths):
        if self.mock is None:
            pytest.skip("only the mock driver counts copies")
        mixing = TRAIN.normalize(0, 255).mixup(num_classes=2)
        with opwell.Client(daemon.address) as client:
            mixing.submit([(path, 1) for path in paths], client=client, device="cuda").result()
        # The one upload is the labels'.
        assert (self.mock.calls["download"], self.mock.calls["upload"]) == (0, 1)

    def test_skipping_joins_the_rest(self, daemon, paths):
        with opwell.Client(daemon.address) as client:
            files = [paths[0], b"bad", *paths[1:3]]
            (batch,) = DECODE.stream([files], skip_errors=True, client=client, device="cuda")
        assert_array_equal(batch.numpy(), PICTURES[:3])

    @pytest.mark.parametrize("where", ["tcp", "cpu"])
    def test_the_fallback_is_right_and_says_why_once(
        self, daemon, cpu_daemon, paths, caplog, where
    ):
        with opwell.Client(daemon.addresses[1] if where == "tcp" else cpu_daemon.address) as client:
            batches = list(DECODE.stream(in_fives(paths), client=client, device="cuda"))
        assert_array_equal(np.concatenate([batch.numpy() for batch in batches]), PICTURES)
        (record,) = caplog.records
        assert "through host memory, which is slower" in record.message
        assert ("Unix socket" in record.message) == (where == "tcp")


def flat(tree):
    if isinstance(tree, dict | list | tuple):
        return [
            x for part in (tree.values() if isinstance(tree, dict) else tree) for x in flat(part)
        ]
    return [tree]


def test_files_places_survive_the_wire_at_any_size():
    sizes = [0, *(2**bits + less for bits in range(1, 50) for less in (-1, 0))]
    runs = [(sizes, 2**64 - 2, 5), ([7], 1, 2**55)]
    inputs = pb.RunRequest.FromString(piece._file_inputs(runs)).inputs
    places = [(x.slice.region, x.slice.offset, x.slice.size) for x in inputs]
    assert places[:-1] == [(2**64 - 2, 5 + sum(sizes[:i]), x) for i, x in enumerate(sizes)]
    assert places[-1] == (1, 2**55, 7)
    assert [(x.dtype, *x.shape) for x in inputs] == [(pb.D_TYPE_UINT8, 1, x) for x in [*sizes, 7]]


@pytest.mark.slow
def test_memory_is_flat_over_a_million_images(device, target, tmp_path):
    if device == "emulated":
        pytest.skip("the emulator would take hours")
    paths = [str(tmp_path / f"{i}.jpg") for i in range(250)]
    for path, picture in zip(paths, itertools.cycle(PICTURES), strict=False):
        Image.fromarray(picture).save(path)
    with Daemon(device=device) as daemon, opwell.Client(daemon.address) as client:

        def usage():
            gc.collect()
            processes = ["self", daemon.process.pid, *reader_ids()]
            regions = sum(pool.capacity() for pool in client._connected().pools.all)
            return np.array([sum(map(resident_bytes, processes)), regions, descriptor_count()])

        stream = TRAIN.stream(itertools.repeat(paths, 4400), client=client, device=target)
        for index, batch in enumerate(stream):
            assert len(batch) == len(paths)
            if index == 399:
                warm = usage()
        assert (usage() - warm <= [48 << 20, 16 << 20, 12]).all()


def test_float32_training_batches_fit_the_default_shared_memory_and_are_not_copied():
    images, pipeline = np.zeros((256, 2, 2, 3), np.uint8), opwell.Pipeline().resize(224)
    with Daemon() as daemon, opwell.Client(daemon.address) as client:
        batches = pipeline.stream([{"image": images}] * 16, client=client)
        are_shared = [is_shared(batch["image"]) for batch in batches]
        assert all(are_shared[8:])
        assert client.info().shared_memory_bytes < 8 * 256 * 224 * 224 * 3 * 4
