"""Filters that work on each channel alone.

`filter_shape` is a size or (height, width), up to 255; an even window reaches further right and
down. `padding` is "REFLECT" (a mirror image without the edge pixel), "SYMMETRIC" (one with it) or
"CONSTANT" (`constant_values`). The result has the image's shape and dtype; integers truncate.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opwell import steps
from opwell._arrays import Array, as_numbers
from opwell._client import Client
from opwell._errors import ArgumentTypeError
from opwell.image._apply import apply_to_images, images_for
from opwell.steps import Sizes

__all__ = ["gaussian_filter2d", "mean_filter2d", "median_filter2d"]


def mean_filter2d(
    image: ArrayLike,
    filter_shape: Sizes = (3, 3),
    padding: str = "REFLECT",
    constant_values: ArrayLike = 0,
    name: str | None = None,
    *,
    client: Client | None = None,
) -> Array:
    """Averages a window about each pixel."""
    return apply_to_images(
        image, steps.mean_filter2d(filter_shape, padding, constant_values), client
    )


def gaussian_filter2d(
    image: ArrayLike,
    filter_shape: Sizes = (3, 3),
    sigma: ArrayLike = 1.0,
    padding: str = "REFLECT",
    constant_values: ArrayLike = 0,
    name: str | None = None,
    *,
    client: Client | None = None,
) -> Array:
    """Blurs with a Gaussian that is cut to the window, whose size never follows from sigma.

    `sigma` is a number, (y, x), or `[N, 1]` or `[N, 2]` with a row for each image.
    """
    step = steps.gaussian_filter2d(filter_shape, sigma, padding, constant_values)
    return apply_to_images(image, step, client)


def median_filter2d(
    image: ArrayLike,
    filter_shape: Sizes = (3, 3),
    padding: str = "REFLECT",
    constant_values: ArrayLike = 0,
    name: str | None = None,
    *,
    client: Client | None = None,
) -> Array:
    """Takes each window's median: for an even area, halfway between the two middle values."""
    step = steps.median_filter2d(filter_shape, padding, constant_values)
    array = images_for(step, image)
    require_exact_constant(constant_values, array.dtype)
    return apply_to_images(array, step, client)


def require_exact_constant(constant_values: ArrayLike, dtype: np.dtype[Any]) -> None:
    """A median copies its samples, so an integer image's padding cannot be a fraction."""
    if dtype.kind in "iu" and (as_numbers(constant_values, "constant_values") % 1 != 0).any():
        raise ArgumentTypeError(
            f"constant_values is {constant_values!r}; for {dtype} it must be whole"
        )
