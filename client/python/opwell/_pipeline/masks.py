"""Moving masks with their images: the same geometric steps and draws, in a request of their own."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opwell._arrays import Array, as_array
from opwell._errors import Error, InvalidArgumentError
from opwell._pipeline import inputs
from opwell._pipeline.chain import Chain, Node, View, moves_pixels
from opwell._pipeline.requests import run_on_files, view_outputs
from opwell._request import Output, Step
from opwell._transport.client import Client
from opwell._transport.files import PackedFile

MaskRule = Callable[[Step, int], Step]
_RULES: dict[str, MaskRule] = {}


def mask_rule(*ops: str) -> Callable[[MaskRule], MaskRule]:
    """Registers a function that turns a step for images into one for masks, given their fill."""

    def register(rule: MaskRule) -> MaskRule:
        _RULES.update(dict.fromkeys(ops, rule))
        return rule

    return register


def require_masks_can_follow(steps: Sequence[Step]) -> None:
    for step in steps:
        if moves_pixels(step) and step.op not in _RULES:
            raise InvalidArgumentError(f"masks cannot follow {step.op}")


@dataclass(frozen=True)
class MaskDtype(Node):
    dtype: np.dtype[Any]

    def add_to(self, chain: Chain) -> None:
        chain.mask_dtype = self.dtype


def is_file(item: object) -> bool:
    return isinstance(item, str | bytes | os.PathLike | PackedFile | Mapping)


def are_instances(masks: Any, boxes: Any) -> bool:
    """Whether each image has a [K, height, width] stack of masks, one for each of its K boxes."""
    if boxes is None or not (isinstance(masks, list | tuple) or getattr(masks, "ndim", 0) == 4):
        return False
    shapes: list[tuple[int, ...]] = [getattr(mask, "shape", ()) for mask in masks]
    # A row of a channels-last mask is not a plane, even if there happen to be K of them.
    are_stacks = all(len(shape) == 3 and shape[2] > 1 for shape in shapes)
    return bool(shapes) and are_stacks and [x[0] for x in shapes] == list(map(len, boxes))


class Masks:
    """One mask for each image, as files or as arrays."""

    def __init__(self, masks: Any, count: int, boxes: Any) -> None:
        self.are_instances = are_instances(masks, boxes)
        self._items = inputs.as_items(masks)
        if len(self._items) != count:
            raise InvalidArgumentError(
                f"masks has {len(self._items)} entries; it must have one for each of the {count} "
                "images"
            )
        is_dense = isinstance(self._items, np.ndarray)
        self.are_files = not is_dense and any(map(is_file, self._items))
        if not is_dense and not self.are_files:
            self._items = [as_array(item, "a mask") for item in self._items]
        shapes = [] if self.are_files else [item.shape for item in self._items]
        self._rank = len(shapes[0]) if shapes else self._items.ndim - 1 if is_dense else 2
        for index, shape in enumerate(shapes):
            if len(shape) != self._rank or self._rank not in (2, 3):
                raise InvalidArgumentError(
                    f"masks[{index}] has shape {list(shape)}; the masks must all be "
                    "[height, width], or all have a channel axis"
                )
        self._has_planes_first = self.are_instances

    def size_errors(self, sizes: Array, failed: Mapping[int, Error]) -> dict[int, Error]:
        """Of the masks that are arrays. `sizes` has each image's height and width."""
        if self.are_files:
            return {}
        pairs = {
            index: (item.shape, tuple(size))
            for index, (item, size) in enumerate(zip(self._items, sizes.tolist(), strict=True))
            if index not in failed
        }
        if self._rank == 3 and any(x[1:] == size != x[:2] for x, size in pairs.values()):
            self._has_planes_first = True
        first = int(self._has_planes_first)
        return {
            index: _size_error(index, shape, size)
            for index, (shape, size) in pairs.items()
            if shape[first : first + 2] != size
        }

    def move(
        self, images: Chain, sizes: Array, client: Client, skips_errors: bool
    ) -> tuple[list[Output], dict[int, Error]]:
        """Returns each view's masks in the layout that they came in, and the errors by item."""
        chain = self._chain(images)
        outputs = view_outputs(chain)
        errors: dict[int, Error] = {}
        if self.are_files:
            outputs.append((0, "geometry"))
            result = run_on_files(client, self._items, chain.steps, outputs, skips_errors)
            own_sizes = result.outputs.pop().dense()[: len(sizes), 9:]
            for index in np.flatnonzero((own_sizes != sizes).any(1)).tolist():
                error = _size_error(index, own_sizes[index].astype(int), sizes[index])
                errors[index] = inputs.with_path(error, self._items, index)
        else:
            items = self._channels_last()
            result = client.run(items, chain.steps, outputs=outputs, partial_results=skips_errors)
        return [output._map(self._as_given) for output in result.outputs], errors | result.errors

    def _chain(self, images: Chain) -> Chain:
        chain = Chain(images.count, images.streams, {})
        if self.are_files:
            upright = images.steps[0].attrs.get("upright", False)
            chain.add(Step("decode_mask", {"upright": upright}))
        for view in images.views:
            with chain.branch():
                self._add_view(chain, view, images.mask_dtype, len(images.views) > 1)
        return chain

    @staticmethod
    def _add_view(chain: Chain, view: View, dtype: np.dtype[Any] | None, has_others: bool) -> None:
        before = len(chain.steps)
        for link in view.moves:
            chain.add(_RULES[link.step.op](link.step, link.mask_fill), link.when)
        if dtype is not None:
            chain.add(Step("to_dtype", {"dtype": dtype.name}))
        chain.end_view(needs_own_step=has_others and len(chain.steps) == before)

    def _channels_last(self) -> Any:
        def arranged(masks: Array) -> Array:
            if self._rank == 2:
                return masks[..., None]
            return np.moveaxis(masks, -3, -1) if self._has_planes_first else masks

        if isinstance(self._items, np.ndarray):
            return arranged(self._items)
        return list(map(arranged, self._items)) or np.empty((0, 1, 1, 1), np.int32)

    def _as_given(self, batch: Array) -> Array:
        if batch.ndim != 4:
            return batch
        if self._rank == 2:
            return batch[..., 0]
        return batch.transpose(0, 3, 1, 2) if self._has_planes_first else batch


def _size_error(index: int, shape: Any, size: Any) -> Error:
    return InvalidArgumentError(
        f"item {index}: the mask has shape {[int(x) for x in shape]}, but its image is "
        f"{int(size[0])} high and {int(size[1])} wide"
    )
