"""More work than the daemon can take, and its limits."""

import contextlib
import json
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwell
from tests.server.relay import connect, open_channel
from tests.support.daemons import BIN, Daemon, cli, wait_until
from tests.support.data import noise, probe, shift, shifted
from tests.support.processes import resident_bytes

IMAGES = noise((2, 30, 30, 3))


def test_a_flood_is_refused_while_health_and_other_callers_are_served():
    limits = ["--queue-memory=8MiB", "--device-memory=16MiB", "--max-streams=16"]
    with Daemon(*limits, env={"ASAN_OPTIONS": "quarantine_size_mb=1"}) as daemon:
        at_rest = resident_bytes(daemon.process.pid)
        flood = [BIN / "opwell", "load", "--op=median_filter2d:filter_shape=9", "--concurrency=200"]
        flood += [
            "--transport=inline",
            "--warmup=0",
            "--duration=3",
            "--json",
            f"--address={daemon.address}",
        ]
        with (
            subprocess.Popen(flood, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as greedy,
            opwell.Client(daemon.address, wait=0, shared_memory=False) as modest,
        ):
            wait_until(lambda: modest.info().errors > 0)
            served = 0
            while greedy.poll() is None:
                assert_array_equal(modest.apply(IMAGES, shift(1)), shifted(IMAGES, 1))
                served += 1
                for flags in ([], ["--live"]):
                    cli("health", *flags, address=daemon.address)
                assert modest.info().queue_bytes <= 8 << 20
                assert resident_bytes(daemon.process.pid) < at_rest + (160 << 20)
            (run,) = json.load(greedy.stdout)["runs"]
    assert served > 0
    assert run["calls"] > 0
    assert list(run["errors"]) == ["RESOURCE_EXHAUSTED"]


def test_a_refused_client_takes_no_more_shared_memory():
    flood = ["--op=median_filter2d:filter_shape=9", "--shape=100x100x3", "--batch=64"]
    flood += ["--rate=5000", "--connections=1", "--warmup=0", "--duration=0.5"]
    with (
        Daemon("--queue-memory=16MiB") as daemon,
        opwell.Client(daemon.address) as client,
        ThreadPoolExecutor() as threads,
    ):
        run = threads.submit(cli, "load", *flood, address=daemon.address, check=False)
        most = 0
        while not run.done():
            most = max(most, client.info().shared_memory_bytes)
            time.sleep(0.02)
        assert client.info().errors > 100
    # The generator would keep 512 MiB of calls in flight.
    assert 0 < most < 128 << 20


def test_clients_back_off_until_there_is_room():
    ones = np.ones((1, 100_000), np.uint8)
    with Daemon("--queue-memory=500KiB") as daemon, opwell.Client(daemon.address) as client:
        slow = client.submit(ones, [probe(ones, delay_ms=1500)])
        wait_until(lambda: client.info().queue_bytes > 0)
        assert_array_equal(client.apply(ones, probe(ones)), 2 * ones)
        slow.result()
        # Pauses that double reach half a second in eight tries.
        assert 0 < client.info().errors < 40


def test_a_message_over_the_limit_is_not_tried_again(tmp_path):
    large = np.zeros((1, 3000, 3000, 1), np.uint8)
    np.save(tmp_path / "large.npy", large)
    with Daemon("--max-message=8MiB", listen=["127.0.0.1:0"]) as daemon:
        with pytest.raises(opwell.InvalidArgumentError, match="--max-message"):
            opwell.Client(daemon.address).apply(large, shift(1))
        arguments = [tmp_path / "large.npy", "-o", tmp_path / "out.npy", "--op=flip"]
        assert "--max-message" in cli("run", *arguments, address=daemon.address, check=False).stderr
        with (
            grpc.insecure_channel(daemon.address) as channel,
            pytest.raises(grpc.RpcError, match="UNIMPLEMENTED"),
        ):
            channel.unary_unary("/opwell.v1.Opwell/Run")(
                bytes(1 << 20), compression=grpc.Compression.Gzip
            )


@pytest.mark.parametrize("listen", ["unix:{socket}", "127.0.0.1:0"])
def test_connections_past_the_limit_are_refused(listen):
    with Daemon("--max-connections=2", listen=[listen]) as daemon:
        first, second, third = (opwell.Client(daemon.address) for _ in range(3))
        first.ping()
        second.ping()
        with pytest.raises(opwell.UnavailableError, match="--max-connections"):
            third.ping()
        assert "--max-connections" in daemon.log
        second.close()
        assert_array_equal(third.apply(IMAGES, shift(1)), shifted(IMAGES, 1))
        assert first.info().connections == 2


@pytest.mark.parametrize("limit", [2, 16])
def test_large_messages_take_extra_connections_only_if_there_is_room(limit):
    flags = ["--op=identity", "--shape=1000x1000x3", "--batch=6", "--connections=1", "--check"]
    with Daemon(f"--max-connections={limit}", listen=["127.0.0.1:0"]) as daemon:
        done = cli("load", *flags, "--warmup=0", "--duration=0.2", address=daemon.address)
        assert "Every result was correct" in done.stdout
        assert ("--max-connections" in daemon.log) == (limit == 2)


@pytest.mark.parametrize("listen", ["unix:{socket}", "127.0.0.1:0"])
def test_probes_get_room_when_idle_connections_take_every_place(listen):
    with Daemon("--max-connections=4", listen=[listen]) as daemon, contextlib.ExitStack() as stack:
        idle = [stack.enter_context(open_channel(daemon.address)) for _ in range(4)]
        for channel in idle:
            channel.unary_unary("/opwell.v1.Opwell/Ping")(b"")
        # These are more than the places that are kept for probes.
        extra = [stack.enter_context(connect(daemon.address)) for _ in range(100)]
        for flags in ([], ["--live"]):
            assert cli("health", *flags, address=daemon.address).stdout == "serving\n"
        with open_channel(daemon.address) as late:
            assert (
                late.unary_unary("/inference.GRPCInferenceService/ServerLive")(b"") == b"\x08\x01"
            )
        assert "--max-connections" in cli("info", address=daemon.address, check=False).stderr
        extra[0].settimeout(30)
        while extra[0].recv(1024):
            pass
        for channel in idle:
            channel.unary_unary("/opwell.v1.Opwell/Ping")(b"")


def test_silent_callers_lose_their_place_at_the_side_socket():
    with Daemon("--max-connections=1") as daemon, contextlib.ExitStack() as stack:
        links = [
            stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            for _ in range(6)
        ]
        for link in links:
            link.settimeout(30)
            link.connect(f"{daemon.socket}.shm")
        assert [link.recv(1) for link in links] == [b""] * 6
        with opwell.Client(daemon.address) as client:
            client.apply(IMAGES, shift(1))
            assert client.transport_counts.shared == 1
