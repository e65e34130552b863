"""Metrics, settings from the environment, and pools of daemons."""

import json
import re
import shutil
import socket
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal

import opwell
from tests.support.daemons import BIN, ROOT, Daemon, cli, start_error, wait_until
from tests.support.data import noise, shift, shifted

IMAGES = noise((3, 40, 40, 3))


@pytest.fixture
def metrics(device):
    with Daemon("--metrics=127.0.0.1:0", device=device) as daemon:
        for shared in (True, False):
            with opwell.Client(daemon.address, shared_memory=shared) as client:
                client.apply(IMAGES, opwell.steps.flip())
                with pytest.raises(opwell.InvalidArgumentError):
                    client.apply(IMAGES, opwell.Step("a-callers-own-word"))
        return daemon.metrics_page()


def test_metrics_count_what_happened(metrics, device):
    values = dict(line.rsplit(" ", 1) for line in metrics.splitlines() if not line.startswith("#"))
    for name, expected in {
        'opwell_requests_total{op="flip"}': 2,
        'opwell_requests_total{op="none"}': 2,
        'opwell_errors_total{code="INVALID_ARGUMENT"}': 2,
        'opwell_errors_total{code="RESOURCE_EXHAUSTED"}': 0,
        "opwell_items_total": 6,
        "opwell_batch_items_sum": 6,
        "opwell_queue_seconds_count": 2,
        'opwell_tensor_bytes_total{transport="shared"}': 2 * IMAGES.nbytes,
        'opwell_pool_limit_bytes{pool="shared"}': 2 << 30,
    }.items():
        assert float(values[name]) == expected, name
    (computing,) = (float(value) for name, value in values.items() if 'phase="compute"' in name)
    assert computing > 0 or device == "emulated"
    assert "callers-own" not in metrics


@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]"])
def test_the_ipv6_wildcard_serves_calls_and_metrics_in_both_families(host):
    try:
        socket.create_server(
            (host.strip("[]"), 0), family=socket.AF_INET6 if "[" in host else socket.AF_INET
        ).close()
    except OSError:
        pytest.skip(f"this host has no {host}")
    with Daemon("--insecure", "--metrics=[::]:0", listen=["[::]:0"]) as daemon:
        with opwell.Client(daemon.address.replace("[::]", host)) as client:
            client.apply(IMAGES, opwell.steps.flip())
        if host == "[::1]" and "metrics at http://0.0.0.0" in daemon.log:
            pytest.skip("this build of CivetWeb has no IPv6")
        assert "opwell_items_total 3" in daemon.metrics_page(host)


def test_the_dashboard_and_the_chart_name_real_metrics(metrics):
    json.loads((ROOT / "deploy/grafana.json").read_text())
    for path in ("deploy/grafana.json", "deploy/helm/opwell/prometheus-adapter.yaml"):
        names = set(re.findall(r"opwell_\w+(?=[\[{)\\\s])", (ROOT / path).read_text()))
        assert names
        assert [name for name in names if name not in metrics] == []


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_promtool_has_no_complaint(metrics):
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)


def test_flags_come_from_the_environment_unless_they_are_given(tmp_path):
    addresses = f"unix:{tmp_path}/a,unix:{tmp_path}/b"
    variables = {"OPWELL_LISTEN": addresses, "OPWELL_LANES": "5", "OPWELL_QUEUE_MEMORY": "3MiB"}
    with Daemon("--lanes=3", listen=(), env=variables):
        asking = {"OPWELL_ADDRESS": f"unix:{tmp_path}/b", "OPWELL_JSON": "1", "OPWELL_WAIT": "20"}
        info = json.loads(cli("info", env=asking).stdout)
    assert (info["devices"][0]["lanes"], info["queue_limit_bytes"]) == (3, 3 << 20)
    assert "--lanes" in start_error(env={"OPWELL_LANES": "many"})
    assert "other hosts" in start_error(listen=["0.0.0.0:0"], env={"OPWELL_INSECURE": "false"})


