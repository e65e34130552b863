"""MixUp and CutMix, which mix each image of a batch, and its label, with the previous one."""

from __future__ import annotations

import abc
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from opwell._arrays import Array, as_array
from opwell._builders import BUILDERS
from opwell._errors import InvalidArgumentError
from opwell._pipeline.chain import Chain, Node, Streams, walk
from opwell._pipeline.composition import Choice, Nodes
from opwell._pipeline.mixin import Mixin
from opwell._request import Output, Step

if TYPE_CHECKING:
    from opwell._pipeline.pipeline import Pipeline


@dataclass(frozen=True)
class Mix(Node):
    """It needs the finished neighbours of an image, so it starts a new request."""

    alpha: float
    num_classes: int | None

    def __post_init__(self) -> None:
        if not 0 < self.alpha < math.inf:
            raise InvalidArgumentError(f"alpha is {self.alpha}; it must be positive")
        if self.num_classes is not None and self.num_classes not in range(1, 1 << 31):
            raise InvalidArgumentError(f"num_classes is {self.num_classes}; it must be positive")

    @abc.abstractmethod
    def draw(
        self, generator: np.random.Generator, partners: Output, is_transposed: bool
    ) -> tuple[Step, float]:
        """Returns the step, and the share that an image has in its own result."""

    def add_to(self, chain: Chain) -> None:
        raise AssertionError("split_at_mixing takes this node out")

    def soft_labels(self, labels: Any, count: int) -> Array:
        """[count, classes], from class indices or from probabilities."""
        if labels is None:
            raise InvalidArgumentError(
                "mixup and cutmix change the labels, so they need them: pass (image, label) "
                "samples, or call augment(images, labels=...)"
            )
        array, classes = as_array(labels, "labels"), self.num_classes
        if array.shape == (count, 1) and array.dtype.kind in "iu":
            array = array[:, 0]
        if array.ndim == 2 and len(array) == count and classes in (None, array.shape[1]):
            return array.astype(np.float64 if array.dtype == np.float64 else np.float32)
        if array.shape != (count,) or (count and array.dtype.kind not in "iu"):
            raise InvalidArgumentError(
                f"labels is {array.dtype}{list(array.shape)}; to be mixed it must be {count} "
                f"integers, or probabilities of shape [{count}, {classes or 'classes'}]"
            )
        if classes is None:
            raise InvalidArgumentError("the labels are class indices, so mixing needs num_classes")
        if (outside := array[(array < 0) | (array >= classes)]).size:
            raise InvalidArgumentError(f"a label is {outside[0]}, but num_classes is {classes}")
        soft = np.zeros((count, classes), np.float32)
        soft[np.arange(count), array.astype(int)] = 1
        return soft


class MixUp(Mix):
    def draw(
        self, generator: np.random.Generator, partners: Output, is_transposed: bool
    ) -> tuple[Step, float]:
        share = generator.beta(self.alpha, self.alpha)
        return BUILDERS["mixup"](partner=partners, weight=share), share


class CutMix(Mix):
    def draw(
        self, generator: np.random.Generator, partners: Output, is_transposed: bool
    ) -> tuple[Step, float]:
        size = np.array(partners[0].shape[1:] if is_transposed else partners[0].shape[:2])
        half = (size * math.sqrt(1 - generator.beta(self.alpha, self.alpha)) / 2).astype(int)
        centre = generator.integers(np.maximum(size, 1))
        start, end = np.maximum(centre - half, 0), np.minimum(centre + half, size)
        box = [*start, *(end - start)]
        step = BUILDERS["cutmix"](partner=partners, box=box, channels_first=is_transposed)
        return step, float(1 - np.prod(end - start) / max(np.prod(size), 1))


def mixes_in(nodes: Iterable[Node]) -> list[Mix]:
    return [node for node in walk(nodes) if isinstance(node, Mix)]


def split_at_mixing(nodes: Nodes, streams: Streams) -> list[tuple[Mix | None, Nodes]]:
    """The nodes of each request, and the mixing step that it starts with.

    A choice among branches that mix is made once for the whole batch, as torchvision makes it.
    """
    parts: list[tuple[Mix | None, list[Node]]] = [(None, [])]
    todo = list(nodes)
    while todo:
        node = todo.pop(0)
        if isinstance(node, Mix):
            parts.append((node, []))
        elif isinstance(node, Choice) and mixes_in([node]):
            todo[:0] = node.branches[node.draw(streams.next("mixing"), 1)[0]]
        else:
            parts[-1][1].append(node)
    return [(mix, tuple(own)) for mix, own in parts]


class MixingMethods(Mixin):
    """The labels are class indices, which need `num_classes`, or rows of probabilities."""

    def mixup(self, alpha: float = 1.0, num_classes: int | None = None) -> Pipeline:  # type: ignore[override]
        """Blends each float image with the previous one, by one Beta(alpha, alpha) draw a batch."""
        return self._add(MixUp(alpha, num_classes))

    def cutmix(self, alpha: float = 1.0, num_classes: int | None = None) -> Pipeline:  # type: ignore[override]
        """Pastes a box of the previous image into each image. The batch shares one random box."""
        return self._add(CutMix(alpha, num_classes))
