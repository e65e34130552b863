"""Steps for `Client.run` and `Client.apply`, whose items are [height, width, channels].

Each takes the arguments of the function of the same name in `opwell.image`, less the images.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from opwell._arrays import Array, as_numbers, per_item
from opwell._errors import InvalidArgumentError
from opwell._request import AttrValue, Step

__all__ = ["rotate", "shear_x", "shear_y", "transform", "translate", "translate_xy"]


def transform(
    transforms: ArrayLike,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    output_shape: Sequence[int] | Array | None = None,
    fill_value: ArrayLike = 0.0,
) -> Step:
    """Applies projective transforms, `[8]` or `[N, 8]`."""
    attrs = _sampling(interpolation, fill_mode, fill_value)
    if output_shape is not None:
        if np.shape(output_shape) != (2,):
            raise InvalidArgumentError(f"output_shape is {output_shape}; it must have 2 values")
        attrs["output_shape"] = list(output_shape)
    return Step("transform", attrs, {"transforms": per_item(transforms, "transforms", 8)})


def rotate(
    angles: ArrayLike,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    fill_value: ArrayLike = 0.0,
) -> Step:
    """Turns images counter-clockwise by `angles` radians, a scalar or `[N]`."""
    attrs = _sampling(interpolation, fill_mode, fill_value)
    return Step("rotate", attrs, {"angles": per_item(angles, "angles")})


def translate(
    translations: ArrayLike,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    fill_value: ArrayLike = 0.0,
) -> Step:
    """Shifts images by `[dx, dy]` or `[N, 2]`."""
    attrs = _sampling(interpolation, fill_mode, fill_value)
    return Step("translate", attrs, {"translations": per_item(translations, "translations", 2)})


def translate_xy(translate_to: ArrayLike, replace: ArrayLike) -> Step:
    """Shifts images by whole pixels, over the colour `replace`."""
    shifts = per_item(translate_to, "translate_to", 2)
    return Step("translate_xy", args={"translate_to": shifts, "replace": _colours(replace)})


def shear_x(level: ArrayLike, replace: ArrayLike) -> Step:
    """Slants images along x, over the colour `replace`."""
    return Step("shear_x", args={"level": per_item(level, "level"), "replace": _colours(replace)})


def shear_y(level: ArrayLike, replace: ArrayLike) -> Step:
    """Slants images along y, over the colour `replace`."""
    return Step("shear_y", args={"level": per_item(level, "level"), "replace": _colours(replace)})


def _sampling(interpolation: str, fill_mode: str, fill_value: ArrayLike) -> dict[str, AttrValue]:
    fill = as_numbers(fill_value, "fill_value")
    if fill.ndim != 0:
        raise InvalidArgumentError(f"fill_value has shape {list(fill.shape)}; it must be a scalar")
    return {"interpolation": interpolation, "fill_mode": fill_mode, "fill_value": float(fill)}


def _colours(replace: ArrayLike) -> Array:
    return np.atleast_2d(as_numbers(replace, "replace", np.float64))
