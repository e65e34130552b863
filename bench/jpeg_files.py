"""The files of the JPEG benchmark: a folder of real ones, or a varied set like them."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

_PHOTOS = Path(__file__).parents[1] / "examples/images"


def files_under(folder: Path) -> list[Path]:
    files = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if not files:
        raise FileNotFoundError(f"{folder} has no .jpg or .jpeg file")
    return files


@contextlib.contextmanager
def given_or_varied(folder: Path | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as made:
        if folder is None:
            write_varied_files(Path(made))
        yield (folder or Path(made)).resolve()


def write_varied_files(folder: Path, count: int = 500) -> None:
    """As in ImageNet: mostly 500x375 and 4:4:4, of high quality, each with its own tables."""
    random = np.random.default_rng(0)
    photos = [Image.open(_PHOTOS / name).convert("RGB") for name in ("coffee.png", "rocket.jpg")]
    for i in range(count):
        photo = photos[i % len(photos)]
        longer = random.choice([160, 320, 500, 800, 1600], p=[0.04, 0.1, 0.8, 0.05, 0.01])
        size = [int(longer), int(longer * random.uniform(0.6, 1))][:: random.choice([1, 1, 1, -1])]
        left, top = random.uniform(0, 0.3, 2) * photo.size
        box = (left, top, left + 0.7 * photo.width, top + 0.7 * photo.height)
        pixels = np.asarray(photo.resize((size[0], size[1]), box=box), float)
        pixels += random.normal(0, random.uniform(0, 9), (*pixels.shape[:2], 1))
        picture = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
        picture.convert("L" if random.random() < 0.02 else "RGB").save(
            folder / f"{i}.jpg",
            quality=int(random.choice([75, 90, 96, 99], p=[0.1, 0.1, 0.75, 0.05])),
            subsampling=int(random.choice([0, 1, 2], p=[0.78, 0.01, 0.21])),
            optimize=True,
        )
