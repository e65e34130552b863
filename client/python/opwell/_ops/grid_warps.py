"""The warps that follow torchvision. They are steps of pipelines, and have no gradient."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opwell._arrays import as_numbers
from opwell._builders import custom_builder, make_step
from opwell._request import Step
from opwell._specs import UNKNOWN


def _fill(fill: ArrayLike | None) -> ArrayLike:
    return () if fill is None else fill


def _pair(value: Any) -> Any:
    return (value, value) if value is not UNKNOWN and np.ndim(value) == 0 else value


@custom_builder
def affine_step(
    angle: ArrayLike = 0,
    translate: ArrayLike = (0, 0),
    scale: ArrayLike = 1,
    shear: ArrayLike = (0, 0),
    center: ArrayLike = (0.5, 0.5),
    interpolation: str = "nearest",
    fill: ArrayLike | None = None,
    *,
    translate_units: str = "pixels",
    center_units: str = "fractions",
    expand: bool = False,
) -> Step:
    """Shears, scales and rotates images about a centre, then shifts them, as torchvision does.

    The numbers are one for all items, or one for each.

    Args:
        angle: clockwise, in degrees.
        translate: (x, y), to the right and down.
        scale: the magnification.
        shear: the angles along x and along y, in degrees.
        center: (x, y) of the point that stays in place, from the top left corner.
        interpolation: "nearest", for any dtype, or "bilinear".
        fill: the colour outside the image. None is zeros, but as in torchvision, any other fill
            makes bilinear sampling fade the image's edge twice.
        translate_units: "pixels", or fractions of the width and height. Those are truncated to
            whole pixels by "fractions", and rounded by "rounded_fractions".
        center_units: "fractions" of the width and height, or "pixels".
        expand: sizes the output to hold the whole image, given the default centre and no shift.
    """
    return make_step(
        "affine",
        angle=angle,
        translate=translate,
        scale=scale,
        shear=shear,
        center=center,
        interpolation=interpolation,
        fill=_fill(fill),
        translate_units=translate_units,
        center_units=center_units,
        expand=expand,
    )


@custom_builder
def perspective_step(
    insets: ArrayLike,
    interpolation: str = "bilinear",
    fill: ArrayLike | None = 0,
    *,
    units: str = "pixels",
    distortion_scale: float = 0.5,
) -> Step:
    """Moves the four corners of each image, and warps it to fit them, as torchvision does.

    Args:
        insets: `[8]` or `[N, 8]`: how far each corner moves inwards, as x and y for the top left,
            the top right, the bottom right and the bottom left.
        interpolation: "bilinear", or "nearest", for any dtype.
        fill: as for `affine`.
        units: "pixels", or "quantiles" from 0 to 1, which pick evenly among the whole numbers of
            pixels up to `distortion_scale` times half the side.
        distortion_scale: from 0 to 1.
    """
    return make_step(
        "perspective",
        insets=insets,
        interpolation=interpolation,
        fill=_fill(fill),
        units=units,
        distortion_scale=distortion_scale,
    )


@custom_builder
def elastic_step(
    seed: ArrayLike,
    alpha: ArrayLike = 50,
    sigma: ArrayLike = 5,
    interpolation: str = "bilinear",
    fill: ArrayLike | None = 0,
) -> Step:
    """Displaces each pixel by smoothed random noise, as torchvision's `ElasticTransform` does.

    Args:
        seed: a whole number below 2**53 that decides the noise, or one for each item.
        alpha: the strength, or (x, y). The noise spans this many pixels before it is smoothed.
        sigma: the standard deviation of the smoothing in pixels, or (x, y).
        interpolation: "bilinear", or "nearest", for any dtype.
        fill: as for `affine`.
    """
    step = make_step(
        "elastic",
        seed=seed,
        alpha=_pair(alpha),
        sigma=_pair(sigma),
        interpolation=interpolation,
        fill=_fill(fill),
    )
    if seed is UNKNOWN:
        return step
    # Other scalars are rounded to float32, which would make neighbouring seeds equal.
    seeds = np.atleast_1d(as_numbers(seed, "seed", np.float64))
    return replace(step, args={**step.args, "seed": seeds})
