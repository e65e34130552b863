"""The daemon loads only a GPU module that was built from its own sources."""

import os
import re
import shutil
import subprocess

import pytest

from tests.support.checkout import needs_sources
from tests.support.daemons import BIN, MODULES, ROOT, Daemon, start_error


def hash_of(root, folder):
    output = folder / "hash.cc"
    script = ROOT / "cmake/SourceHash.cmake"
    subprocess.run(["cmake", f"-DROOT={root}", f"-DOUTPUT={output}", "-P", script], check=True)
    return re.search(r'"([0-9a-f]{16})"', output.read_text())[1]


@pytest.mark.skipif(not shutil.which("cmake"), reason="cmake is not installed")
@needs_sources
def test_the_hash_follows_the_sources_and_not_their_folder(tmp_path):
    for folder in ("kernels", "codecs", "common"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    hashes = [hash_of(tmp_path, tmp_path)]
    assert hashes == [hash_of(ROOT, tmp_path)]
    for changed in ("core/launch.h", "ops/warp/params.h", "ops/color/gpu.cu", "gpu/vendor.cuh"):
        with (tmp_path / "kernels" / changed).open("a") as file:
            file.write("\n")
        hashes.append(hash_of(tmp_path, tmp_path))
    assert len(set(hashes)) == len(hashes)


def test_a_module_from_another_build_is_refused(device, tmp_path, monkeypatch):
    if device == "cpu":
        pytest.skip("the CPU device has no module")
    # A bundle's libraries are beside its programs.
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BIN.parent / "lib"), prepend=os.pathsep)
    program = tmp_path / "bin/opwelld_test"
    module = tmp_path / f"lib/opwell/libopwell_test_{device}.so"
    for copy, folder in ((program, BIN), (module, MODULES)):
        copy.parent.mkdir(parents=True)
        shutil.copy(folder / copy.name, copy)
    with Daemon("--device-memory=1MiB", device=device, program=program):
        pass
    original = module.read_bytes()

    # The new name has the same GNU hash, so that ASan's symbol for the variable is still found.
    module.write_bytes(original.replace(b"opwell_source_hash\0", b"opwell_source_hatG\0"))
    log = start_error(device=device, program=program)
    own_hash = re.search(r"other sources than this daemon \(hash unknown, not (\w+)\)", log)[1]

    module.write_bytes(original.replace(own_hash.encode(), b"0" * len(own_hash)))
    assert f"(hash 0000000000000000, not {own_hash})" in start_error(device=device, program=program)
