"""What is known of a pipeline without any images."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from opwell._errors import InvalidArgumentError
from opwell._pipeline import inputs
from opwell._pipeline.boxes import SanitizeBoxes
from opwell._pipeline.chain import any_transposes, moves_pixels, specs_after, walk
from opwell._pipeline.composition import Choice, Nodes, Shuffle, ends_with_views, paths
from opwell._pipeline.masks import MaskDtype
from opwell._pipeline.mixing import mixes_in
from opwell._pipeline.policies import Policy
from opwell._pipeline.requests import FILE_AXES, input_axes, result_axes
from opwell._pipeline.stage import Stage
from opwell._schemas import IMAGE_AXES
from opwell._specs import Shape, Spec


class Traits:
    def __init__(self, nodes: Nodes) -> None:
        every = list(walk(nodes))
        stages = [node for node in every if isinstance(node, Stage)]
        self.given_names = {name for stage in stages for name in stage.given_names}
        self.chooses = any(isinstance(node, Choice | Shuffle) for node in every)
        has_policy = any(isinstance(node, Policy) for node in every)
        self.is_random = self.chooses or has_policy or any(stage.is_random for stage in stages)
        self.steps = [step for node in every for step in node.static_steps()]
        self.moves_pixels = any(map(moves_pixels, self.steps))
        self.mixes = mixes_in(nodes)
        self.drops_boxes = any(isinstance(node, SanitizeBoxes) for node in every)
        self.has_views = ends_with_views(nodes)
        self.mask_dtype = next((x.dtype for x in every[::-1] if isinstance(x, MaskDtype)), None)

    @property
    def first_op(self) -> str | None:
        return self.steps[0].op if self.steps else None


class ViewSpec(NamedTuple):
    spec: Spec
    size: tuple[int | None, ...]
    """The height and width."""


def view_specs(
    nodes: Nodes, layout: str | None, channels_first: bool, item: Spec, given: Mapping[str, Spec]
) -> list[ViewSpec]:
    """Each view's dtype and what is known of its shape, from those of one input."""
    first_op = Traits(nodes).first_op or ("channels_first" if channels_first else None)
    axes, lacks_channels, (dtype, shape) = input_axes(first_op, layout), False, item
    if axes == FILE_AXES:
        dtype, shape = np.dtype(np.uint8), (None,)
    elif axes == IMAGE_AXES and shape is not None and len(shape) == 2:
        shape, lacks_channels = (*shape, 1), True
    elif axes == IMAGE_AXES and shape and inputs.is_channels_first(shape, layout):
        shape = (*shape[1:], shape[0])

    views = []
    for path, transposes_last in paths(nodes, channels_first):
        result, sizes = _merged(specs_after(path, {Spec(dtype, shape)}, given))
        is_transposed = any_transposes(path)
        size = (None, None) if sizes is None else sizes[1:] if is_transposed else sizes[:2]
        if axes in (FILE_AXES, IMAGE_AXES) and sizes is not None:
            wanted = "channels_first" if transposes_last else None if lacks_channels else layout
            squeezes = lacks_channels and sizes[-1] == 1 and not transposes_last
            sizes = tuple(
                sizes[x] for x in result_axes(len(sizes), is_transposed, wanted, squeezes)
            )
        views.append(ViewSpec(Spec(result, sizes), size))
    return views


def _merged(specs: Iterable[Spec]) -> Spec:
    """What all the specs have in common. They must be able to form one batch."""
    first, *others = sorted(specs, key=str)
    shape: Shape = first.shape
    for other in others:
        if other.dtype != first.dtype or _conflict(first.shape, other.shape):
            raise InvalidArgumentError(
                f"the pipeline's choices give images of {_text(first)} and of {_text(other)}, "
                "which cannot form one batch. Give them one shape and dtype, or call run"
            )
        if shape is not None and other.shape is not None:
            shape = tuple(x if x == y else None for x, y in zip(shape, other.shape, strict=True))
        else:
            shape = None
    return Spec(first.dtype, shape)


def _conflict(first: Shape, second: Shape) -> bool:
    if first is None or second is None:
        return False
    pairs = zip(first, second, strict=False)
    return len(first) != len(second) or any(None not in (x, y) and x != y for x, y in pairs)


def _text(spec: Any) -> str:
    return f"{spec.dtype}[{', '.join('?' if x is None else str(x) for x in spec.shape or ())}]"
