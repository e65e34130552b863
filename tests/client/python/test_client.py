import contextlib
import logging
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwell
from tests.support.daemons import BIN, ROOT, Daemon, wait_until
from tests.support.data import noise, probe, shift, shifted

IMAGES = noise((4, 200, 200, 3))


def test_with_no_daemon_the_error_says_where_it_looked_and_what_to_do(tmp_path, caplog):
    address = f"unix:{tmp_path}/absent.sock"
    with pytest.raises(opwell.UnavailableError) as caught:
        opwell.Client(address).apply(IMAGES, shift(1))
    assert f"no daemon is serving at {address}" in str(caught.value)
    assert f"opwelld --listen {address}" in str(caught.value)
    assert not caplog.records


@pytest.mark.parametrize("address", ["localhost", "unix:", "/tmp/socket", "host:99999"])
def test_a_malformed_address(address):
    with pytest.raises(ValueError, match="is not unix:PATH"):
        opwell.Client(address)


def test_an_array_in_the_region_is_read_in_place():
    # One client's share has room for it and its result, but not for a copy too.
    with Daemon("--shared-memory=22MiB") as daemon, opwell.Client(daemon.address) as client:
        images = client.empty((7, 1024, 1024, 1))
        images[:] = noise(images.shape)
        assert_array_equal(client.apply(images[1:], shift(1)), shifted(images[1:], 1))
        assert client.transport_counts == opwell.TransportCounts(shared=1)


def test_a_view_of_a_result_keeps_it(local):
    corner = local.apply(IMAGES, shift(1))[2, 5:, 5:].T
    local.apply(IMAGES, shift(9))
    assert_array_equal(corner, shifted(IMAGES, 1)[2, 5:, 5:].T)


def test_a_result_outlives_a_restart_and_the_client_carries_on():
    with Daemon() as daemon, opwell.Client(daemon.address) as client:
        before = client.apply(IMAGES, shift(1))
        daemon.kill()
        daemon.start()
        assert_array_equal(client.apply(before, shift(2)), shifted(IMAGES, 3))
        assert client.transport_counts == opwell.TransportCounts(shared=2)
    assert_array_equal(before, shifted(IMAGES, 1))


def test_without_room_it_goes_inline_and_says_so_once(caplog):
    with Daemon("--shared-memory=0") as daemon, opwell.Client(daemon.address) as client:
        for dx in (1, 2):
            assert_array_equal(client.apply(IMAGES, shift(dx)), shifted(IMAGES, dx))
        assert client.transport_counts == opwell.TransportCounts(inline=2, fallbacks=2)
    (record,) = caplog.records
    assert record.levelno == logging.WARNING
    assert "--shared-memory" in record.getMessage()


def test_after_a_timeout_the_region_is_given_up_and_the_job_never_runs():
    ones = np.ones((1, 10_000), np.uint8)
    with Daemon() as daemon, opwell.Client(daemon.address) as client:
        client.apply(ones, probe(ones))
        with pytest.raises(opwell.DeadlineExceededError):
            client.run(ones, [probe(ones, delay_ms=1000)], timeout=0.3)
        wait_until(lambda: client.info().shared_memory_bytes == 0)
        assert client.info().devices[0].items == 1
        assert_array_equal(client.apply(ones, probe(ones, 2)), 3 * ones)


def test_one_threads_timeouts_do_not_cost_the_others_their_shared_memory(local):
    def call_repeatedly(timeout):
        for _ in range(60):
            with contextlib.suppress(opwell.DeadlineExceededError):
                result = local.run(IMAGES, [shift(1)], timeout=timeout)
                assert_array_equal(result.outputs[0].dense(), shifted(IMAGES, 1))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(call_repeatedly, [0.001, 0.002, None, float("inf")]))
    assert local.transport_counts.shared >= 120


@pytest.mark.timeout(15)
def test_a_timeout_covers_the_wait_for_a_region():
    with Daemon() as daemon, opwell.Client(daemon.address, timeout=0.2) as client:
        daemon.process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(opwell.DeadlineExceededError):
                client.apply(IMAGES, shift(1))
        finally:
            daemon.process.send_signal(signal.SIGCONT)


def test_an_idle_client_leaves_shared_memory_for_others():
    with Daemon("--shared-memory=64MiB") as daemon, contextlib.ExitStack() as stack:
        for images in (noise((20, 400, 400, 3)), IMAGES, IMAGES):
            client = stack.enter_context(opwell.Client(daemon.address))
            client.apply(images, shift(1))
            assert client.transport_counts == opwell.TransportCounts(shared=1)


def test_a_call_is_not_refused_because_of_its_own_pieces():
    images = noise((40, 1000, 1000))
    with (
        Daemon("--queue-memory=20MiB") as daemon,
        opwell.Client(daemon.address, shared_memory=False) as client,
    ):
        result = client.apply(images % 100, probe(0 * images[:1], 2, delay_ms=20))
    assert_array_equal(result, images % 100 * 2)


