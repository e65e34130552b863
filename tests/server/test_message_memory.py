"""The memory of requests that are arriving and of replies that are not yet sent."""

import contextlib
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwell
from opwell.v1 import opwell_pb2 as pb
from tests.server.protocols import INFER, RUN, infer_input, infer_request, run_request
from tests.server.relay import Relay, open_channel
from tests.support.daemons import ROOT, Daemon, start_error, wait_until
from tests.support.data import noise, shift, shifted

MIB = 1 << 20
IMAGES = noise((2, 100, 100, 3))
# What docs/daemon.md allows for the program itself, and for what malloc keeps.
OVERHEAD = 512 * MIB
LIMITS = {"shared-memory": 0, "queue-memory": 64, "device-memory": 32}


@contextlib.contextmanager
def bounded_daemon(*flags, listen=("unix:{socket}",), **mebibytes):
    """Checks at the end that the daemon's peak memory grew by no more than the limits' sum."""
    limits = LIMITS | {"max-message": 16, "message-memory": 96}
    limits |= {name.replace("_", "-"): size for name, size in mebibytes.items()}
    flags += tuple(f"--{name}={size}MiB" for name, size in limits.items())
    with Daemon(*flags, listen=listen, program="opwelld") as daemon:
        process = Path(f"/proc/{daemon.process.pid}")

        def peak():
            return int(re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1]) << 10

        at_rest = peak()
        yield daemon
        # A sanitizer keeps freed memory, and adds its own for each byte.
        if not re.search(r"lib[at]san|clang_rt", (process / "maps").read_text()):
            assert peak() - at_rest < sum(limits.values()) * MIB


def check_served(daemon):
    with opwell.Client(daemon.address, shared_memory=False, wait=0) as client:
        assert_array_equal(client.apply(IMAGES, shift(1)), shifted(IMAGES, 1))


def large_request(method, mebibytes):
    """The mirror image of zeros."""
    shape, data = [mebibytes, 1024, 1024, 1], bytes(mebibytes * MIB)
    if method == RUN:
        return run_request("flip", shape, data)
    return infer_request("flip", infer_input("UINT8", shape), raw=data)


def request_for_large_reply(method):
    """One pixel, which becomes 12 MiB."""
    if method == RUN:
        return run_request("resize", [1, 1, 1, 3], b"abc", size=[1024, 1024])
    return infer_request("resize", infer_input("UINT8", [1, 1, 1, 3]), raw=b"abc", size="1024,1024")


@pytest.mark.parametrize(
    ("method", "listen"), [(RUN, "unix:{socket}"), (RUN, "127.0.0.1:0"), (INFER, "unix:{socket}")]
)
def test_callers_that_read_no_replies_are_bounded_and_cost_others_nothing(method, listen):
    request = request_for_large_reply(method)
    with bounded_daemon(listen=[listen]) as daemon, contextlib.ExitStack() as stack:
        watcher = stack.enter_context(opwell.Client(daemon.address, shared_memory=False, wait=30))
        calls = []
        for _ in range(3):
            stopped = stack.enter_context(Relay(daemon.address, reads=1 << 16))
            for _ in range(8):
                calls.append(stopped.channel.unary_unary(method).future(request))
                wait_until(lambda: watcher.info().requests == len(calls))
        check_served(daemon)
        # A large reply has room only once a stopped caller is disconnected.
        assert watcher.apply(IMAGES[:1], opwell.steps.resize([1024, 1024])).nbytes == 12 * MIB
        assert "does not read its replies" in daemon.log


def test_a_stopped_caller_leaves_room_and_its_replies_expire():
    request = request_for_large_reply(RUN)
    with (
        bounded_daemon("--transfer-timeout=1") as daemon,
        Relay(daemon.address, reads=1 << 16) as stopped,
        open_channel(daemon.address) as other,
    ):
        calls = [stopped.channel.unary_unary(RUN).future(request) for _ in range(16)]
        assert stopped.stalled.wait(30)
        reply = pb.RunResponse.FromString(other.unary_unary(RUN)(request))
        assert reply.outputs[0].tensors[0].data == np.float32(list(b"abc")).tobytes() * 1024**2
        wait_until(lambda: "does not read its replies" in daemon.log)
        stopped.resume()
        assert grpc.StatusCode.UNAVAILABLE in {call.code() for call in calls}


def test_a_caller_that_pauses_gets_its_reply_while_memory_is_plentiful():
    with bounded_daemon() as daemon, Relay(daemon.address, reads=1 << 16) as paused:
        call = paused.channel.unary_unary(RUN).future(request_for_large_reply(RUN))
        assert paused.stalled.wait(30)
        time.sleep(2.6)
        paused.resume()
        assert len(call.result()) > 12 * MIB


