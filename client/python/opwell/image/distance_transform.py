"""The exact Euclidean distance transform."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from opwell import steps
from opwell._arrays import Array
from opwell._client import Client
from opwell.image._apply import apply_to_images

__all__ = ["euclidean_dist_transform"]


def euclidean_dist_transform(
    images: ArrayLike,
    dtype: DTypeLike = np.float32,
    name: str | None = None,
    *,
    client: Client | None = None,
) -> Array:
    """Gives each pixel of uint8 masks its distance to the nearest zero of its channel.

    `dtype` is float16, float32 or float64. A channel with no zero is all the square root of that
    dtype's largest value.
    """
    return apply_to_images(images, steps.euclidean_dist_transform(dtype), client)
