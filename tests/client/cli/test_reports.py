"""`opwell ops`, `info`, `health` and `load`."""

import json
import os
import pty
import re
import signal
import subprocess
import threading

import pytest

import opwell
from tests.support.daemons import BIN, IMAGES, Daemon, cli, wait_until
from tests.support.pictures import encoded

BRIEF = ("--warmup=0.05", "--duration=0.3", "--shape=40x50x3")


def load(address, *flags):
    return json.loads(cli("load", "--json", *BRIEF, *flags, address=address).stdout)["runs"]


def test_ops(cpu_daemon):
    listed = json.loads(cli("ops", "--json", address=cpu_daemon.address).stdout)
    lines = cli("ops", address=cpu_daemon.address).stdout.splitlines()
    assert [line.split()[0] for line in lines] == [op["name"] for op in listed]
    rotate = json.loads(cli("ops", "rotate", "--json", address=cpu_daemon.address).stdout)
    assert rotate in listed
    assert rotate["attrs"][0]["choices"] == ["nearest", "bilinear"]
    assert (
        'nearest, bilinear; default "nearest"'
        in cli("ops", "rotate", address=cpu_daemon.address).stdout
    )


def test_info(daemon, device):
    info = json.loads(cli("info", "--json", env={"OPWELL_ADDRESS": daemon.address}).stdout)
    assert info["devices"][0]["name"].startswith(device)
    assert info["devices"][0]["memory_bytes"] == info["shared_memory_limit_bytes"] == 2 << 30
    assert f"device {device}" in cli("info", address=daemon.address).stdout


@pytest.mark.parametrize("command", ["ops", "info", "health", "load"])
def test_with_no_daemon_the_error_says_where_it_looked_and_what_to_do(tmp_path, command):
    address = f"unix:{tmp_path}/absent.sock"
    done = cli(command, address=address, check=False)
    assert done.returncode == 1
    assert f"no daemon is serving at {address}. Start one with `opwelld --listen" in done.stderr


def test_health_can_wait_for_a_daemon():
    with Daemon() as daemon:
        daemon.kill()
        down = cli("health", "--json", address=daemon.address, check=False)
        assert (down.returncode, json.loads(down.stdout)["serving"]) == (1, False)
        starter = threading.Timer(0.3, daemon.start)
        starter.start()
        assert cli("health", "--wait=30", address=daemon.address).stdout == "serving\n"
        starter.join()


@pytest.mark.parametrize("transport", ["shm", "copy", "inline"])
def test_a_checked_sweep_over_callers(daemon, transport):
    flags = ("--concurrency=1,6", "--batch=3", "--shape=9x200x4", "--dtype=float16", "--check")
    runs = load(daemon.address, f"--transport={transport}", *flags)
    assert [run["concurrency"] for run in runs] == [1, 6]
    for run in runs:
        assert (run["errors"], run["wrong_results"]) == ({}, 0)
        assert run["items_per_second"] == pytest.approx(3 * run["calls_per_second"])
        assert (
            0 < run["latency_us"]["p50"] <= run["latency_us"]["p99"] <= run["latency_us"]["p99.9"]
        )
        assert run["mean_batch_size"] >= 3
        assert (
            run["inline_messages" if transport == "inline" else "shared_messages"]
            >= run["calls"]
            > 0
        )
        assert run["shared_messages" if transport == "inline" else "inline_messages"] == 0


@pytest.mark.parametrize("transport", ["shm", "copy", "inline"])
def test_a_folder_of_files_through_a_random_chain(device, tmp_path, transport):
    (tmp_path / "a class").mkdir()
    files = {
        "a.JPEG": encoded(),
        "a class/b.jpg": encoded(progressive=True),
        "c.png": encoded(format="PNG"),
    }
    for name, contents in {**files, "labels.txt": b"?", "._a.JPEG": b"?"}.items():
        (tmp_path / name).write_bytes(contents)
    chain = [
        "--op=crop:units=area,box=uniform([0,0,0.08,0.75], [1,1,1,1.33])",
        "--op=resize:size=8,antialias=true",
        "--op=flip:left_right=chance(0.5)",
        "--op=normalize:mean=uniform(0,1)",
    ]
    flags = [*BRIEF[:2], "--json", "--check", "--batch=6", f"--transport={transport}"]
    with Daemon("--metrics=127.0.0.1:0", device=device) as daemon:
        done = cli("load", tmp_path, *chain, *flags, address=daemon.address)
        metrics = daemon.metrics()
    (run,) = json.loads(done.stdout)["runs"]
    assert (run["errors"], run["wrong_results"]) == ({}, 0)
    mean_bytes = sum(map(len, files.values())) / 3
    assert run["input_bytes_per_second"] == pytest.approx(mean_bytes * run["items_per_second"])
    gpu, host = (metrics[f'opwell_decoded_images_total{{decoder="{x}"}}'] for x in ("gpu", "host"))
    assert host > 0
    assert gpu == (0 if device == "cpu" else host / 2)