@pytest.mark.parametrize("method", [RUN, INFER, "/opwell.v1.Opwell/Ping"])
def test_senders_that_stall_are_bounded_and_block_nobody(method):
    request = large_request(method, 15)
    with bounded_daemon() as daemon, contextlib.ExitStack() as stack:
        calls = []
        for _ in range(24):
            silent = stack.enter_context(Relay(daemon.address, sends=14 * MIB))
            calls.append(silent.channel.unary_unary(method).future(request))
            wait_until(lambda silent=silent: silent.stalled.is_set() or calls[-1].done())
        check_served(daemon)
        refused = [call for call in calls if call.done()]
        assert len(refused) > 16
        for call in refused:
            assert call.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
            assert "--message-memory" in call.details()


def test_a_sender_that_stalls_is_given_up_on():
    with Daemon("--transfer-timeout=0.3") as daemon, Relay(daemon.address, sends=MIB) as silent:
        call = silent.channel.unary_unary(RUN).future(large_request(RUN, 2))
        assert "--transfer-timeout" in call.exception(30).details()


@pytest.mark.parametrize("mebibytes", [4, 40])
def test_many_messages_at_once_are_bounded_and_all_get_through(mebibytes):
    """Opwell's clients send 4 MiB in a message."""
    request, image = large_request(RUN, mebibytes), noise((1, 1024, 1024, 1))
    image = np.tile(image, (1, mebibytes, 1, 1))

    def flip_with_retries(_):
        with opwell.Client(daemon.address, shared_memory=False, wait=120) as client:
            return np.array_equal(client.apply(image, opwell.steps.flip()), image[:, :, ::-1])

    limits = {"max_message": 48, "message_memory": 144, "queue_memory": 192, "device_memory": 96}
    with bounded_daemon(**limits) as daemon, contextlib.ExitStack() as stack:
        runs = [stack.enter_context(open_channel(daemon.address)).unary_unary(RUN) for _ in "1234"]
        calls = [runs[i % 4].future(request) for i in range(600 // mebibytes)]
        codes = {call.code() for call in calls}
        assert codes <= {grpc.StatusCode.OK, grpc.StatusCode.RESOURCE_EXHAUSTED}
        assert all(stack.enter_context(ThreadPoolExecutor(4)).map(flip_with_retries, range(4)))


@pytest.mark.parametrize("method", [RUN, INFER])
def test_the_largest_message_works_with_the_least_memory(method):
    pixels = noise((1, 1024, 1024, 1)) + np.arange(63, dtype=np.uint8).reshape(-1, 1, 1, 1)
    shape, data = list(pixels.shape), pixels.tobytes()
    request = run_request("flip", shape, data)
    if method == INFER:
        request = infer_request("flip", infer_input("UINT8", shape), raw=data)
    with (
        bounded_daemon(max_message=64, message_memory=192, queue_memory=300) as daemon,
        open_channel(daemon.address) as channel,
    ):
        assert np.flip(pixels, 2).tobytes() in channel.unary_unary(method)(request)


def test_a_message_far_over_the_limit_is_refused_before_it_has_all_arrived():
    with bounded_daemon() as daemon, open_channel(daemon.address) as channel:
        # Newer gRPC refuses it by its header, before the daemon has to.
        with pytest.raises(grpc.RpcError, match=r"--max-message|SERVER: .* larger than max"):
            channel.unary_unary(RUN)(bytes(320 * MIB))
        check_served(daemon)


def test_a_reply_that_could_never_fit_is_invalid():
    request = run_request("resize", [5, 1, 1, 3], bytes(15), size=[1024, 1024])
    with (
        bounded_daemon() as daemon,
        open_channel(daemon.address) as channel,
        pytest.raises(grpc.RpcError, match=r"(?s)INVALID_ARGUMENT.*--message-memory"),
    ):
        channel.unary_unary(RUN)(request)


def test_the_memory_must_hold_the_largest_message():
    assert "three times --max-message" in start_error("--message-memory=2GiB")


@pytest.mark.parametrize("manifest", ["helm/opwell/values.yaml", "kubernetes/job.yaml"])
def test_the_shipped_pod_limits_hold_the_default_bound(manifest, cpu_daemon):
    bound = float(re.search(r"up to ([\d.]+) GiB of host memory", cpu_daemon.log)[1])
    text = (ROOT / "deploy" / manifest).read_text()
    limit = int(re.search(r"(?s)limits:.*?memory: (\d+)Gi", text)[1])
    assert bound + OVERHEAD / 2**30 <= limit
