"""Finding the masks, boxes, keypoints and labels among the columns of a batch."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from opwell._errors import InvalidArgumentError
from opwell._pipeline.augment import POINTS
from opwell._pipeline.boxes import require_corners
from opwell._pipeline.samples import Place, Samples, is_file_record
from opwell._pipeline.traits import Traits
from opwell._specs import Shape

_LABEL_KEYS = ("label", "labels", "target")
_MASK_KEYS = ("mask", "masks", "segmentation", "segmentation_mask", "annotation")
# The formats of the boxes under these keys differ between datasets.
_OTHER_BOX_KEYS = ("bbox", "bboxes", "bounding_boxes")
# A side of a mask is longer than a row of boxes or keypoints.
_LONGEST_ROW = 4
_MASK_SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".gif")
_MASK_SIGNATURES = (b"\x89PNG", b"II*\0", b"MM\0*", b"GIF87a", b"GIF89a")


def find_targets(samples: Samples, traits: Traits) -> dict[str, Place]:
    """By their names in `Targets`. A pipeline that would leave a target as it is ignores it."""
    found: dict[str, Place] = {}
    labels = None
    for place, column in _columns(samples):
        key = place.key
        if key in traits.given_names:
            continue
        if key in POINTS:
            for boxes in column if isinstance(column, list) else [column]:
                require_corners(boxes)
            if traits.moves_pixels or traits.drops_boxes or traits.mixes:
                found[key] = place
        elif key in _OTHER_BOX_KEYS and traits.moves_pixels:
            raise InvalidArgumentError(
                f'the pipeline moves the images, but not the boxes under "{key}". Put them under '
                '"boxes", as x1, y1, x2, y2 in pixels, or drop them'
            )
        elif key not in (None, *_LABEL_KEYS, *_MASK_KEYS):
            continue
        elif _holds_masks(column, samples.images, is_named=key in _MASK_KEYS):
            if traits.moves_pixels or traits.mixes or key in _MASK_KEYS:
                found[f"masks {len(found)}" if "masks" in found else "masks"] = place
        elif key is None and traits.moves_pixels and _may_hold_points(column):
            raise InvalidArgumentError(
                "the pipeline moves the images, and a column beside them may be boxes or points. "
                'Pass it in a dict, under "boxes" or "keypoints", or under another key to keep it '
                "as it is"
            )
        elif key not in _MASK_KEYS and labels is None:
            labels = place
    if labels is not None:
        are_per_box = "boxes" in found and item_shape(samples.column(labels)) != ()
        if traits.mixes or (traits.drops_boxes and are_per_box):
            found["labels"] = labels
    return found


def _columns(samples: Samples) -> Iterator[tuple[Place, Any]]:
    for index, part in [(-1, samples.fields or {}), *enumerate(samples.others)]:
        if isinstance(part, Mapping):
            yield from ((Place(index, key), column) for key, column in part.items())
        else:
            yield Place(index, None), part


def item_shape(column: Any) -> Shape:
    """Of the first row. It is () for anything that is not an array."""
    if isinstance(column, list | tuple):
        first: Any = column[0] if column else None
        is_array = hasattr(first, "shape") or isinstance(first, list) or hasattr(first, "getexif")
        return tuple(getattr(first, "shape", None) or np.shape(first)) if is_array else ()
    shape = getattr(column, "shape", ())
    return None if getattr(shape, "rank", 0) is None else tuple(shape)[1:]


def holds_strings(column: Any) -> bool:
    """Whether it is a TensorFlow tensor of strings, whose contents a trace cannot see."""
    return getattr(getattr(column, "dtype", None), "name", "") == "string"


def is_mask_file(item: Any) -> bool:
    """Tells a mask from the name of a class, or a caption."""
    if isinstance(item, bytes) and b"\0" in item:
        return item.startswith(_MASK_SIGNATURES)
    if isinstance(item, str | bytes | os.PathLike):
        return os.fsdecode(item).lower().endswith(_MASK_SUFFIXES) and os.path.isfile(item)
    return isinstance(item, Mapping) and is_file_record(item)


def _holds_masks(column: Any, images: Any, is_named: bool) -> bool:
    if holds_strings(column):
        return is_named
    is_text = isinstance(column, np.ndarray) and column.dtype.kind in "OSU" and column.ndim == 1
    if (is_text or isinstance(column, list | tuple)) and len(column):
        first = column[0]
        if isinstance(first, str | bytes | os.PathLike | Mapping):
            # A sample may carry its own image's path.
            own = (
                next(iter(images), None) if isinstance(images, list | tuple | np.ndarray) else None
            )
            is_own = isinstance(own, str | bytes | os.PathLike) and own == first
            return is_named or (not is_own and is_mask_file(first))
    shape = item_shape(column)
    if shape is None or len(shape) not in (2, 3):
        return is_named and shape is None
    long_sides = sum(size is None or size > _LONGEST_ROW for size in shape)
    return is_named or long_sides >= 2 or shape[:2] == (item_shape(images) or ())[:2]


def _may_hold_points(column: Any) -> bool:
    shape = item_shape(column)
    return shape is not None and len(shape) == 2 and shape[1] in (2, 4)
