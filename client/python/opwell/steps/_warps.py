"""Projective warps."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from opwell._arrays import Array, per_item
from opwell._errors import InvalidArgumentError
from opwell._request import AttrValue, Items, Step
from opwell.steps._arguments import Sizes, colours, gradient_of, scalar, with_input_shape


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
    return Step("translate_xy", args={"translate_to": shifts, "replace": colours(replace)})


def shear_x(level: ArrayLike, replace: ArrayLike) -> Step:
    """Slants images along x, over the colour `replace`."""
    return Step("shear_x", args={"level": per_item(level, "level"), "replace": colours(replace)})


def shear_y(level: ArrayLike, replace: ArrayLike) -> Step:
    """Slants images along y, over the colour `replace`."""
    return Step("shear_y", args={"level": per_item(level, "level"), "replace": colours(replace)})


def transform_gradient(
    transforms: ArrayLike,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    input_shape: Sizes | None = None,
) -> Step:
    """From the gradient for that op's output, the gradient for its images of `input_shape`."""
    step = gradient_of(transform(transforms, interpolation, fill_mode))
    return step if input_shape is None else with_input_shape(step, input_shape)


def rotate_gradient(
    angles: ArrayLike, interpolation: str = "nearest", fill_mode: str = "constant"
) -> Step:
    """From the gradient for that op's output, the gradient for its images."""
    return gradient_of(rotate(angles, interpolation, fill_mode))


def translate_gradient(
    translations: ArrayLike, interpolation: str = "nearest", fill_mode: str = "constant"
) -> Step:
    """From the gradient for that op's output, the gradient for its images."""
    return gradient_of(translate(translations, interpolation, fill_mode))


def translate_xy_gradient(translate_to: ArrayLike) -> Step:
    """From the gradient for that op's output, the gradient for its images."""
    shifts = per_item(translate_to, "translate_to", 2)
    return Step("translate_xy_gradient", args={"translate_to": shifts})


def shear_x_gradient(level: ArrayLike) -> Step:
    """From the gradient for that op's output, the gradient for its images."""
    return Step("shear_x_gradient", args={"level": per_item(level, "level")})


def shear_y_gradient(level: ArrayLike) -> Step:
    """From the gradient for that op's output, the gradient for its images."""
    return Step("shear_y_gradient", args={"level": per_item(level, "level")})


def transform_matrix_gradient(
    gradient: Items,
    transforms: ArrayLike,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    fill_value: ArrayLike = 0.0,
) -> Step:
    """From that op's input, and `gradient` for its output, `[N, 8]` for its transforms."""
    forward = transform(transforms, interpolation, fill_mode, fill_value=fill_value)
    return gradient_of(forward, "matrix", gradient=gradient)


def rotate_angle_gradient(
    gradient: Items,
    angles: ArrayLike,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    fill_value: ArrayLike = 0.0,
) -> Step:
    """From that op's input, and `gradient` for its output, `[N]` for its angles."""
    forward = rotate(angles, interpolation, fill_mode, fill_value=fill_value)
    return gradient_of(forward, "angle", gradient=gradient)


def translate_shift_gradient(
    gradient: Items,
    translations: ArrayLike,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    fill_value: ArrayLike = 0.0,
) -> Step:
    """From that op's input, and `gradient` for its output, `[N, 2]` for its translations."""
    forward = translate(translations, interpolation, fill_mode, fill_value=fill_value)
    return gradient_of(forward, "shift", gradient=gradient)


def _sampling(interpolation: str, fill_mode: str, fill_value: ArrayLike) -> dict[str, AttrValue]:
    fill = scalar(fill_value, "fill_value")
    return {"interpolation": interpolation, "fill_mode": fill_mode, "fill_value": fill}
