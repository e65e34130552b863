"""Copies HIP's headers, less what this CUDA no longer has, so that nvcc can build HIP code.

Usage: hip_headers.py NVCC HIP_INCLUDE_FOLDER OUTPUT_FOLDER
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

_HEADER = "hip/nvidia_detail/nvidia_hip_runtime_api.h"
_MOST_ROUNDS = 20


def _wrong_lines(nvcc: str, folder: Path) -> list[int]:
    (folder / "probe.cu").write_text("#include <hip/hip_runtime.h>\n")
    command = [nvcc, "-D__HIP_PLATFORM_NVIDIA__", "-w", f"-I{folder}", "-c", "probe.cu"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    found = re.findall(rf"{Path(_HEADER).name}\((\d+)\): error", done.stdout + done.stderr)
    if done.returncode != 0 and not found:
        sys.exit(done.stdout + done.stderr)
    return [int(number) - 1 for number in found]


def _blank(lines: list[str], wrong: int) -> None:
    """A statement if that is all that is wrong, and otherwise the function around it."""
    first = last = wrong
    if not re.match(r"\s+[\w>.-]+ = .*;( //.*)?$", lines[wrong]):
        while "inline" not in lines[first]:
            first -= 1
        first -= lines[first - 1].startswith("template")
        while not lines[last].startswith("}"):
            last += 1
    lines[first : last + 1] = [""] * (last + 1 - first)


def main(nvcc: str, source: Path, folder: Path) -> None:
    shutil.copytree(source / "hip", folder / "hip", dirs_exist_ok=True)
    lines = (folder / _HEADER).read_text().splitlines()
    for _ in range(_MOST_ROUNDS):
        if not (found := _wrong_lines(nvcc, folder)):
            return
        for wrong in found:
            if lines[wrong]:
                _blank(lines, wrong)
        (folder / _HEADER).write_text("\n".join(lines) + "\n")
    sys.exit("nvcc still refuses HIP's headers")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]).resolve())
