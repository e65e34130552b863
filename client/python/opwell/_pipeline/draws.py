"""A pipeline's parameters that differ from image to image."""

import abc
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opwell._arrays import Array
from opwell._errors import InvalidArgumentError
from opwell._specs import UNKNOWN

_RESERVED_NAMES = ("seed", "client", "partial_results")


def require_probability(value: float, name: str) -> None:
    if not np.all(np.greater_equal(value, 0) & np.less_equal(value, 1)):
        raise InvalidArgumentError(f"{name} is {value}; it must be from 0 to 1")


@dataclass(frozen=True)
class Batch:
    """What one step of a pipeline draws from, in one call."""

    count: int
    generator: "np.random.Generator"
    given: Mapping[str, Any]


class PerImage(abc.ABC):
    """A parameter that gets a value for each image when the pipeline is called."""

    @abc.abstractmethod
    def values(self, batch: Batch) -> Array:
        """Returns an array whose axis 0 counts images."""


@dataclass(frozen=True)
class Uniform(PerImage):
    """Drawn from `low` up to `high`. Lists of bounds draw a list for each image."""

    low: ArrayLike
    high: ArrayLike

    def values(self, batch: Batch) -> Array:
        low, high = np.broadcast_arrays(np.asarray(self.low, float), np.asarray(self.high, float))
        return np.asarray(low + (high - low) * batch.generator.random((batch.count, *low.shape)))


@dataclass(frozen=True)
class Chance(PerImage):
    """True with this probability."""

    probability: float = 0.5

    def __post_init__(self) -> None:
        require_probability(self.probability, "the probability")

    def values(self, batch: Batch) -> Array:
        return batch.generator.random(batch.count) < self.probability


@dataclass(frozen=True)
class Given(PerImage):
    """The call's keyword argument of this name. A vector of it has a value for each image."""

    name: str

    def __post_init__(self) -> None:
        if self.name in _RESERVED_NAMES:
            raise InvalidArgumentError(
                f"Given({self.name!r}) could never be supplied: a pipeline's call takes "
                f"{self.name} for itself. Choose another name"
            )

    def values(self, batch: Batch) -> Array:
        if self.name not in batch.given:
            raise InvalidArgumentError(f"the pipeline needs the argument {self.name}")
        value: Array = batch.given[self.name]
        return value if value is UNKNOWN else np.asarray(value)
