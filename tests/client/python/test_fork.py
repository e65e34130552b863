"""Each test has a process of its own, since a fork's outcome depends on all that came before."""

import asyncio
import contextlib
import gc
import importlib
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwell
from tests.support.daemons import Daemon, wait_until
from tests.support.data import noise, probe, shift, shifted
from tests.support.processes import in_fresh_process, is_shared, mapped_regions, paused

pytestmark = pytest.mark.usefixtures("default_daemon")

IMAGES = noise((4, 200, 200, 3))


def fork(function):
    """Returns a function that waits for the child, and fails if the child did."""
    if (pid := os.fork()) == 0:
        try:
            function()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)

    def join():
        assert os.waitpid(pid, 0)[1] == 0

    return join


def check_a_call(client=None, dx=1):
    client = client or opwell.default_client()
    assert_array_equal(client.apply(IMAGES, shift(dx)), shifted(IMAGES, dx))


def children():
    return Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()


@in_fresh_process
def test_the_child_of_a_parent_that_made_no_call_needs_no_relay():
    def child():
        check_a_call(client)
        assert client.transport_counts == opwell.TransportCounts(shared=1)
        assert not children()

    with opwell.serve("cpu") as client:
        fork(child)()
        check_a_call()


@pytest.mark.parametrize("grpc_fork_support", [None, "0"])
@in_fresh_process
def test_the_child_and_grandchild_of_a_parent_that_made_calls(grpc_fork_support):
    if grpc_fork_support:
        os.environ["GRPC_ENABLE_FORK_SUPPORT"] = grpc_fork_support
    client = opwell.default_client()
    check_a_call()

    def child():
        gc.collect()
        check_a_call()
        assert client.transport_counts == opwell.TransportCounts(shared=1)
        fork(check_a_call)()
        check_a_call()

    fork(child)()
    check_a_call()
    assert client.transport_counts == opwell.TransportCounts(shared=2)


@in_fresh_process
def test_the_child_of_a_parent_that_used_grpc_for_something_else():
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
    import grpc  # noqa: PLC0415

    with grpc.insecure_channel(os.environ["OPWELL_ADDRESS"]) as channel:
        channel.unary_unary("/opwell.v1.Opwell/Ping")(b"")
        fork(check_a_call)()


def grpcs_threads():
    tasks = Path("/proc/self/task").iterdir()
    return {task for task in tasks if "event_engine" in (task / "comm").read_text()}


@pytest.mark.parametrize("imported", [False, True])
@in_fresh_process
def test_grpc_starts_without_its_fork_handlers_and_the_environment_is_left_as_it_was(imported):
    if imported:
        importlib.import_module("grpc")
    check_a_call()
    assert "GRPC_ENABLE_FORK_SUPPORT" not in os.environ

    # The handlers end gRPC's threads before a fork, and start new ones.
    before = grpcs_threads()
    fork(lambda: None)()
    assert before & grpcs_threads() or (imported and not before)


@pytest.mark.parametrize(
    ("version", "setting", "is_entered"),
    [("1.85.5", None, False), ("1.85.5", "0", True), ("1.86.0rc1", None, True)],
)
@in_fresh_process
def test_an_old_grpc_that_was_imported_first_is_not_entered(version, setting, is_entered):
    if setting:
        os.environ["GRPC_ENABLE_FORK_SUPPORT"] = setting
    importlib.import_module("grpc").__version__ = version
    check_a_call()
    check_a_call(opwell.Client())
    assert bool(grpcs_threads()) == is_entered


@in_fresh_process
def test_a_relayed_client_has_its_own_connection_until_it_is_closed():
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "1"
    with Daemon() as daemon:
        first, second = opwell.Client(daemon.address), opwell.Client(daemon.address)
        check_a_call(second)
        assert first.info().connections == 2
        second.close()
        wait_until(lambda: first.info().connections == 1)


@pytest.mark.parametrize("grpc_fork_support", [None, "1"])
@in_fresh_process
def test_forks_while_other_threads_make_their_first_and_later_calls(grpc_fork_support):
    if grpc_fork_support:
        os.environ["GRPC_ENABLE_FORK_SUPPORT"] = grpc_fork_support
    done = threading.Event()
    failures = []

    def keep_calling(call):
        try:
            while not done.is_set():
                call()
        except BaseException as error:
            failures.append(error)

    def in_background():
        opwell.default_client().submit(IMAGES, [shift(1)]).result()

    def with_a_new_client():
        check_a_call(opwell.Client())

    calls = (check_a_call, in_background, with_a_new_client)
    threads = [threading.Thread(target=keep_calling, args=[call]) for call in calls]
    for thread in threads:
        thread.start()
    try:
        for _ in range(4):
            fork(lambda: (check_a_call(), in_background()))()
    finally:
        done.set()
    for thread in threads:
        thread.join()
    assert not failures


@in_fresh_process
def test_a_fork_while_the_clients_locks_are_held():
    client = opwell.default_client()
    check_a_call()
    connection = client._connected()
    with connection._lock, connection.pools.calls._lock, connection.pools.calls._growing:
        fork(check_a_call)()


@in_fresh_process
def test_a_call_in_flight_belongs_to_the_parent():
    def child():
        with pytest.raises(opwell.Error, match="spawn"):
            future.result()
        client.close()

    with Daemon() as daemon, opwell.Client(daemon.address) as client:
        check_a_call(client)
        with paused(daemon.process.pid):
            future = client.submit(IMAGES, [shift(2)])
            fork(child)()
        assert_array_equal(future.result().outputs[0].dense(), shifted(IMAGES, 2))


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("source", ["result", "empty"])
@in_fresh_process
def test_parent_and_child_each_have_their_own_copy_of_an_array(source, closed):
    client = opwell.Client()
    array = client.apply(IMAGES, shift(0)) if source == "result" else client.empty(IMAGES.shape)
    array[:] = IMAGES
    assert mapped_regions()
    assert is_shared(array)
    if closed:
        client.close()
    read, write = os.pipe()

    def child():
        assert not mapped_regions()
        os.read(read, 1)
        assert_array_equal(array, IMAGES)
        array[:] = 7
        assert_array_equal(client.apply(array, shift(1)), shifted(array, 1))

    join = fork(child)
    array[:] = 9
    os.write(write, b".")
    join()
    assert (array == 9).all()
    assert_array_equal(client.apply(array, shift(1)), shifted(array, 1))


