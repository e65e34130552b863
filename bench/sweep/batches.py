"""The inputs of the sweep. Each differs from the training batch in one or two ways."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Batch:
    """With `mixed`, each side of each image is from half to one and a half times the given one."""

    name: str
    count: int
    height: int
    width: int
    channels: int = 3
    dtype: str = "uint8"
    mixed: bool = False

    def __str__(self) -> str:
        channels = {1: ", 1 channel", 3: "", 4: ", 4 channels"}[self.channels]
        return f"{self.dtype}, {self.name}{channels}"

    @property
    def white(self) -> float:
        return 255 if self.dtype == "uint8" else 1

    @property
    def shape(self) -> tuple[int, ...]:
        return self.count, self.height, self.width, self.channels

    @property
    def sizes(self) -> list[tuple[int, int]]:
        if not self.mixed:
            return [(self.height, self.width)] * self.count
        scales = np.random.default_rng(0).uniform(0.5, 1.5, (self.count, 2))
        return [(int(self.height * y), int(self.width * x)) for y, x in scales]

    def images(self) -> Any:
        """Random pixels: an array, or a list if the sizes are mixed."""
        random = np.random.default_rng(0)
        levels = (np.arange(256) * (self.white / 255)).astype(self.dtype)

        def pixels(*shape: int) -> Any:
            return levels[random.integers(0, 256, (*shape, self.channels), np.uint8)]

        if self.mixed:
            return [pixels(*size) for size in self.sizes]
        return pixels(self.count, self.height, self.width)


TRAIN = Batch("train", 256, 224, 224)
TRAIN_HALF = replace(TRAIN, dtype="float16")
TRAIN_FLOAT = replace(TRAIN, dtype="float32")
HD = Batch("HD", 16, 1080, 1920)
HD_FLOAT = replace(HD, dtype="float32")
PHOTOS = Batch("256 of 375x500", 256, 375, 500)
MIXED = Batch("mixed sizes", 256, 224, 224, mixed=True)
FEW = Batch("32 of 224x224", 32, 224, 224)

# The rows of these batches have the higher target.
MAIN = (TRAIN, TRAIN_FLOAT, HD, HD_FLOAT, PHOTOS)
EVERY = (
    *(TRAIN, TRAIN_HALF, TRAIN_FLOAT, HD, HD_FLOAT),
    *(replace(batch, channels=n) for batch in (TRAIN, TRAIN_FLOAT) for n in (1, 4)),
    Batch("256 of 223x223", 256, 223, 223),
    MIXED,
    Batch("4096 of 32x32", 4096, 32, 32),
    Batch("4 of 4K", 4, 2160, 3840),
)
DENSE = tuple(batch for batch in EVERY if not batch.mixed)
RGB = tuple(batch for batch in EVERY if batch.channels == 3)
# What torchvision's colour ops take.
ADJUSTABLE = tuple(batch for batch in EVERY if batch.channels < 4 and batch.dtype != "float16")
ADJUSTABLE_RGB = tuple(batch for batch in ADJUSTABLE if batch.channels == 3)


def of_bytes(batches: tuple[Batch, ...]) -> tuple[Batch, ...]:
    return tuple(batch for batch in batches if batch.dtype == "uint8")


def of_floats(batches: tuple[Batch, ...]) -> tuple[Batch, ...]:
    """The float32 ones, and the shapes of the uint8 ones in float32."""
    return tuple(dict.fromkeys(replace(batch, dtype="float32") for batch in batches))
