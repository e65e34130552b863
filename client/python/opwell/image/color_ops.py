"""Equalisation and sharpness."""

from numpy.typing import ArrayLike

from opwell import steps
from opwell._arrays import Array
from opwell._client import Client
from opwell.image._apply import apply_to_images

__all__ = ["equalize", "sharpness"]


def equalize(
    image: ArrayLike, bins: int = 256, name: str | None = None, *, client: Client | None = None
) -> Array:
    """Spreads each channel's levels evenly over [0, bins), as Pillow does.

    Pixels are first truncated to whole levels, so an image in [0, 1) becomes zero.
    """
    return apply_to_images(image, steps.equalize(bins), client)


def sharpness(
    image: ArrayLike,
    factor: ArrayLike,
    name: str | None = None,
    *,
    quantize: bool = True,
    client: Client | None = None,
) -> Array:
    """A `factor` of 0 blurs, 1 changes nothing, and more sharpens. `quantize` is as for `blend`."""
    return apply_to_images(image, steps.sharpness(factor, quantize=quantize), client)
