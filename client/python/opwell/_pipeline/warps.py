"""A pipeline's random warping steps, and how masks follow each warp."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from opwell._arrays import Array, as_numbers
from opwell._errors import InvalidArgumentError
from opwell._pipeline.draws import Uniform
from opwell._pipeline.masks import mask_rule
from opwell._pipeline.mixin import Mixin
from opwell._request import Step

if TYPE_CHECKING:
    from opwell._pipeline.pipeline import Pipeline


class WarpMethods(Mixin):
    def random_rotation(
        self,
        degrees: float | Sequence[float],
        interpolation: str = "nearest",
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: ArrayLike | None = 0,
    ) -> Pipeline:
        """Rotates each image, as torchvision's `RandomRotation` does.

        Args:
            degrees: the counter-clockwise angle's (least, most), or d for (-d, d).
            interpolation: "nearest" or "bilinear".
            expand: sizes each output to hold its whole image, so that their sizes differ.
            center: (x, y) in pixels from the top left corner; by default the middle.
            fill: as for `affine`.
        """
        least, most = _angles(degrees, "degrees", 2)
        return self.affine(
            Uniform(-least, -most),
            interpolation=interpolation,
            fill=fill,
            expand=expand,
            **_center(center),
        )

    def random_affine(
        self,
        degrees: float | Sequence[float] = 0,
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: float | Sequence[float] | None = None,
        interpolation: str = "nearest",
        fill: ArrayLike | None = 0,
        center: Sequence[float] | None = None,
    ) -> Pipeline:
        """Shears, scales, rotates and shifts each image, as torchvision's `RandomAffine` does.

        Args:
            degrees: the clockwise angle's (least, most), or d for (-d, d).
            translate: the largest shifts either way, as fractions of the width and the height.
            scale: the magnification's (least, most).
            shear: degrees along x, in the form of `degrees`; or (least, most) along x and along y.
            interpolation: "nearest" or "bilinear".
            fill: as for `affine`.
            center: (x, y) in pixels from the top left corner; by default the middle.
        """
        shifts = _numbers((0, 0) if translate is None else translate, "translate", 2)
        if shifts.min() < 0 or shifts.max() > 1:
            raise InvalidArgumentError(f"translate is {shifts.tolist()}; each must be from 0 to 1")
        scales = _numbers((1, 1) if scale is None else scale, "scale", 2)
        if scales.min() <= 0:
            raise InvalidArgumentError(f"scale is {scales.tolist()}; each must be positive")
        shears = np.append(_angles(0 if shear is None else shear, "shear", 2, 4), (0, 0))[:4]
        return self.affine(
            Uniform(*_angles(degrees, "degrees", 2)),
            Uniform(-shifts, shifts),
            Uniform(*scales),
            Uniform(shears[::2], shears[1::2]),
            interpolation=interpolation,
            fill=fill,
            translate_units="rounded_fractions",
            **_center(center),
        )

    def random_perspective(
        self,
        distortion_scale: float = 0.5,
        p: float = 0.5,
        interpolation: str = "bilinear",
        fill: ArrayLike | None = 0,
    ) -> Pipeline:
        """With probability `p`, moves the corners inwards, as torchvision's `RandomPerspective`.

        Each moves by up to `distortion_scale` times half the width, and the same for the height.
        """
        if not 0 <= distortion_scale <= 1:
            raise InvalidArgumentError(
                f"distortion_scale is {distortion_scale}; it must be from 0 to 1"
            )
        warp = self._empty().perspective(
            Uniform(8 * [0], 1),
            interpolation,
            fill,
            units="quantiles",
            distortion_scale=distortion_scale,
        )
        return self.maybe(p, warp)

    def random_elastic(
        self,
        alpha: float | Sequence[float] = 50,
        sigma: float | Sequence[float] = 5,
        interpolation: str = "bilinear",
        fill: ArrayLike | None = 0,
    ) -> Pipeline:
        """`elastic` with a new seed for each image, as torchvision's `ElasticTransform`."""
        return self.elastic(Uniform(0, 2**53), alpha, sigma, interpolation, fill)


def _numbers(value: ArrayLike, name: str, *lengths: int) -> Array:
    numbers = as_numbers(value, name, np.float64)
    if numbers.ndim != 1 or len(numbers) not in lengths or not np.isfinite(numbers).all():
        count = " or ".join(map(str, lengths))
        raise InvalidArgumentError(
            f"{name} is {numbers.tolist()}; it must be {count} finite numbers"
        )
    return numbers


def _angles(value: ArrayLike, name: str, *lengths: int) -> Array:
    """Pairs of (least, most)."""
    numbers = as_numbers(value, name, np.float64)
    bounds = _numbers(numbers if numbers.ndim else [-numbers, numbers], name, *lengths)
    if (bounds[::2] > bounds[1::2]).any():
        raise InvalidArgumentError(
            f"{name} is {numbers.tolist()}; it must be a range from least to most, or one number "
            "that is not negative"
        )
    return bounds


def _center(center: Sequence[float] | None) -> dict[str, Any]:
    if center is None:
        return {}
    return {"center": _numbers(center, "center", 2), "center_units": "pixels"}


def _changed(step: Step, attrs: dict[str, Any], **colors: int) -> Step:
    args = {name: np.array([[color]], np.float64) for name, color in colors.items()}
    return dataclasses.replace(step, attrs={**step.attrs, **attrs}, args={**step.args, **args})


@mask_rule("affine", "perspective", "elastic")
def _with_fill(step: Step, fill: int) -> Step:
    return _changed(step, {"interpolation": "nearest"}, fill=fill)


@mask_rule("transform", "rotate", "translate")
def _with_fill_value(step: Step, fill: int) -> Step:
    return _changed(step, {"interpolation": "nearest", "fill_value": float(fill)})


@mask_rule("translate_xy", "shear_x", "shear_y")
def _with_replace(step: Step, fill: int) -> Step:
    return _changed(step, {}, replace=fill)
