"""What two containers have in common is only the socket's folder."""

import json
import os
import subprocess
import tempfile

import pytest

from tests.support.daemons import BIN


def as_container(user):
    isolated = [
        "unshare",
        "--mount",
        "--pid",
        "--ipc",
        "--net",
        "--fork",
        "--mount-proc",
        "--kill-child",
    ]
    private_files = ["sh", "-c", 'mount -t tmpfs none /dev/shm && exec "$@"', "sh"]
    return [*isolated, *private_files, "setpriv", f"--reuid={user}", f"--regid={user}"]


def test_shared_memory_crosses_namespaces_and_users():
    daemon, trainer = ([*as_container(user), "--groups=10001"] for user in (10001, 1000))
    if subprocess.run(
        [*daemon, BIN / "opwell", "--version"], capture_output=True, check=False
    ).returncode:
        pytest.skip("it takes root, and programs that other users can run")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        address = f"unix:{folder}/opwelld.sock"
        serve = [
            BIN / "opwelld",
            "--device=cpu",
            "--listen",
            address,
            "--group=10001",
            "--stop-with-stdin",
        ]
        load = [
            BIN / "opwell",
            "load",
            "--transport=shm",
            "--check",
            "--json",
            "--warmup=0",
            "--duration=0.3",
        ]
        with subprocess.Popen([*daemon, *serve], stdin=subprocess.PIPE):
            report = subprocess.check_output([*trainer, *load, "--wait=30", "--address", address])
            stranger = [
                *as_container(2000),
                "--clear-groups",
                BIN / "opwell",
                "health",
                "--address",
                address,
            ]
            refusal = subprocess.run(stranger, capture_output=True, text=True, check=False)
    (run,) = json.loads(report)["runs"]
    assert (run["shared_messages"] > 0, run["inline_messages"], run["wrong_results"]) == (
        True,
        0,
        0,
    )
    assert "Permission denied" in refusal.stderr
