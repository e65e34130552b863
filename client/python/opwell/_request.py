"""What goes into a call, and what comes out."""

import bisect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opwell._arrays import Array, aligned_empty
from opwell._device import DeviceArray, concatenate, upload
from opwell._errors import Error, InvalidArgumentError

AttrValue = bool | int | float | str | Sequence[int]

OutputRef = str | tuple[int, str]
"""An output of the last step by name, or of any step as (index, name)."""


class Output:
    """One output for every item, in order. Index it or iterate over it to get the items."""

    def __init__(self, batches: Sequence[Any]) -> None:
        # Inside a stream, they may be DeviceArrays.
        self._batches: Sequence[Array] = batches
        self._starts = [0, *itertools.accumulate(map(len, batches))]

    def _map(self, function: Callable[[Array], Array]) -> "Output":
        return Output([function(batch) for batch in self._batches])

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, item: int) -> Array:
        item = range(len(self))[item]
        batch = bisect.bisect_right(self._starts, item) - 1
        return self._batches[batch][item - self._starts[batch], ...]

    def __iter__(self) -> Iterator[Array]:
        return (batch[i, ...] for batch in self._batches for i in range(len(batch)))

    def select(self, items: Sequence[int]) -> "Output":
        """These items, in this order. It copies nothing."""
        runs: list[list[int]] = []
        for item in items:
            batch = bisect.bisect_right(self._starts, item) - 1
            row = item - self._starts[batch]
            if runs and runs[-1][::2] == [batch, row]:
                runs[-1][2] += 1
            else:
                runs.append([batch, row, row + 1])
        return Output([self._batches[batch][start:stop] for batch, start, stop in runs])

    def dense(self) -> Array:
        """The items as one array. They must all have the same shape and dtype."""
        first = self._batches[0]
        if len(self._batches) == 1:
            return first
        for batch in self._batches:
            if batch.shape[1:] != first.shape[1:] or batch.dtype != first.dtype:
                raise InvalidArgumentError(
                    f"cannot make one array of {first.dtype}{list(first.shape[1:])} and "
                    f"{batch.dtype}{list(batch.shape[1:])}"
                )
        batches: Sequence[Any] = self._batches
        if card := next((x.card for x in batches if isinstance(x, DeviceArray)), None):
            pieces = [x if isinstance(x, DeviceArray) else upload(x, card) for x in batches]
            return concatenate(pieces)  # type: ignore[return-value]
        joined = aligned_empty((len(self), *first.shape[1:]), first.dtype)
        return np.concatenate(self._batches, out=joined)


Items = Array | Sequence[Array | bytes] | Output
"""An array whose axis 0 counts items; a list of items of any shapes, or of files' contents; or an
earlier call's output."""


@dataclass(frozen=True)
class Step:
    """One op of a chain. `opwell.steps` builds these for the built-in ops.

    An attribute holds for every item. An argument has an item for each input item, or one that
    they all share.
    """

    op: str
    attrs: Mapping[str, AttrValue] = field(default_factory=dict)
    args: Mapping[str, Items] = field(default_factory=dict)


@dataclass(frozen=True)
class Result:
    """The arrays stay valid for as long as they are held, even after the daemon is gone."""

    outputs: list[Output]
    """One for each that was asked for."""
    errors: dict[int, Error]
    """By item, with `partial_results`. A failed item is zeros, or empty if it had no plan."""
    queue_seconds: float
    run_seconds: float
    batch_size: int
    """The size of the largest batch that the request ran in, counting all callers' items."""
    warnings: dict[int, str] = field(default_factory=dict)
    """By item: damage that a decoder read past. Each is also issued as a `DamagedFileWarning`."""
