"""The C++ example in the docs builds in a project of its own, and runs."""

import os
import re
import subprocess

import pytest

from tests.support.daemons import ROOT

PREAMBLE = "cmake_minimum_required(VERSION 3.25)\nproject(example LANGUAGES CXX)\n"


def example(language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs/clients.md").read_text(), re.S)[1]


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_project_that_adds_this_one_builds_only_the_client(tmp_path, cpu_daemon):
    (tmp_path / "opwell").symlink_to(ROOT)
    (tmp_path / "CMakeLists.txt").write_text(PREAMBLE + example("cmake"))
    (tmp_path / "example.cc").write_text(example("cpp"))
    build = tmp_path / "build"
    subprocess.run(["cmake", "-G", "Ninja", "-S", tmp_path, "-B", build], check=True)
    subprocess.run(["cmake", "--build", build, "--parallel", "2"], check=True)
    environment = os.environ | {"OPWELL_ADDRESS": cpu_daemon.address}
    subprocess.run([build / "example"], env=environment, check=True)
    assert not list(build.glob("opwell/bin/*"))
