"""Changing an image's rank, and marking which pixels a warp uncovers."""

import numpy as np
from numpy.typing import ArrayLike

from opwell._arrays import Array, as_array, as_numbers
from opwell._errors import InvalidArgumentError

__all__ = ["from_4D_image", "get_ndims", "to_4D_image", "unwrap", "wrap"]


def get_ndims(image: ArrayLike) -> int:
    """The image's rank."""
    return as_array(image, "image").ndim


def to_4D_image(image: ArrayLike) -> Array:
    """A view of an HW, HWC or NHWC image as NHWC."""
    array = as_array(image, "image")
    if array.ndim not in (2, 3, 4):
        raise InvalidArgumentError(
            f"images have shape {list(array.shape)}; the rank must be 2 (HW), 3 (HWC) or 4 (NHWC)"
        )
    if array.ndim == 2:
        return array[None, :, :, None]
    return array[None] if array.ndim == 3 else array


def from_4D_image(image: ArrayLike, ndims: int) -> Array:
    """Undoes `to_4D_image` for an image that had rank `ndims`."""
    array = as_array(image, "image")
    dropped = {2: (0, 3), 3: (0,), 4: ()}.get(ndims)
    if array.ndim != 4 or dropped is None or any(array.shape[axis] != 1 for axis in dropped):
        raise InvalidArgumentError(f"shape {list(array.shape)} is not a 4-D form of rank {ndims}")
    return array.squeeze(dropped)


def wrap(image: ArrayLike) -> Array:
    """Adds a last channel of ones, which a warp turns to zero where it uncovers a pixel."""
    array = as_array(image, "image")
    return np.concatenate([array, np.ones((*array.shape[:-1], 1), array.dtype)], axis=-1)


def unwrap(image: ArrayLike, replace: ArrayLike) -> Array:
    """Drops the channel that `wrap` added, and puts `replace` wherever it is not 1."""
    array = as_array(image, "image")
    colour = as_numbers(replace, "replace", np.float64)
    if colour.ndim > 1 or colour.size not in (1, array.shape[-1] - 1):
        raise InvalidArgumentError(
            f"replace has shape {list(colour.shape)}; it must have 1 value, or one for each of "
            f"the {array.shape[-1] - 1} channels"
        )
    if array.dtype.kind in "iu":
        limits = np.iinfo(array.dtype)
        colour = np.clip(np.nan_to_num(colour), limits.min, np.nextafter(limits.max + 1.0, 0))
    return np.where(array[..., -1:] == 1, array[..., :-1], colour.astype(array.dtype))
