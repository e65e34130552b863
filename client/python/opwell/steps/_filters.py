"""Filters over a window."""

import numpy as np
from numpy.typing import ArrayLike

from opwell._arrays import as_numbers, as_sizes
from opwell._request import AttrValue, Items, Step
from opwell.steps._arguments import Sizes, gradient_of, scalar


def mean_filter2d(
    filter_shape: Sizes = (3, 3), padding: str = "REFLECT", constant_values: ArrayLike = 0
) -> Step:
    """Averages a window about each pixel."""
    return Step("mean_filter2d", _window(filter_shape, padding, constant_values))


def gaussian_filter2d(
    filter_shape: Sizes = (3, 3),
    sigma: ArrayLike = 1.0,
    padding: str = "REFLECT",
    constant_values: ArrayLike = 0,
) -> Step:
    """Blurs. `sigma` is a number, (y, x), or `[N, 1]` or `[N, 2]` with a row for each image."""
    attrs = _window(filter_shape, padding, constant_values)
    return Step("gaussian_filter2d", attrs, {"sigma": np.atleast_2d(as_numbers(sigma, "sigma"))})


def median_filter2d(
    filter_shape: Sizes = (3, 3), padding: str = "REFLECT", constant_values: ArrayLike = 0
) -> Step:
    """Takes the median of a window about each pixel."""
    return Step("median_filter2d", _window(filter_shape, padding, constant_values))


def mean_filter2d_gradient(filter_shape: Sizes = (3, 3), padding: str = "REFLECT") -> Step:
    """From the gradient for the filter's output, the gradient for its input."""
    return gradient_of(mean_filter2d(filter_shape, padding))


def gaussian_filter2d_gradient(
    filter_shape: Sizes = (3, 3), sigma: ArrayLike = 1.0, padding: str = "REFLECT"
) -> Step:
    """From the gradient for the filter's output, the gradient for its input."""
    return gradient_of(gaussian_filter2d(filter_shape, sigma, padding))


def median_filter2d_gradient(
    gradient: Items,
    filter_shape: Sizes = (3, 3),
    padding: str = "REFLECT",
    constant_values: ArrayLike = 0,
) -> Step:
    """From the filter's input, and `gradient` for its output, the gradient for its input."""
    return gradient_of(median_filter2d(filter_shape, padding, constant_values), gradient=gradient)


def _window(filter_shape: Sizes, padding: str, constant: ArrayLike) -> dict[str, AttrValue]:
    shape = as_sizes(filter_shape, "filter_shape")
    value = scalar(constant, "constant_values")
    return {"filter_shape": shape, "padding": padding, "constant_values": value}
