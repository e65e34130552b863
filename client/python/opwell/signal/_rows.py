"""Sending an array's rows to the daemon."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opwell._arrays import Array, as_array
from opwell._client import Client
from opwell._default import default_client
from opwell._errors import ArgumentTypeError, InvalidArgumentError
from opwell._request import Step

# Short rows travel several to an item, since each item costs the daemon some time.
_ITEM_BYTES = 128 << 10


def real_dtype(dtype: np.dtype[Any], name: str) -> np.dtype[Any]:
    """What real numbers of `dtype` are transformed in."""
    if dtype.kind in "biu":
        return np.dtype(np.float32)
    if dtype.name in ("float32", "float64"):
        return np.dtype(dtype.name)
    raise InvalidArgumentError(f"{name} is {dtype}; it must be float32 or float64")


def reals(value: ArrayLike, name: str) -> Array:
    array = as_array(value, name)
    return array.astype(real_dtype(array.dtype, name), copy=False)


def complexes(value: ArrayLike, name: str) -> Array:
    array = as_array(value, name)
    if array.dtype.kind != "c":
        raise ArgumentTypeError(f"{name} is {array.dtype}; it must be complex64 or complex128")
    return array


def on_rows(array: Array, rank: int, step: Step, client: Client | None = None) -> Array:
    """Runs a step that works on the innermost `rank` axes."""
    if array.ndim < rank:
        raise InvalidArgumentError(
            f"{step.op}: the input has shape {list(array.shape)}; its rank must be at least {rank}"
        )
    outer = array.shape[: array.ndim - rank]
    rows = math.prod(outer)
    most = _ITEM_BYTES * rows // max(array.nbytes, 1)
    group = next((size for size in range(min(most, rows), 0, -1) if rows % size == 0), 1)

    def grouped(whole: Any) -> Any:
        return whole.reshape(rows // group, group, *whole.shape[len(outer) :])

    if "gradient" in step.args:
        args = {**step.args, "gradient": grouped(step.args["gradient"])}
        step = dataclasses.replace(step, args=args)
    result = (client or default_client()).apply(grouped(array), step)
    return result.reshape(*outer, *result.shape[2:])
