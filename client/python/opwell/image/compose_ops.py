"""Blending two images."""

import math

import numpy as np
from numpy.typing import ArrayLike

from opwell import steps
from opwell._arrays import Array, as_array, as_numbers
from opwell._client import Client
from opwell._errors import InvalidArgumentError
from opwell.image._apply import apply_to_images

__all__ = ["blend"]


def blend(
    image1: ArrayLike,
    image2: ArrayLike,
    factor: ArrayLike,
    *,
    quantize: bool = True,
    client: Client | None = None,
) -> Array:
    """`image1 + factor * (image2 - image1)`, on arrays of any shapes that broadcast.

    A factor of 0 or 1 gives that image itself. Any other gives float32, which `quantize` rounds to
    whole numbers, and clips to [0, 255] if the factor is outside (0, 1). Turn it off for images in
    [0, 1]; float64 then stays float64.
    """
    images = as_array(image1, "image1"), as_array(image2, "image2")
    share = as_numbers(factor, "factor")
    if share.ndim != 0:
        raise InvalidArgumentError(f"factor has shape {list(share.shape)}; it must be a scalar")
    if share in (0, 1):
        return images[int(share)]
    try:
        shape = np.broadcast_shapes(*(image.shape for image in images))
    except ValueError:
        shapes = " and ".join(str(list(image.shape)) for image in images)
        raise InvalidArgumentError(f"shapes {shapes} do not broadcast") from None
    if images[0].dtype != images[1].dtype:
        images = as_numbers(images[0], "image1"), as_numbers(images[1], "image2")
    items = (math.prod(shape[:-3]), *(1, 1, 1, *shape)[-3:])
    first, second = (np.broadcast_to(image, shape).reshape(items) for image in images)
    return apply_to_images(first, steps.blend(second, share, quantize=quantize), client).reshape(
        shape
    )
