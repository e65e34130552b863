"""From JPEG files on disk to a trainer's batches, through each loader in turn.

    python -m bench.loaders FOLDER CORES [--loader NAME]... [--model NAME]...

It keeps itself and its children to that many cores, and prints a line of JSON for each measurement.
CPU time is that of the whole host, the trainer's included. "+ta" adds TrivialAugmentWide to the
recipe, and the loaders whose names start with "cpu" use no GPU.
"""

import argparse
import collections
import contextlib
import functools
import gc
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torchvision
from torchvision.transforms import v2

import opwell
import opwell.torch
from bench.jpeg_files import files_under
from bench.report import Row
from opwell._pipeline.prefetch import DEFAULT_PREFETCH

BATCH, SIDE = 256, 224
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
MODELS = ("none", "resnet18", "resnet50")
RECIPE = (
    opwell.Pipeline()
    .decode_image(3)
    .random_resized_crop(SIDE, antialias=True)
    .random_flip()
    .normalize(MEAN, STD, 1 / 255, "float16")
)
# The shares of the files that DALI gives to the card's JPEG engines. The best depends on the cores.
DALI_ENGINE_LOADS = (0.65, 0.8, 1.0)
_IMAGENET_FILES = 1_281_167

Batches = Iterator[Any]


@contextlib.contextmanager
def _synthetic(files: list[str], cores: int) -> Iterator[Batches]:
    batch = torch.randn(BATCH, SIDE, SIDE, 3, device="cuda").half()
    yield itertools.repeat(batch.permute(0, 3, 1, 2))


