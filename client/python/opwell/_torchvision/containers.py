"""torchvision's transforms that hold others."""

import functools
from collections.abc import Iterable
from typing import Any

from opwell._pipeline.pipeline import Pipeline
from opwell._torchvision.registry import convert, converts


def _in_order(transforms: Iterable[Any]) -> Pipeline:
    return functools.reduce(Pipeline.then, map(convert, transforms), Pipeline())


@converts("Compose")
def _compose(transform: Any) -> Pipeline:
    return _in_order(transform.transforms)


@converts("Sequential")
def _sequential(transform: Any) -> Pipeline:
    return _in_order(transform)


@converts("Identity")
def _identity(transform: Any) -> Pipeline:
    return Pipeline()


@converts("RandomApply")
def _random_apply(transform: Any) -> Pipeline:
    return Pipeline().maybe(transform.p, _in_order(transform.transforms))


@converts("RandomChoice")
def _random_choice(transform: Any) -> Pipeline:
    return Pipeline().one_of(list(map(convert, transform.transforms)), transform.p)


@converts("RandomOrder")
def _random_order(transform: Any) -> Pipeline:
    return Pipeline().random_order(list(map(convert, transform.transforms)))
