"""Steps for `Client.run` and `Client.apply`, whose items are [height, width, channels].

Each takes the arguments of the function of the same name in `opwell.image`, less the images.
Gradients are steps of their own, on floats.
"""

import contextlib
import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from opwell._arrays import Array, as_numbers, as_sizes, per_item
from opwell._errors import ArgumentTypeError, InvalidArgumentError
from opwell._request import AttrValue, Items, Step

__all__ = [
    "adjust_hsv_in_yiq",
    "adjust_hsv_in_yiq_gradient",
    "blend",
    "connected_components",
    "cutout",
    "equalize",
    "euclidean_dist_transform",
    "gaussian_filter2d",
    "gaussian_filter2d_gradient",
    "mean_filter2d",
    "mean_filter2d_gradient",
    "median_filter2d",
    "median_filter2d_gradient",
    "rotate",
    "sharpness",
    "shear_x",
    "shear_y",
    "transform",
    "translate",
    "translate_xy",
]

FilterShape = int | Sequence[int]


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


def mean_filter2d(
    filter_shape: FilterShape = (3, 3), padding: str = "REFLECT", constant_values: ArrayLike = 0
) -> Step:
    """Averages a window about each pixel."""
    return Step("mean_filter2d", _window(filter_shape, padding, constant_values))


def gaussian_filter2d(
    filter_shape: FilterShape = (3, 3),
    sigma: ArrayLike = 1.0,
    padding: str = "REFLECT",
    constant_values: ArrayLike = 0,
) -> Step:
    """Blurs. `sigma` is a number, (y, x), or `[N, 1]` or `[N, 2]` with a row for each image."""
    attrs = _window(filter_shape, padding, constant_values)
    return Step("gaussian_filter2d", attrs, {"sigma": np.atleast_2d(as_numbers(sigma, "sigma"))})


def median_filter2d(
    filter_shape: FilterShape = (3, 3), padding: str = "REFLECT", constant_values: ArrayLike = 0
) -> Step:
    """Takes the median of a window about each pixel."""
    return Step("median_filter2d", _window(filter_shape, padding, constant_values))


def mean_filter2d_gradient(filter_shape: FilterShape = (3, 3), padding: str = "REFLECT") -> Step:
    """From the gradient for the filter's output, the gradient for its input."""
    return _gradient_of(mean_filter2d(filter_shape, padding))


def gaussian_filter2d_gradient(
    filter_shape: FilterShape = (3, 3), sigma: ArrayLike = 1.0, padding: str = "REFLECT"
) -> Step:
    """From the gradient for the filter's output, the gradient for its input."""
    return _gradient_of(gaussian_filter2d(filter_shape, sigma, padding))


def median_filter2d_gradient(
    gradient: Items,
    filter_shape: FilterShape = (3, 3),
    padding: str = "REFLECT",
    constant_values: ArrayLike = 0,
) -> Step:
    """From the filter's input, and `gradient` for its output, the gradient for its input."""
    return _gradient_of(median_filter2d(filter_shape, padding, constant_values), gradient=gradient)


def adjust_hsv_in_yiq(
    delta_hue: ArrayLike = 0, scale_saturation: ArrayLike = 1, scale_value: ArrayLike = 1
) -> Step:
    """Turns the hue and scales the saturation and value. Each is a scalar or `[N]`."""
    given = {
        "delta_hue": delta_hue,
        "scale_saturation": scale_saturation,
        "scale_value": scale_value,
    }
    return Step("adjust_hsv_in_yiq", args={name: per_item(x, name) for name, x in given.items()})


def adjust_hsv_in_yiq_gradient(
    delta_hue: ArrayLike = 0, scale_saturation: ArrayLike = 1, scale_value: ArrayLike = 1
) -> Step:
    """From the gradient for that op's output, the gradient for its images."""
    return _gradient_of(adjust_hsv_in_yiq(delta_hue, scale_saturation, scale_value))


def blend(image2: Items, factor: ArrayLike, *, quantize: bool = True) -> Step:
    """Moves towards `image2`, whose items are of the input's dtype and shape."""
    return Step(
        "blend", {"quantize": quantize}, {"image2": image2, "factor": per_item(factor, "factor")}
    )


def sharpness(factor: ArrayLike, *, quantize: bool = True) -> Step:
    """0 blurs, 1 changes nothing, and more sharpens. `factor` is a scalar or `[N]`."""
    return Step("sharpness", {"quantize": quantize}, {"factor": per_item(factor, "factor")})


def equalize(bins: int = 256) -> Step:
    """Spreads each channel's levels evenly."""
    return Step("equalize", {"bins": bins})


def cutout(
    mask_size: FilterShape, offset: ArrayLike = (0, 0), constant_values: ArrayLike = 0
) -> Step:
    """Fills a box about `offset`, which is (y, x) or `[N, 2]`."""
    centres = np.atleast_2d(as_numbers(offset, "offset", np.float64))
    args = {"offset": centres, "constant_values": _colours(constant_values, "constant_values")}
    return Step("cutout", {"mask_size": as_sizes(mask_size, "mask_size")}, args)


def euclidean_dist_transform(dtype: DTypeLike = np.float32) -> Step:
    """Each pixel's distance to the nearest zero of its channel."""
    for name in ("float16", "float32", "float64"):
        with contextlib.suppress(TypeError):
            if np.dtype(dtype) == name:
                return Step("euclidean_dist_transform", {"dtype": name})
    raise ArgumentTypeError(f"dtype is {dtype}; it must be float16, float32 or float64")


def connected_components() -> Step:
    """Labels items of [height, width] or of one channel. Its outputs are "labels" and "count"."""
    return Step("connected_components")


def _gradient_of(step: Step, **args: Items) -> Step:
    return dataclasses.replace(step, op=f"{step.op}_gradient", args={**step.args, **args})


def _scalar(value: ArrayLike, name: str) -> float:
    array = as_numbers(value, name, np.float64)
    if array.ndim != 0:
        raise InvalidArgumentError(f"{name} has shape {list(array.shape)}; it must be a scalar")
    return float(array)


def _sampling(interpolation: str, fill_mode: str, fill_value: ArrayLike) -> dict[str, AttrValue]:
    fill = _scalar(fill_value, "fill_value")
    return {"interpolation": interpolation, "fill_mode": fill_mode, "fill_value": fill}


def _window(filter_shape: FilterShape, padding: str, constant: ArrayLike) -> dict[str, AttrValue]:
    shape = as_sizes(filter_shape, "filter_shape")
    value = _scalar(constant, "constant_values")
    return {"filter_shape": shape, "padding": padding, "constant_values": value}


def _colours(values: ArrayLike, name: str = "replace") -> Array:
    return np.atleast_2d(as_numbers(values, name, np.float64))