@contextlib.contextmanager
def _dali(
    files: list[str], cores: int, engine_load: float, augments: bool = False
) -> Iterator[Batches]:
    from nvidia.dali import fn, pipeline_def, types  # noqa: PLC0415 - the others run without it
    from nvidia.dali.auto_aug import trivial_augment  # noqa: PLC0415
    from nvidia.dali.plugin.pytorch import DALIGenericIterator  # noqa: PLC0415

    # So that an epoch's end is rare, as in a real data set.
    files = files * max(10_000 // len(files), 1)

    def graph() -> Any:
        data, _ = fn.readers.file(files=files, labels=[0] * len(files), random_shuffle=True)
        images = fn.decoders.image_random_crop(
            data,
            device="mixed",
            hw_decoder_load=engine_load,
            preallocate_width_hint=2560,
            preallocate_height_hint=2560,
            random_area=[0.08, 1.0],
        )
        images = fn.resize(images, size=[SIDE, SIDE])
        if augments:
            images = trivial_augment.trivial_augment_wide(images)
        return fn.crop_mirror_normalize(
            images,
            dtype=types.FLOAT16,
            output_layout="HWC",
            mirror=fn.random.coin_flip(),
            mean=[255 * each for each in MEAN],
            std=[255 * each for each in STD],
        )

    pipeline = pipeline_def(
        batch_size=BATCH,
        num_threads=max(2, cores - 2),
        device_id=0,
        prefetch_queue_depth=3,
        enable_conditionals=augments,
    )(graph)()
    yield (batch[0]["x"].permute(0, 3, 1, 2) for batch in DALIGenericIterator(pipeline, ["x"]))


def _transform(augments: bool = False, normalizes: bool = True) -> Any:
    steps = [v2.RandomResizedCrop(SIDE), v2.RandomHorizontalFlip()]
    steps += [v2.TrivialAugmentWide(interpolation=v2.InterpolationMode.BILINEAR)] * augments
    ending = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
    return v2.Compose(steps + ending * normalizes)


class _Files(torch.utils.data.Dataset):
    """It decodes to tensors, which is faster than an ImageFolder's way through Pillow."""

    def __init__(self, files: list[str], transform: Any) -> None:
        self._files, self._transform = files, transform

    def __len__(self) -> int:
        return 1 << 22

    def __getitem__(self, i: int) -> Any:
        return self._transform(
            torchvision.io.decode_image(self._files[i % len(self._files)], "RGB")
        )


@contextlib.contextmanager
def _dataloader(files: list[str], cores: int) -> Iterator[Batches]:
    """At its best: uint8 through the workers, and normalized on the GPU."""
    mean, std = (255 * torch.tensor(x, device="cuda").half().view(3, 1, 1) for x in (MEAN, STD))
    dataset = _Files(files, _transform(normalizes=False))
    loader = torch.utils.data.DataLoader(dataset, BATCH, num_workers=cores, pin_memory=True)
    normalized = ((batch.cuda(non_blocking=True).half() - mean) / std for batch in loader)
    yield (batch.contiguous(memory_format=torch.channels_last) for batch in normalized)


@contextlib.contextmanager
def _cpu_dataloader(files: list[str], cores: int) -> Iterator[Batches]:
    yield iter(torch.utils.data.DataLoader(_Files(files, _transform()), BATCH, num_workers=cores))


def _image_folder(files: list[str], root: Path, transform: Any) -> Any:
    """Links to the files, listed over and over until there are as many as in ImageNet."""
    for index, file in enumerate(files):
        (root / str(index % 100)).mkdir(exist_ok=True)
        (root / str(index % 100) / f"{index}.jpg").symlink_to(os.path.abspath(file))
    dataset = torchvision.datasets.ImageFolder(root, transform)
    dataset.samples *= max(_IMAGENET_FILES // len(files), 1)
    return dataset


@contextlib.contextmanager
def _opwell(
    files: list[str], cores: int, augments: bool = False, device: str = "cuda"
) -> Iterator[Batches]:
    """The one changed line, with the daemon's default flags. Its batches are float32."""
    with tempfile.TemporaryDirectory() as root, opwell.serve(device.replace("cuda", "cuda:0")):
        dataset = _image_folder(files, Path(root), _transform(augments))
        loader = opwell.torch.DataLoader(dataset, batch_size=BATCH, shuffle=True, device=device)
        batches = (images for _ in itertools.count() for images, _labels in loader)
        with contextlib.closing(batches):
            yield batches
        print(loader.waits, file=sys.stderr)


@contextlib.contextmanager
def _threads(files: list[str], cores: int) -> Iterator[Batches]:
    """Four threads call the pipeline on paths, six batches ahead, and upload its results."""
    side_stream = torch.cuda.Stream()

    def load(seed: int) -> Any:
        chosen = [files[i] for i in np.random.default_rng(seed).integers(len(files), size=BATCH)]
        with torch.cuda.stream(side_stream):
            return torch.from_numpy(RECIPE(chosen, seed=seed)).cuda()

    def batches() -> Batches:
        ahead = collections.deque(threads.submit(load, seed) for seed in range(6))
        for seed in itertools.count(6):
            ahead.append(threads.submit(load, seed))
            batch = ahead.popleft().result()
            batch.record_stream(torch.cuda.current_stream())
            yield batch.permute(0, 3, 1, 2)

    with opwell.serve("cuda:0"), ThreadPoolExecutor(4) as threads:
        yield batches()


_LOADERS: dict[str, Callable[[list[str], int], Any]] = {
    "synthetic": _synthetic,
    "opwell": _opwell,
    "opwell+ta": functools.partial(_opwell, augments=True),
    "threads": _threads,
    **{f"dali:{x}": functools.partial(_dali, engine_load=x) for x in DALI_ENGINE_LOADS},
    **{
        f"dali+ta:{x}": functools.partial(_dali, engine_load=x, augments=True)
        for x in DALI_ENGINE_LOADS
    },
    "dataloader": _dataloader,
    "cpu-opwell": functools.partial(_opwell, device="cpu"),
    "cpu-dataloader": _cpu_dataloader,
}
# The others are measured only alone.
_TRAINED = ("synthetic", "opwell", "dali", "dataloader")


class Figures(NamedTuple):
    images_per_second: float
    cpu_microseconds: float


class Runs:
    """Runs this program. A loader's name stands for all of its settings."""

    def __init__(self, programs: Path, folder: Path, cores: int, loaders: Iterable[str]) -> None:
        printed = subprocess.run(
            [sys.executable, "-m", "bench.loaders", str(folder), str(cores)]
            + [f"--loader={name}" for name in loaders],
            cwd=Path(__file__).parents[1],
            env=os.environ | {"OPWELLD": str(programs / "opwelld")},
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        )
        self.failed = printed.returncode != 0
        self._runs = [json.loads(x) for x in printed.stdout.splitlines() if x.startswith("{")]

    def best(self, loader: str, model: str = "none") -> Figures | None:
        """The highest rate and the least CPU time, each over all of the loader's settings."""
        own = [x for x in self._runs if (_family(x["loader"]), x["model"]) == (loader, model)]
        if not own:
            return None
        return Figures(
            max(x["images_per_second"] for x in own), min(x["cpu_microseconds"] for x in own)
        )


def compared(
    what: str,
    ours: Figures | None,
    peer: Figures | None,
    peer_name: str,
    target: float | None = None,
    cpu_target: float | None = None,
) -> Iterator[Row]:
    """A row for the rates and one for the CPU times, if both loaders ran."""
    if ours and peer:
        (rate, cpu), (peer_rate, peer_cpu) = ours, peer
        yield Row(what, rate, peer_name, peer_rate, "images/s", rate / peer_rate, target)
        what = f"{what}, host CPU an image"
        yield Row(what, cpu, peer_name, peer_cpu, "µs", cpu / peer_cpu, cpu_target, True)


def _family(loader: str) -> str:
    return loader.partition(":")[0]


@functools.cache
def _training_step(name: str) -> Callable[[Any], None]:
    if name == "none":
        return lambda batch: None
    model = getattr(torchvision.models, name)().cuda().to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9, fused=True)
    labels = torch.randint(1000, (BATCH,), device="cuda")

    def step(batch: Any) -> None:
        with torch.autocast("cuda", torch.float16):
            loss = torch.nn.functional.cross_entropy(model(batch), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return step


def _busy_seconds() -> float:
    fields = Path("/proc/stat").read_text().split(maxsplit=9)[1:9]
    user, nice, system, _idle, _iowait, interrupts, soft_interrupts, stolen = map(int, fields)
    return (user + nice + system + interrupts + soft_interrupts + stolen) / os.sysconf("SC_CLK_TCK")


def _rate(batches: Batches, step: Callable[[Any], None], seconds: float, burst: int) -> Figures:
    """It takes a whole number of bursts of batches."""
    synchronize = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None
    synchronize()
    start, busy, images = time.perf_counter(), _busy_seconds(), 0
    while time.perf_counter() - start < seconds:
        for _ in range(burst):
            step(next(batches))
        images += burst * BATCH
    synchronize()
    return Figures(images / (time.perf_counter() - start), 1e6 * (_busy_seconds() - busy) / images)


def _measure(loader: str, models: Iterable[str], files: list[str], cores: int) -> None:
    # Batches that share the cores all arrive at about the same time.
    burst = cores if "dataloader" in loader else DEFAULT_PREFETCH + 1 if "cpu" in loader else 1
    warm_up, seconds = (1.5, 3.5) if "dataloader" in loader or "cpu" in loader else (1, 2)
    with _LOADERS[loader](files, cores) as batches:
        for model in models:
            if (loader, model) == ("synthetic", "none"):
                continue
            step = _training_step(model)
            for _ in range(burst):
                step(next(batches))
            _rate(batches, step, warm_up, burst)
            figures = _rate(batches, step, seconds, burst)._asdict()
            line = json.dumps({"cores": cores, "loader": loader, "model": model, **figures})
            print(line, flush=True)
            # For whoever is watching a long run.
            if not sys.stdout.isatty():
                print(line, file=sys.stderr, flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.loaders", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cores", type=int)
    parser.add_argument("--loader", choices=sorted(set(map(_family, _LOADERS))), action="append")
    parser.add_argument("--model", choices=MODELS, action="append")
    options = parser.parse_args()
    # Every thread, since importing has started some.
    cores = sorted(os.sched_getaffinity(0))[: options.cores]
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), cores)
    torch.set_num_threads(1)
    torch.backends.cudnn.benchmark = True
    files, failed = [str(path) for path in files_under(options.folder)], False
    for loader in _LOADERS:
        if options.loader and _family(loader) not in options.loader:
            continue
        models = options.model or (MODELS if _family(loader) in _TRAINED else ["none"])
        try:
            _measure(loader, models, files, len(cores))
        except Exception:  # One loader's failure should not cost the others' figures.
            traceback.print_exc()
            failed = True
        # No loader may still be running beside the next.
        gc.collect()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
