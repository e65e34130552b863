"""What the steps' builders share."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from opwell._arrays import Array, as_numbers, as_sizes
from opwell._errors import InvalidArgumentError
from opwell._request import Items, Step

Sizes = int | Sequence[int]
"""(height, width), or one size for both."""


def gradient_of(step: Step, noun: str = "", **args: Items) -> Step:
    """The step for one of an op's gradients, which takes what the op takes, and `args`."""
    op = "_".join(filter(None, [step.op, noun, "gradient"]))
    return Step(op, step.attrs, {**step.args, **args})


def with_input_shape(step: Step, input_shape: Sizes) -> Step:
    attrs = {**step.attrs, "input_shape": as_sizes(input_shape, "input_shape")}
    return dataclasses.replace(step, attrs=attrs)


def scalar(value: ArrayLike, name: str) -> float:
    array = as_numbers(value, name, np.float64)
    if array.ndim != 0:
        raise InvalidArgumentError(f"{name} has shape {list(array.shape)}; it must be a scalar")
    return float(array)


def colours(values: ArrayLike, name: str = "replace") -> Array:
    return np.atleast_2d(as_numbers(values, name, np.float64))
