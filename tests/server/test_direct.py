"""Direct connections, as opwell.proto describes them."""

import contextlib
import signal
import socket

import numpy as np
import pytest

import opwell
from opwell._errors import Code
from opwell.v1 import opwell_pb2 as pb
from tests.support.daemons import Daemon, wait_until
from tests.support.data import noise


def tensor(array):
    dtype = pb.DType.Value(f"D_TYPE_{array.dtype.name.upper()}")
    return pb.Tensor(dtype=dtype, shape=array.shape, data=array.tobytes())


def request(image, op, timeout=0, args=(), **attrs):
    step = pb.Step(op=op)
    for name, value in attrs.items():
        if isinstance(value, list):
            step.attrs[name].ints_value.values.extend(value)
        else:
            step.attrs[name].int_value = value
    for name in args:
        step.args[name].tensors.append(tensor(image))
    run = pb.RunRequest(inputs=[tensor(image)], steps=[step])
    return pb.DirectRequest(run=run, timeout_seconds=timeout).SerializeToString()


IMAGE = noise((1, 4, 5, 3))
FLIP = request(IMAGE, "flip")


def slow(milliseconds, timeout=0):
    return request(IMAGE, "probe", timeout, ["addend"], delay_ms=milliseconds)


@pytest.fixture(scope="module")
def daemon():
    with Daemon() as started:
        yield started


@contextlib.contextmanager
def connected(daemon):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.settimeout(20)
        connection.connect(f"{daemon.socket}.shm")
        connection.send(pb.RegionRequest(direct=True, client="test").SerializeToString())
        assert pb.RegionResponse.FromString(connection.recv(1024)).direct
        yield connection


def reply(connection):
    """None if the daemon has closed the connection."""
    with contextlib.suppress(ConnectionResetError):
        if packet := connection.recv(1 << 20):
            return pb.DirectResponse.FromString(packet)
    return None


def assert_serves(connection):
    connection.send(FLIP)
    assert reply(connection).run.outputs[0].tensors[0] == tensor(IMAGE[:, :, ::-1])


def queue_bytes(daemon):
    with opwell.Client(daemon.address) as client:
        return client.info().queue_bytes


@pytest.mark.parametrize(
    ("packet", "code", "text"),
    [
        (b"\xff\xff", Code.INVALID_ARGUMENT, "not a DirectRequest"),
        (request(IMAGE, "swirl"), Code.INVALID_ARGUMENT, "swirl"),
        (request(noise((1, 100, 100, 3)), "flip"), Code.OUT_OF_RANGE, "the request is over"),
        (request(IMAGE, "resize", size=[900, 900]), Code.OUT_OF_RANGE, "use output_space"),
        (slow(200, timeout=0.01), Code.DEADLINE_EXCEEDED, ""),
    ],
    ids=["garbage", "unknown op", "long request", "long reply", "timeout"],
)
def test_a_bad_call_gets_an_error_and_the_connection_goes_on(daemon, packet, code, text):
    with connected(daemon) as connection:
        connection.send(packet)
        response = reply(connection)
        assert (response.code, response.HasField("run")) == (code, False)
        assert text in response.message
        assert_serves(connection)


def test_hanging_up_stops_the_work(daemon):
    def step(op, name, side):
        sizes = pb.AttrValue(ints_value=pb.IntList(values=[side, side]))
        return pb.Step(op=op, attrs={name: sizes})

    medians = [step("median_filter2d", "filter_shape", 63)] * 100
    chain = [step("resize", "size", 700), *medians, step("resize", "size", 1)]
    hours = pb.RunRequest(inputs=[tensor(IMAGE.astype(np.float32))], steps=chain)
    with connected(daemon) as connection:
        connection.send(pb.DirectRequest(run=hours).SerializeToString())
        wait_until(lambda: queue_bytes(daemon))
    wait_until(lambda: queue_bytes(daemon) == 0)


def test_a_second_call_before_the_reply_ends_the_connection(daemon):
    with connected(daemon) as connection:
        connection.send(slow(1000))
        wait_until(lambda: queue_bytes(daemon))
        connection.send(FLIP)
        assert reply(connection) is None
    wait_until(lambda: queue_bytes(daemon) == 0)


def test_a_caller_that_never_reads_is_dropped_and_others_are_served(daemon):
    def flood(connection):
        for _ in range(100_000):
            connection.send(request(np.zeros((1, 64, 64, 3), np.uint8), "flip"))

    with connected(daemon) as silent, connected(daemon) as other:
        with pytest.raises(ConnectionError):
            flood(silent)
        assert_serves(other)


def test_sigterm_lets_a_call_finish_and_takes_no_new_one():
    with Daemon() as daemon, connected(daemon) as busy, connected(daemon) as idle:
        busy.send(slow(1500))
        wait_until(lambda: queue_bytes(daemon))
        daemon.process.send_signal(signal.SIGTERM)
        wait_until(lambda: idle.send(FLIP) and reply(idle) is None)
        assert reply(busy).HasField("run")
        assert daemon.wait() == 0
