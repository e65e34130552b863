"""Finding the images in a batch as datasets give it, and putting the result in their place."""

import functools
import itertools
import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from opwell._errors import InvalidArgumentError
from opwell._frameworks.base import Framework, Tensor

_IMAGE_KEYS = ("image", "img")
_NUMERIC = (int, float, np.number, np.bool_, np.ndarray)


class Place(NamedTuple):
    """Where a column lies in a batch."""

    part: int
    """The index in `Samples.others`, or -1 for `Samples.fields`."""
    path: tuple[str, ...]
    """The keys that lead to it, if that part is a dict."""


@dataclass(frozen=True)
class Samples:
    """A batch: a dict of columns, or images and the columns that follow them."""

    images: Any
    fields: Mapping[str, Any] | None
    """The dict that the images came from."""
    others: tuple[Any, ...]
    are_collated: bool
    """True if the columns were made here, so that every list among them is known to hold rows."""

    @staticmethod
    def of(fw: Framework, batch: Any, others: tuple[Any, ...] = ()) -> "Samples":
        first = batch[0] if isinstance(batch, list | tuple) and batch else None
        are_collated = not others and (isinstance(first, Mapping) or _is_sample(first))
        if isinstance(first, Mapping) and not is_file_record(first):
            batch = _collated(fw, batch, _image_key(first))
        elif _is_sample(first):
            batch, *rest = (list(column) for column in zip(*batch, strict=True))
            others = (*(_collated(fw, column) for column in rest), *others)
        if isinstance(batch, Mapping):
            return Samples(batch[_image_key(batch)], batch, others, are_collated)
        return Samples(batch, None, others, are_collated)

    def given(self, names: set[str]) -> dict[str, Any]:
        """The entries of these names, from any dict in the batch."""
        dicts = [part for part in (self.fields, *self.others) if isinstance(part, Mapping)]
        return {name: part[name] for part in dicts[::-1] for name in names & part.keys()}

    def column(self, place: Place) -> Any:
        part: Any = self.fields if place.part < 0 else self.others[place.part]
        return functools.reduce(operator.getitem, place.path, part)

    def joined(self, images: Any, kept: Tensor | None, changed: Mapping[Place, Any]) -> Any:
        """The batch with these images and columns. `kept` says which rows of the rest stay."""

        if self.fields is not None:
            own = {**changed, Place(-1, (_image_key(self.fields),)): images}
            images = self._updated(Place(-1, ()), self.fields, kept, own)
        others = (self._updated(Place(i, ()), x, kept, changed) for i, x in enumerate(self.others))
        return (images, *others) if self.others else images

    def _updated(
        self, place: Place, part: Any, kept: Tensor | None, changed: Mapping[Place, Any]
    ) -> Any:
        if place in changed:
            return changed[place]
        if not isinstance(part, Mapping):
            return rows_of(part, kept, self.are_collated)
        return {
            key: self._updated(Place(place.part, (*place.path, key)), column, kept, changed)
            for key, column in part.items()
        }


def is_file_record(item: Mapping[str, Any]) -> bool:
    """Hugging Face's `Image(decode=False)` gives these."""
    return item.keys() == {"bytes", "path"}


def _is_sample(row: object) -> bool:
    """Whether it is an image and its labels, and not an image that is written as nested lists."""
    if not isinstance(row, tuple | list) or not row:
        return False
    first = row[0]
    if isinstance(first, str | bytes | os.PathLike | Mapping):
        return True
    is_array = getattr(first, "ndim", 0) > 0 or hasattr(first, "getexif")
    return isinstance(row, tuple) and is_array


def _image_key(fields: Mapping[str, Any]) -> str:
    for key in _IMAGE_KEYS:
        if key in fields:
            return key
    raise InvalidArgumentError(
        f'the batch has the keys {", ".join(map(str, fields))}; its images must be under "image"'
    )


def _collated(fw: Framework, values: Sequence[Any], image_key: str | None = None) -> Any:
    """One tensor if the values are numbers of one shape, and otherwise the list."""
    first = values[0]
    if isinstance(first, Mapping) and not is_file_record(first):
        # Whether these are stacked must not depend on how many boxes a batch's images have.
        ragged = {image_key, "boxes", "keypoints"}
        if "boxes" in first:
            ragged |= {key for key in ("labels", "masks") if np.ndim(first.get(key, 0)) in (1, 3)}
        columns = {key: [value[key] for value in values] for key in first}
        return {key: x if key in ragged else _collated(fw, x) for key, x in columns.items()}
    if not all(isinstance(x, _NUMERIC) or fw.is_tensor(x) for x in values):
        return list(values)
    if len({getattr(value, "shape", ()) for value in values}) > 1:
        return list(values)
    return fw.xp.stack(values) if fw.is_tensor(first) else fw.tensor(np.array(values))


def rows_of(value: Any, kept: Tensor | None, holds_rows: bool = False) -> Any:
    """Unless it `holds_rows`, a list or a tuple may be several columns."""
    if kept is None:
        return value
    if holds_rows and isinstance(value, list | tuple | range):
        return list(itertools.compress(value, kept))
    if isinstance(value, Mapping):
        return {key: rows_of(part, kept) for key, part in value.items()}
    # A tuple is several columns, except that PyTorch collates a column of strings into one.
    if isinstance(value, tuple) and not (value and isinstance(value[0], str | bytes | int | float)):
        return tuple(rows_of(part, kept) for part in value)
    if isinstance(value, list) and value and all(_is_column(part, len(kept)) for part in value):
        # PyTorch collates a tuple of each sample into a list of columns.
        if len(value) == len(kept) and not all(kept):
            raise InvalidArgumentError(
                f"a list of {len(value)} tensors of that length may be rows or columns, so a "
                "skipped image cannot be dropped from it. Stack it, or pass columns as a tuple"
            )
        return [rows_of(part, kept) for part in value]
    if isinstance(value, list | tuple):
        return type(value)(part for part, keeps in zip(value, kept, strict=True) if keeps)
    return value[np.asarray(kept)] if isinstance(value, np.ndarray) else value[kept]


def _is_column(value: Any, rows: int) -> bool:
    return tuple(getattr(value, "shape", ())) == (rows,)