@pytest.mark.parametrize("variable", ["unix:{0}/other", "unix:{0}/a,b"])
def test_a_comma_in_a_socket_path_on_the_command_line_is_kept(tmp_path, variable):
    address, variables = f"unix:{tmp_path}/a,b", {"OPWELL_LISTEN": variable.format(tmp_path)}
    with pytest.raises(opwell.UnavailableError, match="a,b: No such file"):
        opwell.Client(address).ping()
    with Daemon(listen=[address], env=variables), opwell.Client(address) as client:
        assert client.info().version
        assert {path.name for path in tmp_path.iterdir() if path.is_socket()} == {"a,b", "a,b.shm"}


def test_top_shows_the_load(cpu_daemon):
    load = [BIN / "opwell", "load", "--warmup=0", "--duration=2", f"--address={cpu_daemon.address}"]
    with subprocess.Popen(load, stdout=subprocess.DEVNULL):
        screens = cli("top", "--interval=0.5", "--count=3", address=cpu_daemon.address).stdout
    assert max(map(int, re.findall(r"(\d+) requests/s", screens))) > 0
    assert len(re.findall(r"shared memory +\[[#.]{30}\] .* of 2 GiB", screens)) == 3


def test_the_self_test_covers_every_op_and_passes(device):
    with Daemon(device=device) as daemon:
        report = json.loads(cli("selftest", "--json", address=daemon.address, check=False).stdout)
        assert (report["failed"], list(report["skipped"])) == ({}, ["probe"])
        assert {*report["passed"], "probe"} == opwell.Client(daemon.address).list_ops().keys()


def test_the_self_test_finds_one_wrong_element_in_any_op():
    with Daemon(env={"OPWELL_TEST_DEVICE": "wrong"}) as daemon:
        done = cli("selftest", "--json", address=daemon.address, check=False)
    assert (done.returncode, json.loads(done.stdout)["passed"]) == (1, [])


class NameServer:
    """Answers every question for an IPv4 address with `hosts`."""

    def __init__(self):
        self.hosts = []
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        while True:
            query, asker = self.socket.recvfrom(512)
            end = query.index(0, 12) + 5
            hosts = list(self.hosts) if query[end - 4 : end - 2] == b"\0\1" else []
            records = [
                struct.pack(">HHHIH", 0xC00C, 1, 1, 1, 4) + socket.inet_aton(x) for x in hosts
            ]
            header = query[:2] + struct.pack(">5H", 0x8180, 1, len(records), 0, 0)
            self.socket.sendto(header + query[12:end] + b"".join(records), asker)


def test_a_pool_loses_one_daemon_and_gains_one_with_no_failed_call():
    names, stop = NameServer(), threading.Event()

    def member(number, port):
        names.hosts.append(f"127.0.0.{number}")
        return Daemon("--max-connection-age=1", listen=[f"127.0.0.{number}:{port}"])

    def items(daemon):
        return opwell.Client(daemon.address).info().devices[0].items

    def call_until_stopped():
        while not stop.is_set():
            assert_array_equal(client.apply(IMAGES, shift(1)), shifted(IMAGES, 1))

    with member(1, 0) as first, ThreadPoolExecutor() as threads:
        port = first.address.rpartition(":")[2]
        address = f"dns://127.0.0.1:{names.socket.getsockname()[1]}/pool.test:{port}"
        client = opwell.Client(address)
        load = [
            BIN / "opwell",
            "load",
            "--check",
            "--wait=60",
            "--shape=8x8x3",
            "--duration=6",
            "--address",
            address,
        ]
        with member(2, port) as second, member(3, port) as third, subprocess.Popen(load) as cpp:
            callers = [threads.submit(call_until_stopped) for _ in range(2)]
            try:
                wait_until(lambda: min(map(items, (first, second, third))) > 100)
                second.kill()
                with member(4, port) as fourth:
                    wait_until(lambda: items(fourth) > 100)
            finally:
                stop.set()
            assert [caller.result() for caller in callers] == [None] * 2
        assert cpp.returncode == 0
