"""torchvision's crop, resize, padding and conversion transforms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opwell._arrays import Array, dtype_named, name_of_dtype
from opwell._errors import InvalidArgumentError
from opwell._pipeline.crops import ANYWHERE
from opwell._pipeline.draws import Batch, PerImage, Uniform
from opwell._pipeline.masks import MaskDtype
from opwell._pipeline.pipeline import Pipeline
from opwell._schemas import SCHEMAS
from opwell._torchvision.options import (
    IMAGE_KEYS,
    MASK_KEYS,
    entry,
    interpolation_of,
    is_v2,
    with_mask_fill,
)
from opwell._torchvision.registry import converts


@dataclass(frozen=True)
class _AnyOf(PerImage):
    """One of the numbers, each as likely as another."""

    numbers: Sequence[int]

    def values(self, batch: Batch) -> Array:
        return batch.generator.choice(np.asarray(self.numbers), batch.count)


def _choices(op: str, attr: str) -> Sequence[str]:
    return SCHEMAS[op].attrs[attr].choices


def _resizing(transform: Any) -> dict[str, Any]:
    method, known = interpolation_of(transform).replace("-", "_"), _choices("resize", "method")
    if method not in known:
        raise InvalidArgumentError(
            f"interpolation is {method!r}; it must be one of {', '.join(known)}"
        )
    # Pillow, which v1 needs for Lanczos, always antialiases.
    if method == "lanczos" and not transform.antialias and is_v2(transform):
        raise InvalidArgumentError("interpolation is lanczos, which needs antialias")
    return {"method": method, "antialias": bool(transform.antialias) or method == "lanczos"}


def _dtype_name(dtype: Any) -> str:
    name, known = name_of_dtype(dtype), _choices("to_dtype", "dtype")
    if name not in known:
        raise InvalidArgumentError(f"dtype is {name}; it must be one of {', '.join(known)}")
    return name


def _image_fill(transform: Any) -> Any:
    fill = entry(transform.fill, IMAGE_KEYS)
    return 0 if fill is None else fill


@converts("Resize")
def _resize(transform: Any) -> Pipeline:
    max_size, resizing = transform.max_size, _resizing(transform)
    if transform.size is None:
        return Pipeline().resize_side(max_size, side="longer", **resizing)
    size = np.ravel(transform.size).tolist()
    if max_size is not None and (len(size) != 1 or max_size <= size[0]):
        raise InvalidArgumentError(
            f"max_size is {max_size} and size is {size}; size must then be one smaller number"
        )
    if len(size) == 1:
        return Pipeline().resize_side(size[0], max_size=max_size, **resizing)
    return Pipeline().resize(size, convention="torchvision", **resizing)


@converts("RandomResize")
def _random_resize(transform: Any) -> Pipeline:
    low, high = transform.min_size, transform.max_size
    if low >= high:
        raise InvalidArgumentError(f"min_size is {low}; it must be less than max_size, {high}")
    return Pipeline().resize_side(_AnyOf(range(low, high)), **_resizing(transform))


@converts("RandomShortestSize")
def _random_shortest_size(transform: Any) -> Pipeline:
    if not transform.min_size:
        raise InvalidArgumentError("min_size is empty")
    lengths, resizing = _AnyOf(tuple(transform.min_size)), _resizing(transform)
    return Pipeline().resize_side(lengths, max_size=transform.max_size, one_factor=True, **resizing)


@converts("ScaleJitter")
def _scale_jitter(transform: Any) -> Pipeline:
    # Its target is a width and then a height.
    factor, frame = Uniform(*transform.scale_range), transform.target_size[::-1]
    return Pipeline().resize_by(factor, relative_to=frame, **_resizing(transform))


@converts("RandomResizedCrop")
def _random_resized_crop(transform: Any) -> Pipeline:
    ranges, resizing = (transform.scale, transform.ratio), _resizing(transform)
    return Pipeline().random_resized_crop(
        transform.size, *ranges, convention="torchvision", **resizing
    )


@converts("CenterCrop")
def _center_crop(transform: Any) -> Pipeline:
    return Pipeline().center_crop(transform.size, pad_if_needed=True, rounding="even")


@converts("RandomCrop")
def _random_crop(transform: Any) -> Pipeline:
    padding, fill, mode = transform.padding, _image_fill(transform), transform.padding_mode
    pipeline = Pipeline()
    if padding and is_v2(transform):
        left, right, top, bottom = padding
        padding = [left, top, right, bottom]
    elif padding and transform.pad_if_needed and mode in ("reflect", "symmetric"):
        # v1 mirrors the padded image for the shortfall, and v2 the original.
        pipeline, padding = pipeline.pad(padding, fill, mode), None
    pipeline = pipeline.random_crop(transform.size, padding, transform.pad_if_needed, fill, mode)
    return with_mask_fill(pipeline, transform)


def _five_crops(start: Pipeline, size: Sequence[int]) -> list[Pipeline]:
    corners = [start.crop([y, x, *size], "placed") for y in (0, 1) for x in (0, 1)]
    return [*corners, start.center_crop(size, rounding="even")]


@converts("FiveCrop")
def _five_crop(transform: Any) -> Pipeline:
    return Pipeline().views(_five_crops(Pipeline(), transform.size))


@converts("TenCrop")
def _ten_crop(transform: Any) -> Pipeline:
    flipped = Pipeline().flip(not transform.vertical_flip, transform.vertical_flip)
    size = transform.size
    return Pipeline().views(_five_crops(Pipeline(), size) + _five_crops(flipped, size))


@converts("Pad")
def _pad(transform: Any) -> Pipeline:
    padded = Pipeline().pad(transform.padding, _image_fill(transform), transform.padding_mode)
    return with_mask_fill(padded, transform)


@converts("RandomZoomOut")
def _random_zoom_out(transform: Any) -> Pipeline:
    zoom = Pipeline().zoom_out(Uniform(*transform.side_range), ANYWHERE, _image_fill(transform))
    return Pipeline().maybe(transform.p, with_mask_fill(zoom, transform))


@converts("RandomHorizontalFlip")
def _random_horizontal_flip(transform: Any) -> Pipeline:
    return Pipeline().random_flip(transform.p)


@converts("RandomVerticalFlip")
def _random_vertical_flip(transform: Any) -> Pipeline:
    return Pipeline().random_flip(0, transform.p)


@converts("PILToTensor", "ToImage", "ToPureTensor")
def _to_tensor_type(transform: Any) -> Pipeline:
    return Pipeline()


@converts("ToPILImage")
def _to_pil_image(transform: Any) -> Pipeline:
    if transform.mode not in (None, "L", "LA", "RGB", "RGBA"):
        raise InvalidArgumentError(f"mode is {transform.mode!r}; it must be L, LA, RGB or RGBA")
    return Pipeline().to_dtype("uint8", scale=True)


@converts("ToTensor")
def _to_tensor(transform: Any) -> Pipeline:
    return Pipeline().to_dtype("float32", scale=True)


@converts("ConvertImageDtype")
def _convert_image_dtype(transform: Any) -> Pipeline:
    return Pipeline().to_dtype(_dtype_name(transform.dtype), scale=True)


@converts("ToDtype")
def _to_dtype(transform: Any) -> Pipeline:
    pipeline = Pipeline()
    if (dtype := entry(transform.dtype, IMAGE_KEYS)) is not None:
        pipeline = pipeline.to_dtype(_dtype_name(dtype), transform.scale)
    # A dtype that is not in a dict leaves masks alone.
    if isinstance(transform.dtype, dict) and (dtype := entry(transform.dtype, MASK_KEYS)):
        pipeline = pipeline._add(MaskDtype(dtype_named(_dtype_name(dtype))))
    return pipeline


@converts("Normalize")
def _normalize(transform: Any) -> Pipeline:
    mean, std = (tuple(np.ravel(x).tolist()) for x in (transform.mean, transform.std))
    if not all(std):
        raise InvalidArgumentError("std has a 0; every value must be non-zero")
    return Pipeline().normalize(mean, std, dtype="auto")
