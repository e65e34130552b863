"""From JPEG files to a training batch, against DALI and PyTorch's DataLoader."""

import functools
import io
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import opwell
from bench import calls
from bench.jpeg_files import files_under, given_or_varied
from bench.kernel_timer import require
from bench.loaders import BATCH, MEAN, MODELS, SIDE, STD, Runs, compared
from bench.report import Row
from bench.timing import gpu_microseconds

_CHAIN = (
    "--op=decode_image:channels=3",
    "--op=crop:units=area,box=uniform([0,0,0.08,0.75],[1,1,1,1.333])",
    f"--op=resize:size={SIDE},antialias=true",
    "--op=flip:left_right=chance(0.5)",
    f"--op=normalize:mean={MEAN},std={STD},scale={1 / 255},dtype=float16",
)
_NAMES = {"none": "the recipe", "resnet18": "ResNet-18", "resnet50": "ResNet-50"}
_PEERS = {"synthetic": "synthetic data", "dali": "DALI", "dataloader": "PyTorch's DataLoader"}
_FEW_CORES, _MOST_CORES = 4, 16
_TRAINING_TARGETS: dict[tuple[str, str], float] = {
    ("resnet18", "synthetic"): 0.85,
    ("resnet50", "synthetic"): 0.95,
    ("resnet18", "dali"): 1,
    ("resnet50", "dali"): 1,
}


def _require_pillows_pixels(files: list[Path]) -> None:
    decode = opwell.Pipeline().decode_image(3)
    for path, picture in zip(files, decode.run(files).outputs[0], strict=True):
        with Image.open(path) as expected:
            # Pillow rounds CMYK where TensorFlow truncates.
            error = np.abs(picture.astype(int) - np.asarray(expected.convert("RGB"))).max()
            require(error <= (expected.mode == "CMYK"), str(path))


def _loader_rows(runs: Runs, cores: int) -> Iterator[Row]:
    targets = _TRAINING_TARGETS | {("none", "dali"): 3 if cores > _FEW_CORES else 2.5}
    for model in MODELS:
        what = f"{_NAMES[model]}, `opwell.torch.DataLoader`, {cores} cores"
        for loader, name in _PEERS.items():
            cpu_target = 0.5 if (model, loader) == ("none", "dali") else None
            pair = runs.best("opwell", model), runs.best(loader, model)
            yield from compared(what, *pair, name, targets.get((model, loader)), cpu_target)
    what = f"the recipe with TrivialAugmentWide, `opwell.torch.DataLoader`, {cores} cores"
    yield from compared(what, runs.best("opwell+ta"), runs.best("dali+ta"), "DALI", 3)
    what = f"the recipe, a `Pipeline` on 4 Python threads and `.cuda()`, {cores} cores"
    yield from compared(what, runs.best("threads"), runs.best("dali"), "DALI")


def _pcie_images_per_second() -> float:
    """The bus's ceiling: finished batches going to pinned host memory, with nothing coming in."""
    device = torch.randn(BATCH, SIDE, SIDE, 3, device="cuda").half()
    host = device.cpu().pin_memory()
    return BATCH / gpu_microseconds(lambda: host.copy_(device, non_blocking=True)) * 1e6


def _cpp_rows(programs: Path, folder: Path, dali: float) -> Iterator[Row]:
    load = functools.partial(calls.load, programs)
    recipe = functools.partial(load, str(folder), f"--batch={BATCH}", "--concurrency=4", *_CHAIN)
    recipe("--check", seconds=1)
    ours, bus = recipe()["items_per_second"], _pcie_images_per_second()
    what = "the recipe from 4 C++ callers, files in shared memory, to host memory"
    # Either target will do.
    bus_is_limit = ours < 4 * dali and ours >= 0.9 * bus
    yield Row(what, ours, "DALI", dali, "images/s", ours / dali, None if bus_is_limit else 4)
    yield Row(what, ours, "PCIe", bus, "images/s", ours / bus, 0.9 if bus_is_limit else None)

    with ThreadPoolExecutor() as threads:
        loud = threads.submit(recipe, seconds=6)
        time.sleep(2)
        p99 = load("--rate=200", "--connections=1")["latency_us"]["p99"] / 1e3
        loud.result()
    yield Row("p99 of single images during that load", p99, "the budget", 5, "ms", p99 / 5, 1, True)


def _odd_file_rows(files: list[Path]) -> Iterator[Row]:
    """What one slow file adds to a batch, beside libjpeg's time for that file alone."""
    batch = [files[i % len(files)].read_bytes() for i in range(BATCH)]
    photo = Image.open(files[0]).convert("RGB").resize((4000, 3000))
    grain = np.random.default_rng(0).integers(0, 16, (3000, 4000, 1), np.uint8)
    photo = Image.fromarray(np.minimum(np.asarray(photo), 239) + grain)
    kinds = {
        "progressive": (photo, {"progressive": True}),
        "baseline": (photo, {}),
        "white": (Image.new("RGB", photo.size, "white"), {"optimize": True}),
    }
    on_host = opwell.Pipeline().decode_image(3, decoder="libjpeg").resize(SIDE, antialias=True)
    on_any = opwell.Pipeline().decode_image(3).resize(SIDE, antialias=True)
    for kind, (picture, options) in kinds.items():
        picture.save(file := io.BytesIO(), "JPEG", quality=90, **options)
        usual, slowed, alone = calls.median_seconds(
            functools.partial(on_any, batch),
            functools.partial(on_any, [file.getvalue(), *batch[1:]]),
            functools.partial(on_host, [file.getvalue()]),
            runs=7,
        )
        what = f"a batch of {1e3 * usual:.0f} ms with one {kind} 4000x3000 file"
        both = 1e3 * (usual + alone)
        peer = "the batch, then that file on the host"
        yield Row(what, 1e3 * slowed, peer, both, "ms", 1e3 * slowed / both, 1.1, True)


def _measure(programs: Path, folder: Path) -> Iterator[Row]:
    files, most_cores = files_under(folder), min(len(os.sched_getaffinity(0)), _MOST_CORES)
    runs = {}
    for cores in dict.fromkeys([most_cores, min(most_cores, _FEW_CORES)]):
        extras = ["opwell+ta", "dali+ta", "threads"] if cores == most_cores else []
        runs[cores] = Runs(programs, folder, cores, ["opwell", *_PEERS, *extras])
        yield from _loader_rows(runs[cores], cores)
    serve = functools.partial(opwell.serve, "cuda:0", executable=programs / "opwelld")
    with serve():
        _require_pillows_pixels(files[:1000])
        yield from _odd_file_rows(files)
    if dali := runs[most_cores].best("dali"):
        with serve():
            yield from _cpp_rows(programs, folder, dali.images_per_second)
    if any(each.failed for each in runs.values()):
        raise RuntimeError("a loader failed, so its rows are missing")


def measure(programs: Path, folder: Path | None) -> Iterator[Row]:
    with given_or_varied(folder) as chosen:
        yield from _measure(programs, chosen)
