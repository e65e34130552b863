"""A pipeline's crops, pads and flips."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from opwell._arrays import Array, as_sizes
from opwell._builders import Sizes
from opwell._pipeline.draws import Batch, Chance, PerImage, Uniform
from opwell._pipeline.mixin import Mixin

if TYPE_CHECKING:
    from opwell._pipeline.pipeline import Pipeline


@dataclass(frozen=True)
class AreaBox(PerImage):
    """For a crop in units of area, with an aspect ratio that is uniform in its logarithm."""

    scale: tuple[float, float]
    ratio: tuple[float, float]

    def values(self, batch: Batch) -> Array:
        low, high = ([0, 0, self.scale[i], np.log(self.ratio[i])] for i in (0, 1))
        boxes = Uniform(low, [1, 1, *high[2:]]).values(batch)
        boxes[:, 3] = np.exp(boxes[:, 3])
        return boxes


class CropMethods(Mixin):
    def center_crop(self, size: Sizes) -> Pipeline:
        """Crops the middle of each image. An image that is smaller than `size` is an error."""
        return self.crop([0.5, 0.5, *as_sizes(size, "size")], "placed")

    def random_crop(self, size: Sizes) -> Pipeline:
        """Crops at a random place. An image that is smaller than `size` is an error."""
        sizes = as_sizes(size, "size")
        return self.crop(Uniform([0, 0, *sizes], [1, 1, *sizes]), "placed")

    def random_resized_crop(
        self,
        size: Sizes,
        scale: tuple[float, float] = (0.08, 1.0),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
        **resizing: Any,
    ) -> Pipeline:
        """Crops a random fraction of the area at a random aspect ratio, and resizes that."""
        return self.crop(AreaBox(scale, ratio), "area").resize(size, **resizing)

    def random_flip(self, left_right: float = 0.5, up_down: float = 0.0) -> Pipeline:
        """Mirrors each image with these probabilities."""
        return self.flip(Chance(left_right), Chance(up_down))
