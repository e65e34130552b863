"""Filling a box in each image of a [count, height, width, channels] batch."""

import numpy as np
from numpy.typing import ArrayLike

from opwell import steps
from opwell._arrays import Array, as_array, as_sizes, of_rank
from opwell._client import Client
from opwell.image._apply import apply_to_batch

__all__ = ["cutout", "random_cutout"]


def cutout(
    images: ArrayLike,
    mask_size: steps.Sizes,
    offset: ArrayLike = (0, 0),
    constant_values: ArrayLike = 0,
    *,
    client: Client | None = None,
) -> Array:
    """Fills a box of `mask_size`, an even size or (height, width), with `constant_values`.

    `offset` is the box's centre: (y, x), or `[N, 2]`. The box is clipped to the image.
    """
    return apply_to_batch(images, steps.cutout(mask_size, offset, constant_values), client)


def random_cutout(
    images: ArrayLike,
    mask_size: steps.Sizes,
    constant_values: ArrayLike = 0,
    seed: int | np.random.Generator | None = None,
    *,
    client: Client | None = None,
) -> Array:
    """`cutout` at a random place in each image.

    As in TensorFlow Addons, a box that fits never reaches the last row or column. `seed` is as for
    `np.random.default_rng`.
    """
    batch = of_rank(as_array(images, "images"), "images", 4)
    random = np.random.default_rng(seed)
    centres = np.zeros((len(batch), 2))
    for axis, size in enumerate(as_sizes(mask_size, "mask_size")[:2]):
        length = batch.shape[1 + axis]
        fits = 0 <= size < length
        centres[:, axis] = (
            random.integers(size // 2, length - size // 2, len(batch)) if fits else length // 2
        )
    return cutout(batch, mask_size, centres, constant_values, client=client)
