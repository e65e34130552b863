"""The Keras example against daemons elsewhere. scripts/check-deploy.sh runs these."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile

import pytest

import opwell
from tests.support import certificates
from tests.support.daemons import ROOT, Daemon, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.getuid() != 0, reason="it takes root")]


def start_training(**variables):
    pytest.importorskip("tensorflow")
    command = [sys.executable, ROOT / "examples/keras_augmentation.py", "--steps=200"]
    return subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True)


def assert_learns(training):
    output = training.communicate()[0]
    assert training.returncode == 0
    assert float(output.split()[-1]) > 0.85


@pytest.mark.skipif("OPWELL_TEST_IMAGE" not in os.environ, reason="there is no image")
def test_against_the_image_as_a_sidecar():
    container = subprocess.check_output(
        ["buildah", "from", os.environ["OPWELL_TEST_IMAGE"]], text=True
    ).strip()
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 10001, 10001)
        run = ["buildah", "run", "-v", f"{folder}:/run/opwell", container, "--"]
        address = f"unix:{folder}/opwelld.sock"
        with subprocess.Popen(
            [*run, "opwelld", "--stop-with-stdin"], stdin=subprocess.PIPE
        ) as sidecar:
            try:
                subprocess.run([*run, "opwell", "health", "--wait=60"], check=True)
                assert os.stat(f"{folder}/opwelld.sock").st_uid == 10001
                assert_learns(start_training(OPWELL_ADDRESS=address))
                info = opwell.Client(address).info()
                assert (info.shared_bytes > 0, info.errors) == (True, 0)
            finally:
                sidecar.send_signal(signal.SIGTERM)
    subprocess.run(["buildah", "rm", container], check=True)


@pytest.fixture
def other_network():
    """Its command prefix, and its address."""
    if not shutil.which("ip"):
        pytest.skip("iproute2 is not installed")
    name = f"opwell{os.getpid()}"
    subprocess.run(["ip", "netns", "add", name], check=True)
    try:
        for command in [
            f"link add {name} type veth peer name far netns {name}",
            f"address add 198.18.77.1/30 dev {name}",
            f"link set {name} up",
            f"-n {name} address add 198.18.77.2/30 dev far",
            f"-n {name} link set far up",
        ]:
            subprocess.run(["ip", *command.split()], check=True)
        yield ["ip", "netns", "exec", name], "198.18.77.2:7070"
    finally:
        subprocess.run(["ip", "netns", "delete", name], check=True)


def test_against_another_host_over_tls_with_a_restart(other_network, tmp_path):
    (launcher, address), pki = other_network, certificates.make(tmp_path)
    flags = [*pki.flags, f"--token-file={pki.token}"]
    with Daemon(*flags, listen=["unix:{socket}", address], launcher=launcher) as daemon:
        training = start_training(
            OPWELL_ADDRESS=address,
            OPWELL_CA=str(pki.authority),
            OPWELL_SERVER_NAME="opwell.test",
            OPWELL_TOKEN_FILE=str(pki.token),
        )
        wait_until(lambda: opwell.Client(daemon.address).info().requests > 100, 120)
        daemon.kill()
        daemon.start()
        assert_learns(training)
        assert opwell.Client(daemon.address).info().requests > 100
