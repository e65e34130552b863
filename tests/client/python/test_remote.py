"""Large batches in gRPC messages."""

import os
import threading
import time
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwell
from opwell import steps
from opwell._transport import inline, operation, spares, wire
from opwell._transport.background import Cancellation
from opwell._transport.turns import Turns
from opwell.v1 import opwell_pb2 as pb
from tests.support.daemons import Daemon, wait_until
from tests.support.data import noise, shift, shifted

BATCH = noise((40, 400, 400, 3))


def tcp_daemon(*flags):
    return Daemon(*flags, listen=["127.0.0.1:0"])


def test_a_large_batch_uses_four_connections_and_comes_back_as_one_array():
    with tcp_daemon() as daemon, opwell.Client(daemon.address) as client:
        client.apply(BATCH[:1], shift(1))
        assert client.info().connections == 1
        (output,) = client.run(BATCH[::-1], [shift(1)]).outputs
        assert client.info().connections == 4
    assert np.shares_memory(output.dense(), output[39])
    assert_array_equal(output.dense(), shifted(BATCH[::-1], 1))


def test_one_connection_is_enough():
    with tcp_daemon("--max-connections=1") as daemon:
        client = opwell.Client(daemon.address, wait=0)
        for dx in range(3):
            assert_array_equal(client.apply(BATCH, shift(dx)), shifted(BATCH, dx))


def test_pieces_whose_outputs_differ_in_shape_keep_their_own(cpu_daemon):
    boxes = [[0, 0, 5 + i // 20, 7] for i in range(40)]
    with opwell.Client(cpu_daemon.address, shared_memory=False) as client:
        (output,) = client.run(BATCH, [steps.crop(boxes)]).outputs
    for item, image, (_, _, height, width) in zip(output, BATCH, boxes, strict=True):
        assert_array_equal(item, image[:height, :width])


def test_threads_finish_however_few_bytes_may_be_in_flight(cpu_daemon, monkeypatch):
    monkeypatch.setattr(operation, "_INLINE_BYTES_IN_FLIGHT", 1)
    with opwell.Client(cpu_daemon.address, shared_memory=False) as client:
        futures = [client.submit(BATCH, [shift(dx)]) for dx in range(4)]
        for dx, future in enumerate(futures):
            assert_array_equal(future.result().outputs[0].dense(), shifted(BATCH, dx))


@pytest.mark.parametrize(("limit", "messages"), [("64MiB", 2), ("8MiB", 5)])
def test_a_call_beside_others_sends_larger_messages_if_the_daemon_takes_them(
    limit, messages, monkeypatch
):
    monkeypatch.setattr(operation, "_CROWDED_PIECE_BYTES", 10 << 20)
    with tcp_daemon(f"--max-message={limit}") as daemon, opwell.Client(daemon.address) as client:
        client.apply(BATCH, shift(1))
        assert client.transport_counts.inline == 5
        client._connected().pieces.take(0.1, np.inf, None)
        assert_array_equal(client.apply(BATCH, shift(2)), shifted(BATCH, 2))
        before = client.transport_counts.inline
        client.apply(BATCH, shift(3))
        assert client.transport_counts.inline == before + messages


def test_a_dropped_result_gives_its_memory_to_the_next_but_a_view_keeps_it(cpu_daemon, monkeypatch):
    monkeypatch.setattr(spares, "_SMALLEST_BYTES", 1)
    with opwell.Client(cpu_daemon.address, shared_memory=False) as client:
        kept = client.apply(BATCH, shift(1))[7][::2]
        second = client.apply(BATCH, shift(2))
        address, shelf = second.ctypes.data, client._connected().spares._shelf
        del second
        wait_until(lambda: shelf.blocks)
        third = client.apply(BATCH, shift(3))
    assert third.ctypes.data == address
    assert_array_equal(third, shifted(BATCH, 3))
    assert_array_equal(kept, shifted(BATCH, 1)[7][::2])


def test_spare_memory_is_bounded_and_expires(monkeypatch):
    monkeypatch.setattr(spares, "_SECONDS", 0.5)
    pool = spares.Spares()
    loans = [pool.take(200 << 20) for _ in range(4)]
    blocks = [weakref.ref(loan.base.obj) for loan in loans]
    del loans[1:]
    assert sum(block() is not None for block in blocks) <= 3
    wait_until(lambda: not any(block() is not None for block in blocks[1:]))
    loans.clear()
    assert blocks[0]() is None


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_keeps_no_spare_memory():
    pool = spares.Spares()
    block = weakref.ref(pool.take(40 << 20).base.obj)
    assert block() is not None
    if (child := os.fork()) == 0:
        os._exit(block() is not None)
    assert os.waitpid(child, 0)[1] == 0
    pool.release()


def test_an_error_in_copying_a_reply_reaches_the_caller(cpu_daemon, monkeypatch):
    def fail(*_):
        raise MemoryError("no room")

    monkeypatch.setattr(inline.DenseOutputs, "copied", fail)
    client = opwell.Client(cpu_daemon.address, shared_memory=False)
    with client, pytest.raises(MemoryError, match="no room"):
        client.apply(BATCH, shift(1))


def test_a_wait_for_a_turn_ends_with_its_timeout_or_cancellation_and_leaves_no_trace():
    turns, cancellation = Turns(), Cancellation()
    held = [turns.take(1, np.inf, None) for _ in range(2)]
    assert turns.take_if_free(0.1) is None
    with pytest.raises(opwell.DeadlineExceededError):
        turns.take(0.1, time.monotonic() + 0.01, None)
    threading.Thread(
        target=lambda: wait_until(lambda: turns._waiting) and cancellation.request()
    ).start()
    with pytest.raises(opwell.Error, match="cancelled"):
        turns.take(0.1, np.inf, cancellation)
    held[0].end()
    assert turns.take_if_free(1) is not None


def test_a_reply_with_fields_from_a_later_daemon_is_read():
    unknown = bytes.fromhex("f80701 f907" + "00" * 8 + "fd07" + "00" * 4 + "fa070100")
    tensor = pb.Tensor(dtype=pb.D_TYPE_INT16, shape=[1, 2], data=b"\1\0\2\0").SerializeToString()
    message = wire.field(1, unknown + wire.field(1, unknown + tensor)) + unknown
    reply, outputs = wire.split_response(message + pb.RunResponse(batch_size=7).SerializeToString())
    assert reply.batch_size == 7
    assert_array_equal(outputs[0][0], np.int16([[1, 2]]), strict=True)
