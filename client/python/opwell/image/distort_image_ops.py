"""Hue, saturation and value, changed in YIQ space."""

import math

import numpy as np
from numpy.typing import ArrayLike

from opwell import steps
from opwell._arrays import Array, as_array
from opwell._client import Client
from opwell._errors import InvalidArgumentError
from opwell.image._apply import apply_to_images

__all__ = ["adjust_hsv_in_yiq", "random_hsv_in_yiq"]


def adjust_hsv_in_yiq(
    image: ArrayLike,
    delta_hue: ArrayLike = 0,
    scale_saturation: ArrayLike = 1,
    scale_value: ArrayLike = 1,
    name: str | None = None,
    *,
    client: Client | None = None,
) -> Array:
    """Turns the hue of `[..., height, width, 3]` by radians, and scales saturation and value.

    Each parameter is a scalar, or one for each image. Integers saturate; floats are not clipped.
    """
    array = as_array(image, "image")
    if array.ndim < 3:
        raise InvalidArgumentError(
            f"image has shape {list(array.shape)}; the rank must be 3 or more"
        )
    batch = array.reshape(math.prod(array.shape[:-3]), *array.shape[-3:])
    step = steps.adjust_hsv_in_yiq(delta_hue, scale_saturation, scale_value)
    return apply_to_images(batch, step, client).reshape(array.shape)


def random_hsv_in_yiq(
    image: ArrayLike,
    max_delta_hue: float = 0,
    lower_saturation: float = 1,
    upper_saturation: float = 1,
    lower_value: float = 1,
    upper_value: float = 1,
    seed: int | np.random.Generator | None = None,
    name: str | None = None,
    *,
    client: Client | None = None,
) -> Array:
    """`adjust_hsv_in_yiq` with one uniform draw of each parameter for the whole batch.

    `seed` is as for `np.random.default_rng`: pass a Generator for new draws from a fixed start.
    """
    ranges = hsv_ranges(max_delta_hue, lower_saturation, upper_saturation, lower_value, upper_value)
    random = np.random.default_rng(seed)
    hue, saturation, value = (random.uniform(*ends) for ends in ranges)
    return adjust_hsv_in_yiq(image, hue, saturation, value, client=client)


def hsv_ranges(
    max_delta_hue: float,
    lower_saturation: float,
    upper_saturation: float,
    lower_value: float,
    upper_value: float,
) -> list[tuple[float, float]]:
    """The ends between which `random_hsv_in_yiq` draws, if they will do."""
    if not max_delta_hue >= 0:
        raise InvalidArgumentError(f"max_delta_hue is {max_delta_hue}; it must be 0 or more")
    ranges = {
        "saturation": (lower_saturation, upper_saturation),
        "value": (lower_value, upper_value),
    }
    for what, (lower, upper) in ranges.items():
        if not 0 <= lower <= upper:
            raise InvalidArgumentError(f"lower_{what} is {lower}; it must be from 0 to {upper}")
    return [(-max_delta_hue, max_delta_hue), *ranges.values()]
