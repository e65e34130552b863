"""Lays out the source of the daemon's wheel. scripts/package.sh runs this.

python -m scripts.daemon_wheel FOLDER OPWELLD OPWELL MODULE...
"""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from scripts.symbol_versions import drop_version_needs

ROOT = Path(__file__).resolve().parents[1]
CONDA = ROOT / ".venv-conda"
# glibc, and the HIP runtime, which must match the host's driver.
FROM_THE_HOST = re.compile(r"ld-linux|lib(c|m|dl|rt|pthread|resolv|util|amdhip64)\.so")
# Those that auditwheel expects a host to have, in versions older than the ones that are needed.
ALSO_ON_HOSTS = ("libstdc++.so.6", "libgcc_s.so.1", "libz.so.1")
HEADER_ONLY = ("cli11", "eigen", "nlohmann_json")
# Where NVIDIA's wheels for CUDA 13 and 12 put cuFFT, from opwell_daemon/lib/opwell.
CUFFT_FOLDERS = ("$ORIGIN/../../../nvidia/cu13/lib", "$ORIGIN/../../../nvidia/cufft/lib")

Package = dict[str, Any]


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def needed(file: Path) -> list[str]:
    return output("patchelf", "--print-needed", file).split()


def place(source: Path, target: Path, *rpath: str, overridable: bool = False) -> None:
    """Copies a program or library. Only if `overridable` does LD_LIBRARY_PATH precede `rpath`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    output(
        next(CONDA.glob("bin/*-conda-linux-gnu-strip")), "--strip-unneeded", "-o", target, source
    )
    target.chmod(0o755)
    drop_version_needs(target, ALSO_ON_HOSTS)
    kind = [] if overridable else ["--force-rpath"]
    output("patchelf", *kind, "--set-rpath", ":".join(rpath), target)


def place_module(module: Path, folder: Path) -> None:
    """A HIP module is named after the major version of the runtime that it links."""
    if runtime := re.search(r"libamdhip64\.so\.(\d+)", " ".join(needed(module))):
        name, folders = f"{module.stem}{runtime[1]}.so", ["/opt/rocm/lib"]
    else:
        name, folders = module.name, [*CUFFT_FOLDERS]
    place(module, folder / name, "$ORIGIN/..", *folders, overridable=True)


def place_libraries(users: Iterable[Path], packages: list[Package], folder: Path) -> set[str]:
    """Copies all that `users` need, and returns the names of the packages that it came from."""
    owners = {file: package for package in packages for file in package["files"]}
    names, unread = set(), list(users)
    while unread:
        for soname in needed(unread.pop()):
            if FROM_THE_HOST.match(soname) or (folder / soname).exists():
                continue
            file = (CONDA / "lib" / soname).resolve(strict=True).relative_to(CONDA.resolve())
            package = owners[str(file)]
            names.add(package["name"])
            # The installed copy has the build's folder patched in, as OpenSSL's configuration path.
            place(Path(package["extracted_package_dir"], file), folder / soname, "$ORIGIN")
            unread.append(folder / soname)
    return names


def is_copyleft(expression: str) -> bool:
    """GCC's runtime libraries have an exception, which lets any program be shipped with them."""
    return "GPL" in re.sub(r"GPL-3\.0-\S+ WITH GCC-exception-3\.1", "", expression)


def info_of(package: Package) -> Path:
    return Path(package["extracted_package_dir"], "info")


def write_licences(packages: list[Package], names: set[str], folder: Path) -> None:
    by_name = {package["name"]: package for package in packages}
    rows = ["| Library | Version | Licence | Source |", "|---|---|---|---|"]
    for name in sorted(names):
        package, licence = by_name[name], by_name[name]["license"]
        if is_copyleft(licence):
            sys.exit(f"The wheel may not hold {name}, which is under {licence}.")
        if "GCC-exception" in licence:
            # These packages hold only the exception. Binutils has the text that it amends.
            shutil.copytree(CONDA / "share/licenses/libstdc++", folder / name)
            binutils = next(x for x in packages if x["name"].startswith("binutils_impl"))
            shutil.copy(info_of(binutils) / "licenses/COPYING3", folder / name)
        else:
            shutil.copytree(info_of(package) / "licenses", folder / name)
        home = json.loads((info_of(package) / "about.json").read_text())["home"]
        version = f"{package['version']}, conda-forge's build {package['build']}"
        rows.append(f"| {name} | {version} | {licence} | {home} |")
    runtime = next(Path(sysconfig.get_path("purelib")).glob("nvidia_cuda_runtime-*.dist-info"))
    (folder / "cuda-runtime").mkdir()
    shutil.copy(next(runtime.rglob("[Ll][Ii][Cc]*.txt")), folder / "cuda-runtime")
    version = runtime.stem.partition("-")[2]
    rows.append(f"| cuda-runtime | {version} | NVIDIA's EULA | https://developer.nvidia.com |")
    (folder / "INDEX.md").write_text("\n".join(rows) + "\n")


def main(folder: Path, daemon: Path, cli: Path, *modules: Path) -> None:
    shutil.copytree(ROOT / "daemon-wheel", folder, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "LICENSE", folder)
    contents = folder / "opwell_daemon"
    for program in (daemon, cli):
        place(program, contents / "bin" / program.name, "$ORIGIN/../lib")
    for module in modules:
        place_module(module, contents / "lib/opwell")
    packages = [json.loads(path.read_text()) for path in sorted(CONDA.glob("conda-meta/*.json"))]
    names = place_libraries([daemon, cli, *modules], packages, contents / "lib") | {*HEADER_ONLY}
    write_licences(packages, names, folder / "third-party")
    (folder / "VERSION").write_text(output(contents / "bin/opwelld", "--version").split()[-1])


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
