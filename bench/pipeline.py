"""From JPEG files to a training batch, against decoding alone."""

import io
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
import torchvision
from PIL import Image

import opwell
from bench.kernels import require
from bench.report import Row
from bench.timing import gpu_microseconds

_BATCH, _CALLERS, _CALLS = 256, 4, 40


def measure(programs: Path) -> Iterator[Row]:
    with Image.open(Path(__file__).parents[1] / "examples/images/coffee.png") as photo:
        file = io.BytesIO()
        photo.convert("RGB").resize((500, 375)).save(file, "JPEG", quality=90)
    files = [file.getvalue()] * _BATCH
    tensors = [torch.frombuffer(bytearray(each), dtype=torch.uint8) for each in files]
    peer = (
        _BATCH
        / gpu_microseconds(lambda: torchvision.io.decode_jpeg(tensors, device="cuda"), 3)
        * 1e6
    )

    with opwell.serve("cuda:0", executable=programs / "opwelld"):
        expected = np.asarray(Image.open(file), int)
        for decoder, most_error in (("auto", 2), ("libjpeg", 0)):
            decode = opwell.Pipeline().decode_image(3, decoder=decoder)
            require(np.abs(decode(files) - expected).mean() <= most_error, "decode")
            ours = _images_per_second(decode, files)
            what = f"JPEG 500x375: decode ({decoder}), crop, resize, rotate, normalize"
            target = 1 if decoder == "auto" else None
            yield Row(
                what,
                ours,
                "torchvision's nvJPEG decode alone",
                peer,
                "images/s",
                ours / peer,
                target,
            )


def _images_per_second(decode: opwell.Pipeline, files: list[bytes]) -> float:
    train = (
        decode.random_resized_crop(224)
        .rotate(opwell.Uniform(-0.5, 0.5), "bilinear")
        .normalize(127.5, 127.5, dtype="float16")
    )
    with ThreadPoolExecutor(_CALLERS) as threads:
        # The first round warms up.
        for _ in range(2):
            start = time.perf_counter()
            images = sum(threads.map(lambda seed: len(train(files, seed=seed)), range(_CALLS)))
    return images / (time.perf_counter() - start)
