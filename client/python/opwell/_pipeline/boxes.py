"""Moving boxes and keypoints with their images."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from opwell._arrays import Array, as_numbers
from opwell._errors import InvalidArgumentError
from opwell._pipeline.chain import BoxFilter, Chain, Link, Node, View

# These ops map the pixel at (x, y) to a pixel, so that a flip takes x to width - 1 - x. The others
# apply their matrix to a keypoint as it is, as torchvision does.
_MAPPING_PIXEL_CENTRES = ("flip", "transform", "rotate", "shear_x", "shear_y")


@dataclass(frozen=True)
class SanitizeBoxes(Node):
    min_size: float
    min_area: float

    def __post_init__(self) -> None:
        for name in ("min_size", "min_area"):
            if not getattr(self, name) >= 0:
                raise InvalidArgumentError(f"{name} is {getattr(self, name)}; it must be 0 or more")

    def add_to(self, chain: Chain) -> None:
        chain.path.append(BoxFilter(self.min_size, self.min_area, chain.when))


class Geometry(NamedTuple):
    """A step's "geometry" output."""

    matrices: Array
    sizes: Array
    """The height and width of each result."""

    @staticmethod
    def of(rows: Array) -> Geometry:
        return Geometry(rows[:, :9].reshape(-1, 3, 3), rows[:, 9:])


def product(steps: Iterable[Geometry], start: Array) -> Array:
    for step in steps:
        start = step.matrices @ start
    return start


def checked_points(values: Any, name: str, count: int) -> list[Array]:
    """An array for each image: [K, 4] for "boxes", and [..., 2] for "keypoints"."""
    if not hasattr(values, "__len__") or len(values) != count:
        length = len(values) if hasattr(values, "__len__") else 1
        raise InvalidArgumentError(
            f"{name} has {length} entries; it must have an array for each of the {count} images"
        )
    width, wanted = (4, "[K, 4], as x1, y1, x2, y2") if name == "boxes" else (2, "[K, 2], as x, y")
    arrays = []
    for index, value in enumerate(values):
        require_corners(value)
        is_double = getattr(value, "dtype", None) == np.float64
        array = as_numbers(value, f"{name}[{index}]", np.float64 if is_double else np.float32)
        array = array.reshape(0, width) if array.shape == (0,) else array
        if array.ndim not in (2, 2 if name == "boxes" else 3) or array.shape[-1] != width:
            raise InvalidArgumentError(
                f"{name}[{index}] has shape {list(array.shape)}; it must be {wanted}"
            )
        if name == "boxes" and not (is_valid := _are_valid(array)).all():
            raise InvalidArgumentError(
                f"boxes[{index}] has {array[~is_valid][0].tolist()}; a box must be finite, and "
                "x1, y1, x2, y2 with x1 <= x2 and y1 <= y2"
            )
        arrays.append(array)
    return arrays


def require_corners(boxes: Any) -> None:
    """torchvision's BoundingBoxes state their format."""
    name = getattr(getattr(boxes, "format", None), "name", "XYXY")
    if name != "XYXY":
        raise InvalidArgumentError(f"the boxes' format is {name}; convert them to XYXY")


def _are_valid(boxes: Array) -> Array:
    return np.asarray(np.isfinite(boxes).all(1) & (boxes[:, :2] <= boxes[:, 2:]).all(1))


def _moved(points: Array, matrices: Array, link: Link) -> Array:
    """`points` is [P, N, 2], and `matrices` is [P, 3, 3]."""
    if np.isnan(matrices).any():
        raise InvalidArgumentError(
            f"no matrix describes {link.step.op}, so boxes and keypoints cannot follow it"
        )
    mapped = points @ matrices[:, :, :2].transpose(0, 2, 1) + matrices[:, None, :, 2]
    moved: Array = mapped[..., :2] / mapped[..., 2:]
    return moved


def _owners(arrays: list[Array], width: int) -> tuple[Array, Array]:
    """All the rows of the arrays, and the index of the array that each came from."""
    rows = [array.reshape(-1, width) for array in arrays]
    joined = np.concatenate([np.empty((0, width)), *rows])
    return joined, np.repeat(np.arange(len(rows)), [len(each) for each in rows])


def _split(rows: Array, like: list[Array], width: int) -> list[Array]:
    return np.split(rows, np.cumsum([array.size // width for array in like], dtype=int))[:-1]


def moved_boxes(
    boxes: list[Array], view: View, geometry: Mapping[int, Geometry], sizes: Array
) -> tuple[list[Array], list[Array]]:
    """Each image's boxes, clipped after every step, and which of them stay."""
    rows, owners = _owners(boxes, 4)
    stays = np.ones(len(rows), bool)
    for part in view.path:
        if isinstance(part, BoxFilter):
            rows = _clipped(rows, sizes[owners])
            sides = rows[:, 2:] - rows[:, :2]
            is_large = (sides >= part.min_size).all(1) & (sides.prod(1) >= part.min_area)
            is_large &= (sides > 0).all(1)
            stays &= is_large if part.when is None else is_large | ~part.when[owners]
        elif part.position in geometry:
            matrices, sizes = geometry[part.position]
            was_empty = (rows[:, :2] == rows[:, 2:]).any(1)
            corners = _moved(rows[:, [[0, 1], [2, 1], [0, 3], [2, 3]]], matrices[owners], part)
            rows = np.hstack([corners.min(1), corners.max(1)])
            # The hull of a line that has been turned would be a box around nothing.
            revived = was_empty & (rows[:, :2] < rows[:, 2:]).all(1)
            rows[revived, 2:] = rows[revived, :2]
            rows = _clipped(rows, sizes[owners])
    results = _split(_clipped(rows, sizes[owners]), boxes, 4)
    return [x.astype(y.dtype) for x, y in zip(results, boxes, strict=True)], _split(stays, boxes, 4)


def _clipped(boxes: Array, sizes: Array) -> Array:
    clipped: Array = np.clip(boxes, 0, sizes[:, [1, 0, 1, 0]])
    return clipped


def moved_keypoints(
    keypoints: list[Array], view: View, geometry: Mapping[int, Geometry]
) -> list[Array]:
    rows, owners = _owners(keypoints, 2)
    for link in view.links:
        if link.position in geometry:
            offset = 0.5 if link.step.op in _MAPPING_PIXEL_CENTRES else 0
            matrices = geometry[link.position].matrices[owners]
            rows = _moved(rows[:, None] + offset, matrices, link)[:, 0] - offset
    results = zip(_split(rows, keypoints, 2), keypoints, strict=True)
    return [moved.reshape(given.shape).astype(given.dtype) for moved, given in results]
