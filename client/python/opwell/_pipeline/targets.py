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
    labels: list[Place] = []
    for place, column in _columns(samples):
        key = place.path[-1] if place.path else None
        if key in traits.given_names:
            continue
        if key in POINTS:
            for boxes in column if isinstance(column, list) else [column]:
                require_corners(boxes)
            if key in found:
                raise InvalidArgumentError(f'the batch has "{key}" twice; join them')
            if traits.moves_pixels or traits.drops_boxes or traits.mixes:
                found[key] = place
        elif key in _OTHER_BOX_KEYS and traits.moves_pixels:
            raise _unmoved(f'the boxes under "{key}"')
        elif key not in (None, *_LABEL_KEYS, *_MASK_KEYS):
            if traits.moves_pixels and (inner := _inner_target_key(column)):
                raise _unmoved(f'the "{inner}" inside "{key}"')
        elif _holds_masks(column, samples.images, is_named=key in _MASK_KEYS):
            if traits.moves_pixels or traits.mixes or key in _MASK_KEYS:
                found[f"masks {len(found)}" if "masks" in found else "masks"] = place
        elif traits.moves_pixels and (inner := _inner_target_key(column)):
            raise _unmoved(f'the "{inner}" inside a list of annotations')
        elif traits.moves_pixels and _may_hold_targets(column):
            raise _unmoved("a column that may be boxes or points, or may hold masks")
        elif key not in _MASK_KEYS:
            labels.append(place)
    if place_of_labels := _labels_among(labels, samples, traits, found.get("boxes")):
        found["labels"] = place_of_labels
    return found


def _unmoved(what: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f'the pipeline moves the images, but not {what}. Pass targets in a dict, under "masks", '
        '"keypoints" or "boxes" (x1, y1, x2, y2 in pixels), and anything else under another key'
    )


def _labels_among(
    places: list[Place], samples: Samples, traits: Traits, boxes: Place | None
) -> Place | None:
    """The labels that the pipeline changes. Named ones go before the first unnamed column."""
    if not traits.mixes:
        if not traits.drops_boxes or boxes is None:
            return None
        places = [place for place in places if item_shape(samples.column(place)) != ()]
        beside = [x for x in places if (x.part, x.path[:-1]) == (boxes.part, boxes.path[:-1])]
        places = beside or places
    return min(places, key=lambda place: not place.path, default=None)


def _columns(samples: Samples) -> Iterator[tuple[Place, Any]]:
    for index, part in [(-1, samples.fields or {}), *enumerate(samples.others)]:
        yield from _columns_in(Place(index, ()), part)


def _columns_in(place: Place, part: Any) -> Iterator[tuple[Place, Any]]:
    if not isinstance(part, Mapping):
        yield place, part
        return
    for key, column in part.items():
        yield from _columns_in(Place(place.part, (*place.path, key)), column)


def _first_filled(column: Any) -> Any:
    """The first row of a list that is not itself an empty list, as an image without boxes has."""
    return next((row for row in column if not isinstance(row, list | tuple) or row), None)


def _inner_target_key(column: Any) -> str | None:
    """For rows that are lists of dicts, as COCO's annotations are."""
    row = _first_filled(column) if isinstance(column, list | tuple) else None
    entry = row[0] if isinstance(row, list | tuple) else None
    keys = (*POINTS, *_OTHER_BOX_KEYS, *_MASK_KEYS)
    return next((key for key in keys if key in entry), None) if isinstance(entry, Mapping) else None


def item_shape(column: Any) -> Shape:
    """Of the first row. It is () for anything that is not an array."""
    if isinstance(column, list | tuple):
        return _shape_of(_first_filled(column))
    shape = getattr(column, "shape", ())
    return None if getattr(shape, "rank", 0) is None else tuple(shape)[1:]


def _shape_of(row: Any) -> tuple[int, ...]:
    if isinstance(row, list):
        return (len(row), *_shape_of(row[0])) if row else (0,)
    return np.shape(row) if hasattr(row, "getexif") else tuple(getattr(row, "shape", ()))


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
            return is_named or (not is_own and any(map(is_mask_file, column)))
    shape = item_shape(column)
    if shape is None or len(shape) not in (2, 3):
        return is_named and shape is None
    long_sides = sum(size is None or size > _LONGEST_ROW for size in shape)
    return is_named or long_sides >= 2 or shape[:2] == (item_shape(images) or ())[:2]


def _may_hold_targets(column: Any) -> bool:
    row = _first_filled(column) if isinstance(column, list | tuple) else None
    if isinstance(row, tuple):
        return any(len(_shape_of(part)) > 1 for part in row)
    shape = item_shape(column)
    return shape is not None and len(shape) == 2 and shape[1] in (2, 4)
