"""Cutting images into patches, as `tf.image.extract_patches` does."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from opwell import steps
from opwell._arrays import Array, as_sizes
from opwell._client import Client
from opwell._errors import InvalidArgumentError
from opwell.image._apply import apply_to_batch

__all__ = ["extract_patches"]


def extract_patches(
    images: ArrayLike,
    sizes: Sequence[int],
    strides: Sequence[int],
    rates: Sequence[int],
    padding: str,
    name: str | None = None,
    *,
    client: Client | None = None,
) -> Array:
    """Copies each window of `[N, H, W, C]` into the channels of one pixel, row by row.

    `sizes`, `strides` and `rates` are `[1, rows, columns, 1]`. `padding` is "VALID" or "SAME".
    """
    pairs = _pair(sizes, "sizes"), _pair(strides, "strides"), _pair(rates, "rates")
    return apply_to_batch(images, steps.extract_patches(*pairs, padding), client)


def _pair(value: Sequence[int], name: str) -> list[int]:
    sizes = as_sizes(value, name)
    if len(sizes) != 4 or sizes[0] != 1 or sizes[3] != 1:
        raise InvalidArgumentError(f"{name} is {value}; it must be [1, rows, columns, 1]")
    return sizes[1:3]
