"""Sending a pipeline's chain with its files or images, and arranging what comes back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opwell._arrays import Array
from opwell._errors import Error, InvalidArgumentError
from opwell._pipeline import inputs
from opwell._pipeline.chain import Chain
from opwell._request import Output, OutputRef, Result, Step
from opwell._schemas import IMAGE_AXES, SCHEMAS
from opwell._transport.client import Client

FILE_AXES = SCHEMAS["decode_image"].input_axes


def input_axes(op: str | None, layout: str | None) -> list[str]:
    """Of a pipeline that starts with this op."""
    axes = SCHEMAS[op].input_axes if op in SCHEMAS else None
    # An op that checks the rank itself takes images too.
    return IMAGE_AXES if axes == [] and layout == "channels_first" else axes or []


def run_on_files(
    client: Client, items: Any, steps: Sequence[Step], outputs: Sequence[OutputRef], partial: bool
) -> Result:
    unread: dict[int, Error] = {}
    with inputs.opened_files(items, client, unread if partial else None) as files:
        try:
            result = client.run(files, steps, outputs=outputs, partial_results=partial)
        except InvalidArgumentError as error:
            raise inputs.with_path(error, items) from None
    named = {i: inputs.with_path(error, items, i) for i, error in result.errors.items()}
    result.errors.update(named | unread)
    return result


def result_axes(rank: int, is_transposed: bool, layout: str | None, squeezes: bool) -> list[int]:
    """Which axes of the daemon's item make one in the input's layout."""
    if rank != 3 or is_transposed:
        return list(range(rank))
    return [0, 1] if squeezes else [2, 0, 1] if layout == "channels_first" else [0, 1, 2]


class Inputs:
    """A call's items, in the form that the daemon takes."""

    def __init__(self, items: Any, chain: Chain, layout: str | None, is_random: bool) -> None:
        self._axes, self._layout = input_axes(chain.first_op, layout), layout
        self._items, self._lack_channels = items, False
        if self._axes == IMAGE_AXES:
            if layout is None and is_random:
                inputs.refuse_three_planes(items)
            self._items, self._lack_channels = inputs.channels_last(items, layout)

    @property
    def are_files(self) -> bool:
        return self._axes == FILE_AXES

    def sizes(self) -> Array:
        """Each image's height and width, unless they are files."""
        shapes = [np.shape(item) for item in self._items]
        if any(len(shape) < 2 for shape in shapes):
            raise InvalidArgumentError("only images can have masks, boxes and keypoints")
        return np.array([shape[:2] for shape in shapes], int).reshape(-1, 2)

    def run(
        self, client: Client, chain: Chain, more_outputs: Sequence[OutputRef], partial: bool
    ) -> Result:
        """The result has an output for each view, and then the other outputs."""
        outputs = [*view_outputs(chain), *more_outputs]
        if self.are_files:
            return run_on_files(client, self._items, chain.steps, outputs, partial)
        return client.run(self._items, chain.steps, outputs=outputs, partial_results=partial)

    def arranged(self, output: Output, is_transposed: bool) -> Output:
        """A view in the layout of the inputs."""
        is_rearranged = self._lack_channels or self._layout == "channels_first"
        if self._axes not in (FILE_AXES, IMAGE_AXES) or not is_rearranged:
            return output

        def arranged(batch: Array) -> Array:
            squeezes = self._lack_channels and batch.shape[-1] == 1
            layout = None if self._lack_channels else self._layout
            axes = result_axes(batch.ndim - 1, is_transposed, layout, squeezes)
            if len(axes) < batch.ndim - 1:
                return batch[..., 0]
            return batch.transpose(0, *(1 + axis for axis in axes))

        return output._map(arranged)


def view_outputs(chain: Chain) -> list[OutputRef]:
    return [(view.links[-1].position, "") for view in chain.views]
