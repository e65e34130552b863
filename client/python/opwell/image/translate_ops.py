"""Shifts. A translation is `[dx, dy]`; positive moves the content right and down."""

import numpy as np
from numpy.typing import ArrayLike

from opwell import steps
from opwell._arrays import Array, as_numbers
from opwell._client import Client
from opwell._errors import ArgumentTypeError
from opwell.image._apply import apply_to_images

__all__ = ["translate", "translate_xy", "translations_to_projective_transforms"]


def translate(
    images: ArrayLike,
    translations: ArrayLike,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    name: str | None = None,
    fill_value: ArrayLike = 0.0,
    *,
    client: Client | None = None,
) -> Array:
    """Shifts images by `[dx, dy]`, or each by its row of `[N, 2]`; see `transform`."""
    step = steps.translate(_shifts(translations), interpolation, fill_mode, fill_value)
    return apply_to_images(images, step, client)


def translate_xy(
    image: ArrayLike, translate_to: ArrayLike, replace: ArrayLike, *, client: Client | None = None
) -> Array:
    """Shifts by whole pixels. Uncovered ones get `replace`: one value, or one for each channel."""
    return apply_to_images(image, steps.translate_xy(translate_to, replace), client)


def translations_to_projective_transforms(
    translations: ArrayLike, name: str | None = None
) -> Array:
    """The `[n, 8]` transforms with which `translate` shifts images."""
    shifts = _shifts(translations)
    transforms = np.zeros((len(shifts), 8), np.float32)
    transforms[:, [0, 4]] = 1
    transforms[:, [2, 5]] = -shifts
    return transforms


def _shifts(translations: ArrayLike) -> Array:
    """As in TensorFlow Addons, columns past the second are ignored."""
    array = as_numbers(translations, "translations")
    if array.ndim not in (1, 2) or array.shape[-1] < 2:
        raise ArgumentTypeError(
            f"translations has shape {list(array.shape)}; it must be [2] or [N, 2]"
        )
    return np.atleast_2d(array)[:, :2]
