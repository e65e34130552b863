"""The steps of an input pipeline whose arguments differ from their schemas'."""

from __future__ import annotations

from numpy.typing import DTypeLike

from opwell._builders import Sizes, custom_builder, make_step, plain_builder
from opwell._errors import InvalidArgumentError
from opwell._request import Step

_FITS = {False: "stretch", True: "inside", "cover": "cover"}


@custom_builder
def decode_image_step(
    channels: int | None = None,
    dtype: DTypeLike = "uint8",
    upright: bool = False,
    max_pixels: int = 1 << 27,
    decoder: str = "auto",
    strict: bool = False,
    min_size: Sizes | None = None,
) -> Step:
    """Decodes image files. Its items are their bytes, and it must be the first step.

    It reads JPEG, PNG, WebP, GIF, BMP, TIFF and AVIF, and the first frame of an animation.

    Args:
        channels: 1 is grey, 2 grey and alpha, 3 RGB and 4 RGBA. By default the file's own.
        dtype: uint8 or uint16, to whose range the samples are scaled.
        upright: rotate or flip each picture as its EXIF orientation says. A TIFF's orientation
            is always applied.
        max_pixels: a file that declares more is refused.
        decoder: for JPEG; the pixels are the same. "auto" decodes baseline files on the GPU, if
            there is one. "libjpeg" keeps that work on the host.
        strict: refuse a damaged file that would otherwise be decoded with a warning.
        min_size: decode a JPEG at 1/2, 1/4 or 1/8 of its size, as Pillow's `draft` does, if it
            then still has this height and width. Such a file is decoded on the host.
    """
    return make_step(
        "decode_image",
        channels=0 if channels is None else channels,
        dtype=dtype,
        upright=upright,
        max_pixels=max_pixels,
        decoder=decoder,
        strict=strict,
        min_size=min_size,
    )


@custom_builder
def resize_step(
    size: Sizes,
    method: str = "bilinear",
    preserve_aspect_ratio: bool | str = False,
    antialias: bool = False,
    dtype: DTypeLike | None = None,
    convention: str = "tensorflow",
) -> Step:
    """Resizes as `tf.image.resize` does, with "nearest", "bilinear" or "bicubic".

    With `preserve_aspect_ratio` True the result fits inside `size`, and with "cover" it covers it.
    Unless `dtype` is given, it is float32, or with "nearest" of the input's dtype.

    With `convention="torchvision"` the pixels are those of torchvision's v2 transforms on the CPU.
    The result then keeps the input's dtype, and the methods include "nearest_exact" and "lanczos".
    """
    if preserve_aspect_ratio not in (False, True, "cover"):
        raise InvalidArgumentError(
            f"preserve_aspect_ratio is {preserve_aspect_ratio!r}; it must be a bool or 'cover'"
        )
    return make_step(
        "resize",
        size=size,
        method=method,
        fit=_FITS[preserve_aspect_ratio],
        antialias=antialias,
        dtype=dtype,
        convention=convention,
    )


plain_builder("pad", first=["padding", "fill", "padding_mode"])
plain_builder("center_crop", first=["size", "pad_if_needed", "fill"])
plain_builder("random_crop", first=["size", "place", "padding", "pad_if_needed", "fill"])
