"""Using Opwell from outside the checkout."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support.daemons import BIN, ROOT, Daemon

PREAMBLE = "cmake_minimum_required(VERSION 3.25)\nproject(example LANGUAGES CXX)\n"
pytestmark = [
    pytest.mark.timeout(1800),
    pytest.mark.skipif(
        not (BIN.parent / "cmake_install.cmake").exists(), reason="this is a bundle"
    ),
]


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)[1]


def run(*command, **options):
    subprocess.run(command, check=True, **options)


def build_and_run_the_example(folder, cmake_lists, address, *options):
    (folder / "CMakeLists.txt").write_text(PREAMBLE + cmake_lists)
    (folder / "example.cc").write_text(example("docs/clients.md", "cpp"))
    run("cmake", "-G", "Ninja", "-S", folder, "-B", folder / "build", *options)
    run("cmake", "--build", folder / "build", "--parallel", "2")
    run(folder / "build/example", env=os.environ | {"OPWELL_ADDRESS": address})


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has since been moved."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BIN.parent, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_a_cmake_project_finds_the_package(prefix, tmp_path):
    if "OPWELL_SANITIZERS:STRING=\n" not in (BIN.parent / "CMakeCache.txt").read_text():
        pytest.skip("the libraries need a sanitizer's runtime")
    with Daemon(program=prefix / "bin/opwelld", device="auto") as daemon:
        assert all(
            f"has no {module.stem[10:]} module" not in daemon.log for module in prefix.rglob("*.so")
        )
        lists = example("docs/clients.md", "cmake")
        build_and_run_the_example(tmp_path, lists, daemon.address, f"-DCMAKE_PREFIX_PATH={prefix}")


@pytest.mark.slow
def test_a_project_that_adds_this_one_builds_only_the_client(tmp_path, cpu_daemon):
    (tmp_path / "opwell").symlink_to(ROOT)
    lists = example("docs/clients.md", "cmake").replace(
        "find_package(opwell REQUIRED)", "add_subdirectory(opwell)"
    )
    build_and_run_the_example(tmp_path, lists, cpu_daemon.address)
    assert not list(tmp_path.glob("build/opwell/bin/*"))


@pytest.mark.slow
def test_the_client_installs_from_a_git_url_with_no_compiler(prefix, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    for folder in ("bin", "work"):
        (tmp_path / folder).mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    bare = os.environ | {"PATH": f"{tmp_path}/bin:{prefix}/bin", "OPWELLD": "", "PYTHONPATH": ""}
    run(
        tmp_path / "venv/bin/pip",
        "install",
        f"git+file://{ROOT}#subdirectory=client/python",
        env=bare,
    )
    code = (
        example("README.md", "python")
        + "\nassert turned.shape == images.shape and 'venv' in opwell.__file__"
    )
    run(tmp_path / "venv/bin/python", "-c", code, cwd=tmp_path / "work", env=bare)
