"""The request that a pipeline's nodes build for one batch."""

from __future__ import annotations

import abc
import collections
import contextlib
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from opwell._arrays import Array
from opwell._frameworks.numpy import generator_for
from opwell._request import Step
from opwell._schemas import SCHEMAS
from opwell._specs import Spec


class Node(abc.ABC):
    """A part of a pipeline: one step, or a way of combining steps."""

    @abc.abstractmethod
    def add_to(self, chain: Chain) -> None: ...

    def specs(self, spec: Spec, given: Mapping[str, Spec]) -> set[Spec]:
        """What an image of this spec may become."""
        return {spec}

    def children(self) -> Iterable[Node]:
        return ()

    def static_steps(self) -> Iterable[Step]:
        """The node's own steps, as far as they are known without images."""
        return ()

    def with_mask_fill(self, fill: int) -> Node:
        return self


def walk(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        yield from walk(node.children())


def specs_after(nodes: Iterable[Node], specs: set[Spec], given: Mapping[str, Spec]) -> set[Spec]:
    for node in nodes:
        specs = {result for spec in specs for result in node.specs(spec, given)}
    return specs


def moves_pixels(step: Step) -> bool:
    return step.op in SCHEMAS and SCHEMAS[step.op].moves_pixels


def transposes(step: Step) -> bool:
    """Whether the step's result is channels-first."""
    return step.op == "channels_first" or step.attrs.get("channels_first") is True


def any_transposes(nodes: Iterable[Node]) -> bool:
    return any(transposes(step) for node in walk(nodes) for step in node.static_steps())


class Streams:
    """Each kind of node has its own random stream, so adding one leaves the others' draws alone."""

    def __init__(self, seed: Any) -> None:
        self.shared = generator_for(seed)
        # Without a seed nothing can be repeated, so one stream will do for all the nodes.
        self._entropy = None if seed is None else self.shared.bit_generator.random_raw(2).tolist()
        self._uses: collections.Counter[str] = collections.Counter()

    def next(self, name: str) -> np.random.Generator:
        if self._entropy is None:
            return self.shared
        self._uses[name] += 1
        return np.random.default_rng([*self._entropy, zlib.crc32(name.encode()), self._uses[name]])


class Link(NamedTuple):
    """A step on the way to a view."""

    position: int
    """Its index in the request."""
    step: Step
    when: Array | None
    """Which images take the step. None means all."""
    mask_fill: int


class BoxFilter(NamedTuple):
    """The point on the way to a view where small boxes are dropped."""

    min_size: float
    min_area: float
    when: Array | None


@dataclass(frozen=True)
class View:
    """One result of a request, and the way to it from the inputs."""

    path: tuple[Link | BoxFilter, ...]

    @property
    def links(self) -> list[Link]:
        return [part for part in self.path if isinstance(part, Link)]

    @property
    def moves(self) -> list[Link]:
        return [link for link in self.links if moves_pixels(link.step)]

    @property
    def is_transposed(self) -> bool:
        return any(transposes(link.step) for link in self.links)


class Chain:
    def __init__(self, count: int, streams: Streams, given: Mapping[str, Any]) -> None:
        # An empty batch still needs arguments, to give its result a shape.
        self.count, self.streams, self.given = max(count, 1), streams, given
        self.steps: list[Step] = []
        self.views: list[View] = []
        self.first_op: str | None = None
        """That of the first step, even if no image takes it."""
        self.mask_dtype: np.dtype[Any] | None = None
        self.when: Array | None = None
        self.path: list[Link | BoxFilter] = []
        self._head = -1

    def add(self, step: Step, when: Array | None = None, mask_fill: int | None = None) -> None:
        """Adds the step for the images that `when` and the enclosing choices select."""
        self.first_op = self.first_op or step.op
        when = self._narrowed(when)
        takers = self.count if when is None else np.count_nonzero(when)
        if takers == 0:
            return
        when = None if takers == self.count else when
        position, attrs, args = len(self.steps), step.attrs, step.args
        self.path.append(Link(position, step, when, mask_fill or 0))
        if self._head != position - 1:
            attrs = {**attrs, "from_step": self._head}
        if when is not None:
            args = {**args, "when": when}
        self.steps.append(Step(step.op, attrs, args))
        self._head = position

    @contextlib.contextmanager
    def only(self, when: Array) -> Iterator[None]:
        outer, self.when = self.when, self._narrowed(when)
        yield
        self.when = outer

    @contextlib.contextmanager
    def branch(self) -> Iterator[None]:
        """What is added inside starts from the current images, and leaves them as they are."""
        head, length = self._head, len(self.path)
        yield
        self._head, self.path = head, self.path[:length]

    def end_view(self, channels_first: bool = False, needs_own_step: bool = False) -> None:
        if channels_first and not View(tuple(self.path)).is_transposed:
            self.add(Step("channels_first"))
        elif needs_own_step or self._head < 0:
            self.add(Step("identity"))
        self.views.append(View(tuple(self.path)))

    def _narrowed(self, when: Array | None) -> Array | None:
        if self.when is None or when is None:
            return when if self.when is None else self.when
        both: Array = self.when & when
        return both