@in_fresh_process
def test_the_parent_may_reuse_the_memory_of_a_result_that_a_child_holds():
    client = opwell.default_client()
    held = [client.apply(IMAGES, shift(1))]
    address = held[0].ctypes.data
    read, write = os.pipe()
    join = fork(lambda: (os.read(read, 1), assert_array_equal(held[0], shifted(IMAGES, 1))))
    held.clear()
    assert client.apply(IMAGES, shift(5)).ctypes.data == address
    os.write(write, b".")
    join()


@in_fresh_process
def test_a_child_that_leaves_the_block_and_exits_does_not_stop_the_daemon():
    with opwell.serve("cpu") as client:
        check_a_call()
        regions = client.info().shared_memory_bytes
        if (pid := os.fork()) == 0:
            check_a_call()
            sys.exit(0)
        assert os.waitpid(pid, 0)[1] == 0
        check_a_call()
        wait_until(lambda: client.info().shared_memory_bytes == regions)
        check_a_call(opwell.Client())


@in_fresh_process
def test_a_child_keeps_neither_the_daemon_nor_the_regions_of_a_killed_parent():
    # Other tests' clients hold regions of the usual daemon.
    with opwell.serve("cpu") as watcher:
        check_a_killed_parent(watcher)


def check_a_killed_parent(watcher):
    read, write = os.pipe()

    def parent():
        client = opwell.Client()
        check_a_call(client)
        with opwell.serve("cpu") as served:
            fork(lambda: time.sleep(60))
            os.write(write, served.address.encode())
            os.kill(os.getpid(), signal.SIGKILL)

    fork(parent)
    socket = Path(os.read(read, 1000).decode().removeprefix("unix:"))
    wait_until(lambda: not socket.exists() and watcher.info().shared_memory_bytes == 0)
    (socket.parent / "opwelld.log").unlink()
    with contextlib.suppress(OSError):
        socket.parent.rmdir()


def translate_by(dx):
    return opwell.image.translate(IMAGES, [dx, 0]), opwell.default_client().address


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@in_fresh_process
def test_a_pools_workers_find_the_daemon_of_the_block_that_they_start_in(method):
    def check_a_pool():
        with multiprocessing.get_context(method).Pool(1) as pool:
            for dx, (result, address) in enumerate(pool.map(translate_by, range(4))):
                assert_array_equal(result, shifted(IMAGES, dx))
                assert address == opwell.default_client().address

    for _ in range(2):
        with opwell.serve("cpu"):
            check_a_call()
            check_a_pool()
    check_a_pool()


@in_fresh_process
def test_a_relayed_child_can_do_all_that_its_parent_can():
    ones = np.ones((1, 10_000), np.uint8)
    large = noise((6, 1000, 1000, 3))

    def child():
        inline = opwell.Client(daemon.addresses[1])
        assert_array_equal(inline.apply(large, shift(1)), shifted(large, 1))
        assert inline.transport_counts.inline > 1
        with pytest.raises(opwell.InvalidArgumentError, match="swirl"):
            client.apply(IMAGES, opwell.Step("swirl"))
        with pytest.raises(opwell.UnavailableError):
            opwell.Client(f"unix:{daemon.folder}/absent.sock").ping()
        with pytest.raises(opwell.DeadlineExceededError):
            client.run(ones, [probe(ones, delay_ms=500)], timeout=0.1)

        wait_until(lambda: client.info().queue_bytes == 0)
        items = client.info().devices[0].items
        future = client.submit(ones, [probe(ones, delay_ms=1500)])
        wait_until(lambda: client.info().queue_bytes > 0)
        assert future.cancel()
        wait_until(lambda: client.info().queue_bytes == 0)
        assert client.info().devices[0].items == items

        result = asyncio.run(client.run_async(IMAGES, [shift(3)]))
        assert_array_equal(result.outputs[0].dense(), shifted(IMAGES, 3))

    with Daemon(listen=["unix:{socket}", "127.0.0.1:0"]) as daemon:
        client = opwell.Client(daemon.address)
        check_a_call(client)
        fork(child)()


@in_fresh_process
def test_a_relay_is_replaced_if_it_dies_and_ends_with_its_child():
    read, write = os.pipe()

    def child():
        check_a_call()
        (relay,) = map(int, children())
        os.kill(relay, signal.SIGKILL)
        os.waitid(os.P_PID, relay, os.WEXITED | os.WNOWAIT)
        check_a_call()
        os.write(write, children()[0].encode())

    def has_ended(pid):
        try:
            return "State:\tZ" in Path(f"/proc/{pid}/status").read_text()
        except OSError:
            return True

    check_a_call()
    fork(child)()
    relay = int(os.read(read, 100))
    wait_until(lambda: has_ended(relay))


@pytest.mark.parametrize("interpreter", ["", "/nonexistent", "/bin/false"])
@in_fresh_process
def test_a_child_that_cannot_start_a_relay_is_told_to_use_spawn(interpreter):
    def child():
        with pytest.raises(opwell.Error, match="spawn"):
            check_a_call()

    check_a_call()
    sys.executable = interpreter
    fork(child)()
