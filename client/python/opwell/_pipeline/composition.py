"""Nodes that combine others: choices for each image, and several views of one image."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from opwell._arrays import Array
from opwell._pipeline.chain import Chain, Node, specs_after
from opwell._specs import Spec

Nodes = tuple[Node, ...]


def _with_mask_fill(branches: Sequence[Nodes], fill: int) -> tuple[Nodes, ...]:
    return tuple(tuple(node.with_mask_fill(fill) for node in nodes) for nodes in branches)


@dataclass(frozen=True)
class Choice(Node):
    """Each image takes one of the branches."""

    branches: tuple[Nodes, ...]
    weights: tuple[float, ...]

    @functools.cached_property
    def _bounds(self) -> Array:
        sums = np.cumsum(self.weights)
        bounds: Array = sums / sums[-1]
        return bounds

    def draw(self, generator: np.random.Generator, count: int) -> Array:
        return np.searchsorted(self._bounds, generator.random(count), "right")

    def add_to(self, chain: Chain) -> None:
        chosen = self.draw(chain.streams.next("one_of"), chain.count)
        for index, nodes in enumerate(self.branches):
            with chain.only(chosen == index):
                for node in nodes:
                    node.add_to(chain)

    def specs(self, spec: Spec, given: Mapping[str, Spec]) -> set[Spec]:
        possible = (x for x, weight in zip(self.branches, self.weights, strict=True) if weight)
        return {result for nodes in possible for result in specs_after(nodes, {spec}, given)}

    def children(self) -> Iterable[Node]:
        return (node for nodes in self.branches for node in nodes)

    def with_mask_fill(self, fill: int) -> Node:
        return dataclasses.replace(self, branches=_with_mask_fill(self.branches, fill))


@dataclass(frozen=True)
class Shuffle(Node):
    """Each image takes all the branches, in an order of its own."""

    branches: tuple[Nodes, ...]

    def add_to(self, chain: Chain) -> None:
        keys = chain.streams.next("random_order").random((len(self.branches), chain.count))
        for chosen in keys.argsort(0):
            for index, nodes in enumerate(self.branches):
                with chain.only(chosen == index):
                    for node in nodes:
                        node.add_to(chain)

    def specs(self, spec: Spec, given: Mapping[str, Spec]) -> set[Spec]:
        # By the branches that have been taken.
        reached = {frozenset[int](): {spec}}
        for _ in self.branches:
            earlier, reached = reached, {}
            for taken, specs in earlier.items():
                for index in set(range(len(self.branches))) - taken:
                    results = specs_after(self.branches[index], specs, given)
                    reached.setdefault(taken | {index}, set()).update(results)
        return next(iter(reached.values()))

    def children(self) -> Iterable[Node]:
        return (node for nodes in self.branches for node in nodes)

    def with_mask_fill(self, fill: int) -> Node:
        return Shuffle(_with_mask_fill(self.branches, fill))


@dataclass(frozen=True)
class Views(Node):
    """Every branch gives a result. This is a pipeline's last node, and a branch's too."""

    branches: tuple[Nodes, ...]
    channels_first: tuple[bool, ...]
    """For each branch, whether its result is transposed at the end."""

    def add_to(self, chain: Chain) -> None:
        for nodes, channels_first in zip(self.branches, self.channels_first, strict=True):
            with chain.branch():
                before = len(chain.steps)
                for node in nodes:
                    node.add_to(chain)
                if not ends_with_views(nodes):
                    chain.end_view(channels_first, needs_own_step=len(chain.steps) == before)

    def children(self) -> Iterable[Node]:
        return (node for nodes in self.branches for node in nodes)

    def with_mask_fill(self, fill: int) -> Node:
        return dataclasses.replace(self, branches=_with_mask_fill(self.branches, fill))


def ends_with_views(nodes: Nodes) -> bool:
    return bool(nodes) and isinstance(nodes[-1], Views)


def followed_by(nodes: Nodes, more: Nodes, channels_first: bool) -> Nodes:
    """After views, each view takes the further nodes. `channels_first` applies to every view."""
    if not nodes or not isinstance(views := nodes[-1], Views):
        if channels_first and ends_with_views(more):
            more = followed_by(more, (), channels_first)
        return nodes + more
    flags = tuple(own or channels_first for own in views.channels_first)
    branches = (followed_by(x, more, flag) for x, flag in zip(views.branches, flags, strict=True))
    return (*nodes[:-1], Views(tuple(branches), flags))


def paths(nodes: Nodes, channels_first: bool) -> list[tuple[Nodes, bool]]:
    """For each view, all the nodes that lead to it, and whether it is transposed at the end."""
    if not nodes or not isinstance(views := nodes[-1], Views):
        return [(nodes, channels_first)]
    branches = zip(views.branches, views.channels_first, strict=True)
    return [path for branch, flag in branches for path in paths(nodes[:-1] + branch, flag)]
