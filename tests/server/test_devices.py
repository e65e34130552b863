"""Which GPU module the daemon loads, and what it says of a card that it does not use."""

import json
import os
import shutil
import subprocess

import pytest

import opwell
from tests.support.daemons import BIN, MODULES, Daemon, cli, start_error

# A PCI vendor and class.
H100, RADEON, INSTINCT = (0x10DE, 0x030200), (0x1002, 0x030000), (0x1002, 0x120000)
NVIDIA_AUDIO, SERVER_CONSOLE = (0x10DE, 0x040300), (0x1A03, 0x030000)


def copy_of(name, folder):
    """A daemon that has no modules."""
    (folder / "bin").mkdir()
    (folder / "lib/opwell").mkdir(parents=True)
    return shutil.copy(BIN / name, folder / "bin")


@pytest.fixture(autouse=True)
def _find_a_bundles_libraries(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BIN.parent / "lib"), prepend=os.pathsep)


def on_a_host_with(cards, folder):
    """A launcher whose program sees these on the PCI bus."""
    for index, numbers in enumerate(cards):
        card = folder / f"bus/pci/devices/0000:0{index}:00.0"
        card.mkdir(parents=True)
        for name, number in zip(("vendor", "class"), numbers, strict=True):
            (card / name).write_text(f"{number:#06x}\n")
    script = 'mount --bind "$0" /sys/bus && exec "$@"'
    launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder / "bus"]
    if not shutil.which("unshare") or subprocess.run([*launcher, "true"], check=False).returncode:
        pytest.skip("a mount namespace cannot be made")
    return launcher


@pytest.mark.parametrize(
    ("cards", "env", "flag", "vendors"),
    [
        ([SERVER_CONSOLE, H100], {}, "auto", ["NVIDIA"]),
        ([RADEON], {}, "auto", ["AMD"]),
        ([H100, INSTINCT], {"CUDA_VISIBLE_DEVICES": "0"}, "auto", ["NVIDIA", "AMD"]),
        ([SERVER_CONSOLE, NVIDIA_AUDIO], {}, "auto", []),
        ([H100], {"CUDA_VISIBLE_DEVICES": ""}, "auto", []),
        ([H100, RADEON], {"HIP_VISIBLE_DEVICES": "-1"}, "auto", ["NVIDIA"]),
        ([H100], {}, "cpu", []),
    ],
)
def test_auto_warns_of_a_card_that_it_passes_over(tmp_path, monkeypatch, cards, env, flag, vendors):
    for prefix in ("CUDA", "HIP", "ROCR"):
        monkeypatch.delenv(f"{prefix}_VISIBLE_DEVICES", raising=False)
    # The reason names this folder, which is not UTF-8.
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    program, launcher = copy_of("opwelld", folder), on_a_host_with(cards, tmp_path)
    monkeypatch.setattr(Daemon, "log", property(lambda x: (x.folder / "log").read_text("latin-1")))
    with (
        Daemon(device=flag, program=program, env=env, launcher=launcher) as daemon,
        opwell.Client(daemon.address) as client,
    ):
        warnings = client.info().warnings
        assert [text.partition(" card is not used; ")[0] for text in warnings] == [
            f"this host's {vendor}" for vendor in vendors
        ]
        assert all("this build has no" in text for text in warnings)
        assert daemon.log.count(" warning this host's ") == len(vendors)
        assert (
            json.loads(cli("info", "--json", address=daemon.address).stdout)["warnings"] == warnings
        )
        lines = cli("info", address=daemon.address).stdout.splitlines()
        assert [x for x in lines if x.startswith("warning")] == [f"warning: {x}" for x in warnings]


def test_every_version_of_a_module_is_tried_from_the_newest(tmp_path):
    program = copy_of("opwelld", tmp_path)
    names = [f"libopwell_hip{version}.so" for version in ("", 10, 6, 5)]
    for name in (*names, "libopwell_hip6.so.old", "libopwell_hippo.so"):
        (tmp_path / "lib/opwell" / name).write_text("not a library")
    parts = start_error(device="hip", program=program).split("/lib/opwell/")
    assert [part.partition(":")[0] for part in parts[1:]] == names


def test_the_first_version_that_loads_is_used(device, tmp_path):
    if device == "cpu":
        pytest.skip("the CPU device has no module")
    program, folder = copy_of("opwelld_test", tmp_path), tmp_path / "lib/opwell"
    (folder / f"libopwell_test_{device}7.so").write_text("not a library")
    shutil.copy(MODULES / f"libopwell_test_{device}.so", folder / f"libopwell_test_{device}6.so")
    with Daemon("--device-memory=1MiB", device=device, program=program) as daemon:
        assert f"using {device}:0" in daemon.log


def test_a_card_without_room_is_refused_with_the_remedy(device):
    if device == "cpu":
        pytest.skip("the CPU device has no card")
    env = {"ASAN_OPTIONS": "allocator_may_return_null=1"}
    log = start_error("--device-memory=1TiB", device=device, env=env)
    assert f"{device}:0 cannot allocate " in log
    assert "TF_FORCE_GPU_ALLOW_GROWTH=true" in log
    assert "CMake" not in log
