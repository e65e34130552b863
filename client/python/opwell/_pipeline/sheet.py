"""A contact sheet of augmented samples, with their masks, boxes and keypoints drawn on."""

from __future__ import annotations

import colorsys
from collections.abc import Sequence
from typing import Any

import numpy as np

from opwell._arrays import Array
from opwell._pipeline.augment import Sample

_GAP = 4
_BACKGROUND = 48
_BOX_COLOUR, _POINT_COLOUR = (0, 255, 0), (255, 0, 255)
_MOST_CHANNELS = 4
# Steps of the golden ratio keep the hues of neighbouring ids apart.
_PALETTE = 255 * np.array([colorsys.hsv_to_rgb(i * 0.618 % 1, 0.9, 1) for i in range(256)])


def draw_sheet(samples: Sequence[Sample], has_views: bool) -> Array:
    """A row for each input, and a column for each view of each sample."""
    columns = []
    for sample in samples:
        fields = [sample.images, sample.masks, sample.boxes, sample.keypoints]
        for view in range(len(sample.images)) if has_views else [None]:
            images, *targets = (x if view is None or x is None else x[view] for x in fields)
            columns.append(
                [
                    _annotated(picture, *(None if x is None else x[row] for x in targets))
                    for row, picture in enumerate(_viewable(images))
                ]
            )
    sizes = np.array([[tile.shape[:2] for tile in column] for column in columns]) + _GAP
    tops = np.cumsum([_GAP, *sizes[..., 0].max(0)])
    lefts = np.cumsum([_GAP, *sizes[..., 1].max(1)])
    sheet = np.full((tops[-1], lefts[-1], 3), _BACKGROUND, np.uint8)
    for left, column in zip(lefts, columns, strict=False):
        for top, tile in zip(tops, column, strict=False):
            sheet[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
    return sheet


def _viewable(images: Sequence[Array]) -> list[Array]:
    """As uint8 RGB. Other dtypes are stretched in each channel, which undoes a normalization."""
    pictures = [np.atleast_3d(image) for image in images]
    pictures = [
        x.transpose(1, 2, 0) if len(x) <= _MOST_CHANNELS < x.shape[2] else x for x in pictures
    ]
    pictures = [x[..., [0, 1, 2] if x.shape[2] > 2 else [0, 0, 0]] for x in pictures]
    if pictures[0].dtype == np.uint8:
        return pictures
    pictures = [np.nan_to_num(x.astype(np.float32), posinf=0, neginf=0) for x in pictures]
    low = np.min([x.min((0, 1)) for x in pictures], 0)
    span = np.max([x.max((0, 1)) for x in pictures], 0) - low
    return [
        np.rint((x - low) * 255 / np.where(span > 0, span, 1)).astype(np.uint8) for x in pictures
    ]


def _annotated(picture: Array, mask: Any, boxes: Any, keypoints: Any) -> Array:
    height, width = picture.shape[:2]
    if mask is not None:
        ids = _ids(mask, (height, width))
        picture[ids != 0] = (picture[ids != 0] + _PALETTE[ids[ids != 0] % 256]) / 2
    for x1, y1, x2, y2 in () if boxes is None else np.rint(boxes).astype(int):
        if x1 < x2 and y1 < y2:
            picture[[y1, y2 - 1], x1:x2] = picture[y1:y2, [x1, x2 - 1]] = _BOX_COLOUR
    for x, y in () if keypoints is None else keypoints.reshape(-1, 2):
        if 0 <= x < width and 0 <= y < height:
            row, column = int(y), int(x)
            picture[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] = _POINT_COLOUR
    return picture


def _ids(mask: Array, size: tuple[int, int]) -> Array:
    """One id for each pixel. With several planes, it is the number of the last that is set."""
    planes = np.moveaxis(np.atleast_3d(mask), 2, 0) if mask.shape[:2] == size else mask
    if len(planes) == 1:
        return np.asarray(planes[0], np.int64)
    numbers = np.arange(1, len(planes) + 1)[:, None, None]
    return np.asarray(((planes != 0) * numbers).max(0, initial=0))
