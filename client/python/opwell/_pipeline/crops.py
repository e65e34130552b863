"""A pipeline's crops, pads and flips, and how masks follow them and the resizes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from opwell._arrays import Array
from opwell._builders import BUILDERS, Sizes
from opwell._pipeline.draws import Batch, Chance, PerImage, Uniform
from opwell._pipeline.masks import mask_rule
from opwell._pipeline.mixin import Mixin
from opwell._request import Step

if TYPE_CHECKING:
    from opwell._pipeline.pipeline import Pipeline

ANYWHERE = Uniform((0, 0), (1, 1))
"""The `place` of a random crop or zoom."""


@dataclass(frozen=True)
class _AreaDraws(PerImage):
    """The `draws` of `random_area_crop`: a place, and an area and a ratio for each of ten tries."""

    def values(self, batch: Batch) -> Array:
        return batch.generator.random((batch.count, 22))


class CropMethods(Mixin):
    def random_crop(  # type: ignore[override]
        self,
        size: Sizes,
        padding: ArrayLike | PerImage | None = None,
        pad_if_needed: bool = False,
        fill: ArrayLike | PerImage = 0,
        padding_mode: str = "constant",
    ) -> Pipeline:
        """Pads each image, and crops it at a random place, as torchvision's `RandomCrop` does.

        Args:
            size: the crop's height and width.
            padding: the pixels to add first, as for `pad`.
            pad_if_needed: pad an image that is still too small, on both sides, by the whole
                shortfall. Otherwise such an image is an error.
            fill: the value of constant padding, as one value or one for each channel.
            padding_mode: "constant", "edge", "reflect" or "symmetric".
        """
        padding = 0 if padding is None else padding
        build = BUILDERS["random_crop"]
        return self.then(build, size, ANYWHERE, padding, pad_if_needed, fill, padding_mode)

    def random_resized_crop(
        self,
        size: Sizes,
        scale: tuple[float, float] = (0.08, 1.0),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
        **resizing: Any,
    ) -> Pipeline:
        """Crops a random box, sampled as in torchvision's `RandomResizedCrop`, and resizes it.

        Args:
            size: the result's height and width.
            scale: the range of the box's area, as fractions of the image's.
            ratio: the range of the box's width / height.
            resizing: further arguments of `resize`.
        """
        return self.random_area_crop(_AreaDraws(), scale, ratio).resize(size, **resizing)

    def letterbox(
        self,
        size: Sizes,
        fill: ArrayLike | PerImage = 114,
        method: str = "bilinear",
        antialias: bool = True,
    ) -> Pipeline:
        """Resizes each image to fit inside `size`, and pads it evenly to that size with `fill`.

        The result keeps the input's dtype. An odd pixel of padding goes at the bottom or the right.
        """
        fitted = self.resize(size, method, True, antialias, convention="torchvision")
        return fitted.center_crop(size, pad_if_needed=True, fill=fill)

    def random_flip(self, left_right: float = 0.5, up_down: float = 0.0) -> Pipeline:
        """Mirrors each image with these probabilities."""
        return self.flip(Chance(left_right), Chance(up_down))


@mask_rule("crop", "random_area_crop", "flip")
def _unchanged(step: Step, fill: int) -> Step:
    return step


@mask_rule("center_crop", "random_crop", "pad", "zoom_out")
def _with_fill(step: Step, fill: int) -> Step:
    return Step(step.op, step.attrs, {**step.args, "fill": np.array([[fill]])})


@mask_rule("resize", "resize_side", "resize_by")
def _nearest(step: Step, fill: int) -> Step:
    is_exact = str(step.attrs.get("method")).lower() == "nearest_exact"
    method = "nearest_exact" if is_exact else "nearest"
    return Step(step.op, {**step.attrs, "method": method, "dtype": "auto"}, step.args)
