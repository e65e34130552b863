"""Ops on masks."""

import contextlib

import numpy as np
from numpy.typing import DTypeLike

from opwell._errors import ArgumentTypeError
from opwell._request import Step


def euclidean_dist_transform(dtype: DTypeLike = np.float32) -> Step:
    """Each pixel's distance to the nearest zero of its channel."""
    for name in ("float16", "float32", "float64"):
        with contextlib.suppress(TypeError):
            if np.dtype(dtype) == name:
                return Step("euclidean_dist_transform", {"dtype": name})
    raise ArgumentTypeError(f"dtype is {dtype}; it must be float16, float32 or float64")


def connected_components() -> Step:
    """Labels items of [height, width] or of one channel. Its outputs are "labels" and "count"."""
    return Step("connected_components")
