"""A batch's columns as flat lists of tensors, which a framework can pass to a host call."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from opwell._arrays import Array
from opwell._frameworks.arguments import spec_of
from opwell._frameworks.base import Framework, Tensor
from opwell._pipeline.augment import POINTS, ViewResult
from opwell._pipeline.masks import are_instances
from opwell._pipeline.traits import Traits, ViewSpec
from opwell._specs import Shape, Spec

_LENGTHS = np.dtype(np.int64)


def _has_ragged_tensors(fw: Framework) -> bool:
    return hasattr(fw.xp, "RaggedTensor")


class Column:
    """A dense batch, a list of rows, or a TensorFlow RaggedTensor."""

    def __init__(self, fw: Framework, name: str, value: Any) -> None:
        self._fw, self.value = fw, value
        self.is_list, self.is_ragged = (
            isinstance(value, list | tuple),
            hasattr(value, "row_lengths"),
        )
        parts = value if self.is_list else [value]
        if self.is_ragged:
            parts = [value.values, value.row_lengths()]
        # The keys cannot be mistaken for the name of a Given.
        self.parts = {
            f"{name}: {i}": fw.tensor(x) if fw.is_tensor(x) else x for i, x in enumerate(parts)
        }
        self.has_strings = any(
            fw.is_tensor(x) and spec_of(fw, x).dtype.kind == "O" for x in self.parts.values()
        )

    def take(self, arrays: dict[str, Any]) -> Any:
        """Removes the column from the host call's arguments, and returns it."""
        parts = [arrays.pop(key) for key in self.parts]
        if self.is_ragged:
            return np.split(parts[0], np.cumsum(parts[1]))[:-1]
        return parts if self.is_list else parts[0]

    def first_spec(self) -> Spec:
        first = next(iter(self.parts.values()), b"")
        if self._fw.is_tensor(first):
            return spec_of(self._fw, first)
        return Spec(np.asarray(first).dtype, np.shape(first))

    def count_and_item(self) -> tuple[int | None, Spec]:
        dtype, shape = self.first_spec()
        if self.is_list:
            # The other rows may have other sizes.
            return len(self.parts), Spec(dtype, shape and (None,) * len(shape))
        if shape is None or self.is_ragged:
            return None, Spec(dtype, shape and (None, *shape[1:]))
        return shape[0], Spec(dtype, shape[1:])


class ResultLayout:
    """For each view: the images, then each target, as one tensor or as values and row lengths."""

    def __init__(self, fw: Framework, traits: Traits, targets: Mapping[str, Column]) -> None:
        self._fw, self._traits, self._targets = fw, traits, targets

    @functools.cached_property
    def _ragged(self) -> set[str]:
        traits, boxes = self._traits, self._targets.get("boxes")

        def is_ragged(name: str, column: Column) -> bool:
            if name in POINTS:
                return column.is_list or column.is_ragged or traits.drops_boxes
            if name == "labels":
                return not traits.mixes
            # A TensorFlow trace has only the masks' rank, and takes them to be channels-last.
            has_values = boxes is not None and not _has_ragged_tensors(self._fw)
            return has_values and are_instances(column.value, self._targets["boxes"].value)

        return {name for name, column in self._targets.items() if is_ragged(name, column)}

    def arrays(self, views: Sequence[ViewResult]) -> Iterator[Array]:
        for view in views:
            yield view.images
            for name in self._targets:
                rows = view.targets[name]
                if name in self._ragged:
                    # An empty list has no dtype of its own.
                    filled = [row for row in rows if len(row)] or rows
                    yield np.concatenate(filled) if len(filled) else np.empty(0, np.float32)
                    yield np.array([len(row) for row in rows], _LENGTHS)
                else:
                    yield np.asarray(rows)

    def specs(self, views: Sequence[ViewSpec], rows: int | None) -> Iterator[Spec]:
        def batch(dtype: np.dtype[Any], item: Shape) -> Spec:
            return Spec(dtype, None if item is None else (rows, *item))

        for view in views:
            yield batch(*view.spec)
            for name, column in self._targets.items():
                dtype, item = self._target_spec(name, column.count_and_item()[1], view)
                if name in self._ragged:
                    yield Spec(dtype, item and (None, *item[1:]))
                    yield batch(_LENGTHS, ())
                else:
                    yield batch(dtype, item)

    def views(self, tensors: Sequence[Tensor]) -> list[ViewResult]:
        views, rest = [], iter(tensors)
        for images in rest:
            views.append(view := ViewResult(images))
            for name in self._targets:
                values = next(rest)
                view.targets[name] = (
                    self._rows(values, next(rest)) if name in self._ragged else values
                )
        return views

    def _rows(self, values: Tensor, lengths: Tensor) -> Any:
        if _has_ragged_tensors(self._fw):
            return self._fw.xp.RaggedTensor.from_row_lengths(values, lengths, validate=False)
        return list(values.split(lengths.tolist()))

    def _target_spec(self, name: str, item: Spec, view: ViewSpec) -> Spec:
        dtype, shape = item
        real = np.dtype(np.float64 if dtype == np.float64 else np.float32)
        if name in POINTS:
            return Spec(real, shape)
        if name == "labels":
            if not self._traits.mixes:
                return item
            classes = self._traits.mixes[0].num_classes
            return Spec(real, (classes or (shape[0] if shape else None),))
        if dtype.kind in "OSU":
            dtype, shape = np.dtype(np.int32), (None, None)
        return Spec(self._traits.mask_dtype or dtype, shape and (*view.size, *shape[2:]))
