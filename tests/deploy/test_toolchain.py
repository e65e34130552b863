"""Which GPU compilers the build accepts, and what it builds for with them."""

import shutil
import subprocess

import pytest

from tests.support.daemons import ROOT

MODULE = ROOT / "cmake/GpuCompilers.cmake"
pytestmark = pytest.mark.skipif(
    not MODULE.exists() or not shutil.which("cmake"), reason="this needs the sources and cmake"
)


def compiler(prefix, name, script=""):
    (prefix / "bin").mkdir(parents=True)
    (prefix / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
    (prefix / "bin" / name).chmod(0o755)
    return prefix / "bin" / name


def hipcc(prefix, major, minor):
    (prefix / "include/hip").mkdir(parents=True)
    (prefix / "include/hip/hip_version.h").write_text(
        f"#define HIP_VERSION_MAJOR {major}\n#define HIP_VERSION_MINOR {minor}\n"
        "#define HIP_VERSION (HIP_VERSION_MAJOR * 10000000 + HIP_VERSION_MINOR * 100000)\n"
    )
    return compiler(prefix, "hipcc")


def search(candidates, then, folder):
    """What CMake says as it looks among `candidates`, and then runs `then`."""
    name, folders = candidates[0].name, " ".join(str(x.parent) for x in candidates)
    (folder / "search.cmake").write_text(
        f"cmake_minimum_required(VERSION 3.25)\ninclude({MODULE})\nset(CMAKE_CXX_COMPILER g++-99)\n"
        f"find_program(found {name} VALIDATOR _opwell_check_{name} PATHS {folders} NO_DEFAULT_PATH)"
        f"\n{then}"
    )
    command = ["cmake", "-P", "search.cmake"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return " ".join(done.stderr.split())


def test_an_old_nvcc_is_passed_over(tmp_path):
    old = compiler(tmp_path / "11", "nvcc", "echo \"Value 'c++20' is not defined\" >&2; exit 1")
    new = compiler(tmp_path / "13", "nvcc")
    said = search([old, new], 'message("${found} with ${OPWELL_NVCC_HOST_COMPILER}")', tmp_path)
    assert f"Passing over {old}: it cannot compile C++20" in said
    assert "Value 'c++20' is not defined" in said
    assert said.endswith(f"{new} with g++-99")


def test_an_nvcc_that_refuses_the_host_compiler_uses_its_own(tmp_path):
    nvcc = compiler(tmp_path, "nvcc", 'case "$*" in *-ccbin*) exit 1;; esac')
    said = search([nvcc], 'message("${found} with [${OPWELL_NVCC_HOST_COMPILER}]")', tmp_path)
    assert said == f"{nvcc} with []"


@pytest.mark.parametrize(
    ("version", "has", "lacks"),
    [
        ((5, 2), {"gfx908", "gfx90a", "gfx1030"}, {"gfx942", "gfx1100"}),
        ((5, 7), {"gfx942", "gfx1100"}, {"gfx1200", "gfx11-generic"}),
        ((6, 3), {"gfx1100", "gfx1201"}, {"gfx950", "gfx12-generic"}),
        ((6, 4), {"gfx942", "gfx950", "gfx11-generic", "gfx12-generic"}, {"gfx1100"}),
        ((7, 10), {"gfx90a", "gfx950", "gfx12-generic"}, set()),
    ],
)
def test_the_amd_targets_follow_the_version_of_hip(tmp_path, version, has, lacks):
    old, bare = hipcc(tmp_path / "old", 4, 5), compiler(tmp_path / "bare", "hipcc")
    then = (
        "_opwell_hip_version(${found} version)\n"
        '_opwell_default_hip_architectures(${version} targets)\nmessage("${targets}")'
    )
    said = search([old, bare, hipcc(tmp_path / "new", *version)], then, tmp_path)
    assert f"Passing over {old}: it is for HIP 4.5" in said
    assert f"Passing over {bare}: HIP's headers" in said
    targets = set(said.split()[-1].split(";"))
    assert has <= targets
    assert not lacks & targets