def test_inline_pieces_are_cut_by_their_outputs_too(cpu_daemon):
    dots = noise((100, 1, 1, 1))
    enlarge = opwell.steps.transform([0] * 8, output_shape=(1024, 1000))
    with opwell.Client(cpu_daemon.address, shared_memory=False) as client:
        assert (client.apply(dots, enlarge) == dots).all()
        assert client.transport_counts.inline == 25


def test_shared_pieces_are_cut_by_their_outputs_too(local):
    dots = noise((300, 1, 1, 1))
    enlarge = opwell.steps.transform([0] * 8, output_shape=(1024, 1024))
    output = local.run(dots, [enlarge]).outputs[0]
    assert all((image == dot).all() for image, dot in zip(output, dots, strict=True))
    assert local.transport_counts == opwell.TransportCounts(shared=2)


@pytest.mark.parametrize(
    ("inputs", "step", "error", "message"),
    [
        ([], shift(1), ValueError, "inputs is an empty list"),
        (np.float32(1), shift(1), TypeError, "inputs is a scalar"),
        (np.array([["a"]]), shift(1), TypeError, "dtype is <U1"),
        (IMAGES, opwell.steps.rotate([1, 2]), ValueError, "angles has values for 2 items"),
        (IMAGES, opwell.Step("rotate", {"fill_mode": None}), TypeError, "fill_mode is None"),
        (IMAGES, opwell.Step("rotate", {"fill_value": 2**70}), TypeError, "fill_value is 1180591"),
        (IMAGES, "rotate", TypeError, "a step is a str"),
        (IMAGES, opwell.Step("swirl"), ValueError, 'unknown op "swirl"'),
    ],
)
def test_a_bad_call(local, inputs, step, error, message):
    with pytest.raises(error, match=message) as caught:
        local.run(inputs, [step])
    assert isinstance(caught.value, opwell.Error)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda client: client.run(IMAGES, shift(1)), "steps is a Step; it must be a list"),
        (lambda client: client.run(IMAGES, [shift(1)], timeout="1"), "timeout is '1'"),
        (lambda client: opwell.Client(client.address, timeout=float("nan")), "timeout is nan"),
        (lambda client: client.empty((2, -1)), "a size cannot be negative"),
        (lambda client: client.empty((2, 1.5)), "it must be integers"),
    ],
)
def test_a_bad_option(local, misuse, message):
    with pytest.raises(opwell.InvalidArgumentError, match=message):
        misuse(local)


def test_mixed_sizes_cannot_be_made_dense(local):
    output = local.run([IMAGES[0], IMAGES[1, :9]], [shift(0)]).outputs[0]
    assert_array_equal(output[-1], IMAGES[1, :9])
    with pytest.raises(ValueError, match=r"uint8\[200, 200, 3\] and uint8\[9, 200, 3\]"):
        output.dense()


def test_an_output_can_be_the_next_calls_input(local):
    mixed = local.run([IMAGES[0], IMAGES[1, :9]], [shift(1)]).outputs[0]
    assert_array_equal(local.run(mixed, [shift(2)]).outputs[0][1], shifted(IMAGES[:, :9], 3)[1])
    empty = local.run(IMAGES[:0], [shift(1)]).outputs[0]
    assert local.apply(empty, shift(2)).shape == IMAGES[:0].shape


def test_serve_is_the_default_inside_its_block_alone(monkeypatch):
    monkeypatch.setenv("OPWELL_ADDRESS", "unix:/nonexistent/before.sock")
    with opwell.serve("cpu", executable=BIN / "opwelld") as client:
        result = opwell.image.translate(IMAGES, [1, 0])
        assert client.info().devices[0].items == len(IMAGES)
    assert_array_equal(result, shifted(IMAGES, 1))
    assert opwell.default_client().address == "unix:/nonexistent/before.sock"
    with pytest.raises(opwell.UnavailableError):
        client.ping()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"device": "tpu"}, '--device is "tpu"'), ({"executable": "/nonexistent"}, "cannot start")],
)
def test_serve_says_why_it_could_not_start(monkeypatch, options, message):
    monkeypatch.setenv("OPWELLD", str(BIN / "opwelld"))
    with pytest.raises(opwell.UnavailableError, match=message), opwell.serve(**options):
        pass


def test_a_served_daemon_ends_with_a_process_that_is_killed(tmp_path):
    script = "import opwell\nwith opwell.serve('cpu') as c: print(c.address, flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", script],
        env=os.environ | {"OPWELLD": str(BIN / "opwelld")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as parent:
        socket = parent.stdout.readline().strip().removeprefix("unix:")
        assert os.path.exists(socket)
        parent.kill()
    wait_until(lambda: not os.path.exists(socket))
    shutil.rmtree(os.path.dirname(socket))


def test_the_checked_in_messages_match_the_proto(tmp_path):
    if not shutil.which("protoc") or b" 3.21." not in subprocess.check_output(
        ["protoc", "--version"]
    ):
        pytest.skip("protoc 3.21 is not installed")
    subprocess.run([ROOT / "scripts/generate-python.sh", tmp_path], check=True)
    for name in ("opwell/v1/opwell_pb2.py", "opwell/v1/opwell_pb2.pyi"):
        assert (tmp_path / name).read_text() == (ROOT / "client/python" / name).read_text()