def test_each_item_gets_its_own_draw(cpu_daemon):
    """Of a hundred boxes, some stick out."""
    op = "--op=crop:units=fractions,box=uniform([0,0,0.5,0.5],[0.6,0,0.5,0.5])"
    done = cli("load", *BRIEF, "--batch=100", op, address=cpu_daemon.address, check=False)
    assert re.search(r"item [1-9]\d*: crop: box is \[0\.5\d+, 0, 0\.5, 0\.5\]", done.stderr)


@pytest.mark.parametrize(("arrivals", "slack"), [("fixed", 2), ("poisson", 45)])
def test_an_open_loop_sends_at_its_rate(cpu_daemon, arrivals, slack):
    (run,) = load(cpu_daemon.address, "--rate=400", f"--arrivals={arrivals}")
    assert run["calls"] == pytest.approx(120, abs=slack)


def test_a_caller_can_pause_between_calls(cpu_daemon):
    (run,) = load(cpu_daemon.address, "--pause=0.1")
    assert run["calls"] <= 3 < load(cpu_daemon.address)[0]["calls"]


def test_an_open_loop_charges_a_stall_to_every_call_that_was_due():
    with Daemon() as daemon, opwell.Client(daemon.address) as client:
        command = [BIN / "opwell", "load", "--json", "--address", daemon.address, "--shape=8x8x1"]
        command += ["--rate=200", "--arrivals=fixed", "--warmup=0", "--duration=2"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as generator:
            wait_until(lambda: client.info().devices[0].items > 10)
            # The generator itself stalls, so a timer started at the real send would see nothing.
            generator.send_signal(signal.SIGSTOP)
            threading.Event().wait(0.5)
            generator.send_signal(signal.SIGCONT)
            (run,) = json.load(generator.stdout)["runs"]
    assert run["calls"] == pytest.approx(400, abs=2)
    assert run["latency_us"]["p99"] > 400_000


def test_ping_as_a_table_with_progress_on_a_terminal(cpu_daemon):
    terminal, device = pty.openpty()
    command = [BIN / "opwell", "load", "--ping", "--warmup=0", "--duration=0.8"]
    table = subprocess.check_output(
        [*command, "--address", cpu_daemon.address], stderr=device, text=True
    )
    progress = os.read(terminal, 4096).decode()
    os.close(device)
    os.close(terminal)
    header, row = table.splitlines()
    assert header.split()[:2] == ["callers", "calls/s"]
    assert float(row.split()[1]) > 0
    assert "calls/s, p50" in progress


def test_a_run_that_fell_back_to_inline_bytes_fails():
    with Daemon("--shared-memory=0") as daemon:
        done = cli("load", *BRIEF, "--transport=shm", address=daemon.address, check=False)
    assert done.returncode == 1
    assert "went inline for want of shared memory" in done.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--shape=8x"], '--shape is "8x"'),
        (["--shape=8x8"], "it must have rank 3"),
        (["--shape=9999999x9999999x3"], "over the limit"),
        (["--dtype=float8"], '--dtype is "float8"'),
        (["--concurrency=0"], "--concurrency: 0 is not from 1"),
        (["--duration=nan"], "--duration: nan is not from"),
        (["--rate=5", "--concurrency=2"], "excludes"),
        (["--transport=pigeon"], "--transport"),
        ([IMAGES, "--shape=8x8x3"], "excludes"),
        ([IMAGES / "missing.jpg"], "missing.jpg: "),
        ([IMAGES / "CREDITS.md"], "CREDITS.md: decode_image: the file is not a JPEG"),
        ([BIN], "it has no image file"),
        (["--op=rotate:angles=uniform(1)"], "is not uniform(LOW,HIGH)"),
        (["--op=flip:left_right=chance(2)"], "chance(PROBABILITY) from 0 to 1"),
    ],
)
def test_bad_load_options(cpu_daemon, flags, message):
    done = cli("load", *flags, address=cpu_daemon.address, check=False)
    assert done.returncode != 0
    assert message in done.stderr
