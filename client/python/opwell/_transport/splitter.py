"""Cuts a request into pieces along its items."""

import bisect
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from opwell._arrays import Array, as_array, wire_dtype
from opwell._errors import ArgumentTypeError, InvalidArgumentError
from opwell._request import Items, Output, Step
from opwell._transport.files import Files, Packed

_MAX_PIECE_ITEMS = 8192
# The daemon's limit on items times steps.
_MAX_PLANS = 1 << 18
# What Python's numbers can become, each taking in those before it.
_PYTHON_DTYPES = ("bool", "int32", "int64", "float32", "complex128")


def _item_arrays(items: Sequence[Any], name: str) -> list[Array]:
    """Items of Python numbers get one dtype, as they would in one array."""
    arrays = [as_array(item, name) for item in items]
    plain = [i for i, item in enumerate(items) if isinstance(item, list | tuple | int | float)]
    dtypes = {arrays[i].dtype.name for i in plain}
    if len(dtypes) > 1 and dtypes <= set(_PYTHON_DTYPES):
        widest = max(dtypes, key=_PYTHON_DTYPES.index)
        for i in plain:
            arrays[i] = arrays[i].astype(widest)
    return arrays


class _ItemList:
    """One dense batch, or a batch of one for each item."""

    def __init__(self, items: Items, name: str) -> None:
        if isinstance(items, list | tuple):
            self._dense = None
            self._batches = [item[None] for item in _item_arrays(items, name)]
            self._ends = [0, *itertools.accumulate(batch.nbytes for batch in self._batches)]
        else:
            self._dense = np.asarray(items)
            self._batches = [self._dense]
            if self._dense.ndim == 0:
                raise ArgumentTypeError(f"{name} is a scalar; axis 0 must count items")
        if not self._batches:
            raise InvalidArgumentError(f"{name} is an empty list; give an array of 0 items")
        for batch in self._batches:
            wire_dtype(batch.dtype)
        self.count = len(self._batches if self._dense is None else self._dense)

    def bytes_in(self, items: range) -> int:
        if self._dense is None:
            return self._ends[items.stop] - self._ends[items.start]
        return self._dense.nbytes // max(self.count, 1) * len(items)

    def slice(self, items: range) -> list[Array]:
        if self._dense is None:
            return self._batches[items.start : items.stop]
        return [self._dense[items.start : items.stop]]


class _OutputList:
    """An earlier call's output, whose batches stay whole and where they are."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self.count = len(output)
        sizes = ([x.nbytes // len(x)] * len(x) for x in output._batches if len(x))
        self._ends = [0, *itertools.accumulate(itertools.chain.from_iterable(sizes))]

    def bytes_in(self, items: range) -> int:
        return self._ends[items.stop] - self._ends[items.start]

    def slice(self, items: range) -> Sequence[Array]:
        whole = len(items) == self.count
        return (self._output if whole else self._output.select(items))._batches


class _FileList:
    def __init__(self, files: Files) -> None:
        self.slice = files.slice
        self._ends = [0, *itertools.accumulate(files.sizes())]
        self.count = len(files)

    def bytes_in(self, items: range) -> int:
        return self._ends[items.stop] - self._ends[items.start]


def _list_of(items: Items | Files, name: str) -> _ItemList | _OutputList | _FileList:
    if isinstance(items, Files):
        return _FileList(items)
    return _OutputList(items) if isinstance(items, Output) else _ItemList(items, name)


class Splitter:
    def __init__(self, inputs: Items | Files, steps: Sequence[Step]) -> None:
        self._lists = [_list_of(inputs, "inputs")]
        self.count = self._lists[0].count
        self._most_items = max(min(_MAX_PIECE_ITEMS, _MAX_PLANS // max(len(steps), 1)), 1)
        for step in steps:
            for name, value in step.args.items():
                self._lists.append(arg := _list_of(value, name))
                if arg.count not in (1, self.count):
                    raise InvalidArgumentError(
                        f"{step.op}: {name} has values for {arg.count} items; it must have 1, "
                        f"or one for each of the {self.count} inputs"
                    )

    def cut(self, items: range, most_bytes: int) -> range:
        """The start of `items` that has at most `most_bytes`, or one item if that is more."""

        if len(items) == 1:
            return items

        def bytes_of_first(count: int) -> int:
            return sum(x.bytes_in(items[:count]) for x in self._lists if x.count == self.count)

        most = min(len(items), self._most_items)
        if bytes_of_first(most) > most_bytes:
            most = max(bisect.bisect_right(range(most), most_bytes, key=bytes_of_first) - 1, 1)
        return items[:most]

    def lists(self, items: range) -> list[Sequence[Array | Packed]]:
        """For `items`: the inputs, then each step's arguments in order."""
        return [x.slice(items if x.count == self.count else range(1)) for x in self._lists]
