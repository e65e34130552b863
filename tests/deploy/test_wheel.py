"""The daemon's wheel. The slow tests install those in OPWELL_WHEELS, from scripts/package.sh."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import opwell
from scripts.daemon_wheel import is_copyleft
from scripts.symbol_versions import drop_version_needs
from tests.support.daemons import ROOT, Daemon

PROGRAM = """
#include <cstdio>
#include <stdexcept>
int main() {
  try { throw std::runtime_error("caught"); } catch (const std::exception& e) { puts(e.what()); }
}
"""


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def test_the_client_asks_for_the_daemon_of_its_own_version():
    settings = (ROOT / "client/python/pyproject.toml").read_text()
    assert re.findall(r'"opwell-daemon\S*==(\S+)"', settings) == [opwell.__version__]


def test_only_gccs_runtime_may_be_under_the_gpl():
    for licence in ("GPL-2.0-or-later", "MIT AND LGPL-2.1-only", "GPL-3.0-only"):
        assert is_copyleft(licence)
    for licence in ("GPL-3.0-only WITH GCC-exception-3.1", "IJG AND BSD-3-Clause AND Zlib"):
        assert not is_copyleft(licence)


@pytest.mark.skipif(not (shutil.which("g++") and shutil.which("readelf")), reason="no compiler")
def test_a_program_runs_without_its_demands_on_a_library(tmp_path):
    program = tmp_path / "program"
    output("g++", "-x", "c++", "-", "-o", program, input=PROGRAM)

    def demands():
        return set(re.findall(r"File: (\S+)", output("readelf", "--version-info", program)))

    before = demands()
    drop_version_needs(program, ["libstdc++.so.6"])
    assert before - demands() == {"libstdc++.so.6"}
    assert "libc.so.6" in demands()
    assert "GLIBCXX" not in output("readelf", "--wide", "--dyn-syms", program)
    assert output(program) == "caught\n"


@pytest.fixture(scope="module")
def wheels():
    if "OPWELL_WHEELS" not in os.environ:
        pytest.skip("OPWELL_WHEELS is not set")
    return Path(os.environ["OPWELL_WHEELS"]).resolve()


@pytest.fixture(scope="module")
def venv(wheels, tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    output(sys.executable, "-m", "venv", folder)
    (client,), (daemon,) = wheels.glob("opwell-*.whl"), wheels.glob("opwell_daemon-*.whl")
    bare = os.environ | {"PYTHONPATH": ""}
    output(folder / "bin/pip", "install", "--no-compile", f"{client}[daemon]", daemon, env=bare)
    return folder


@pytest.mark.slow
def test_the_wheel_has_the_licence_of_each_library(wheels):
    (wheel,) = wheels.glob("opwell_daemon-*-py3-none-manylinux_2_28_*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        index = archive.read(next(x for x in names if x.endswith("INDEX.md"))).decode()
    listed = re.findall(r"^\| ([a-z]\S*) \|", index, re.M)
    assert {"libgrpc", "libjpeg-turbo", "libtiff", "openssl", "eigen", "cuda-runtime"} < {*listed}
    assert [x for x in listed if not any(f"/third-party/{x}/" in name for name in names)] == []
    assert [name for name in names if re.search("jbig|libcuda|libcufft|amdhip", name)] == []


@pytest.mark.slow
def test_the_installed_programs_pass_the_selftest(venv):
    with Daemon(program=venv / "bin/opwelld") as daemon:
        output(venv / "bin/opwell", "selftest", "--address", daemon.address, cwd=venv)
        info = output(venv / "bin/opwell", "info", "--json", "--address", daemon.address)
        assert json.loads(info)["version"] == opwell.__version__
        maps = Path(f"/proc/{daemon.process.pid}/maps").read_text()
    foreign = {Path(x) for x in re.findall(r"/\S+\.so\S*", maps) if not x.startswith(str(venv))}
    glibc = r"ld-|lib(c|m|dl|rt|pthread|resolv|nss_\w+)[.-]"
    assert [path for path in foreign if not re.match(glibc, path.name)] == []


@pytest.mark.slow
def test_the_cuda_module_finds_cufft_in_nvidias_wheel(venv):
    (module,) = venv.glob("lib/*/site-packages/opwell_daemon/lib/opwell/libopwell_cuda.so")
    runpath = re.search(r"runpath: \[(.*)\]", output("readelf", "--dynamic", module))[1]
    folders = runpath.replace("$ORIGIN", str(module.parent)).split(":")
    assert any(Path(folder, "libcufft.so.12").exists() for folder in folders)
