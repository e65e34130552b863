"""Filters, which work on a window of each channel."""

import contextlib
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

from opwell._arrays import as_sizes
from opwell._errors import InvalidArgumentError
from opwell._frameworks.base import Tensor
from opwell._graph.forms import NoFormError, constant, form
from opwell._graph.tensors import expand, narrow, require, require_whole, sizes, wide

_LARGEST_WINDOW = 255
# A Gaussian's tap of less weight is dropped, so that it does not spread a NaN.
_LEAST_WEIGHT = 2.0**-100
# Each tap that is being summed holds a copy of the images.
_TAPS_AT_ONCE = 7


def _window(a: SimpleNamespace) -> list[int]:
    taps: list[int] = constant(a.filter_shape, "filter_shape")
    message = f"filter_shape is {taps}; it must be from 1 to {_LARGEST_WINDOW}"
    require(min(taps) >= 1 and max(taps) <= _LARGEST_WINDOW, message)
    return taps


def _taps(arguments: Mapping[str, Any]) -> list[int]:
    """For a cost, before the arguments are checked."""
    with contextlib.suppress(InvalidArgumentError):
        if not tf.is_tensor(given := arguments["filter_shape"]):
            return as_sizes(given, "filter_shape")
    return [_LARGEST_WINDOW] * 2


def _pad(images: Tensor, window: list[int], padding: str, value: Tensor) -> Tensor:
    pads = [[(taps - 1) // 2, taps // 2] for taps in window]
    if padding == "constant":
        # tf.pad has no gradient for its constant.
        is_inside = tf.pad(tf.ones([*sizes(images)[1:3], 1]), [*pads, [0, 0]]) > 0
        return tf.where(is_inside, tf.pad(images, [[0, 0], *pads, [0, 0]]), value)
    # tf.pad refuses a window that is wider than the image.
    repeats = int(padding == "symmetric")
    for axis, (before, after) in enumerate(pads, 1):
        size = sizes(images)[axis]
        period = tf.maximum(2 * (size - 1 + repeats), 1)
        at = tf.range(-before, size + after) % period
        images = tf.gather(images, tf.minimum(at, period - repeats - at), axis=axis)
    return images


def shifted(padded: Tensor, axis: int, taps: int) -> list[Tensor]:
    """What each tap of a window along one axis sees."""
    return [_tap(padded, axis, taps, tap) for tap in range(taps)]


def _tap(padded: Tensor, axis: int, taps: int, tap: int) -> Tensor:
    return padded[(*[slice(None)] * axis, slice(tap, tap + 1 - taps or None))]


def _correlate(padded: Tensor, axis: int, taps: int, weights: Tensor | None) -> Tensor:
    """With `[N or 1, taps]` weights, or equal ones. A depthwise convolution is slower."""
    if weights is None:
        padded /= taps
    else:
        shape = [taps] if weights.shape[0] == 1 else [taps, -1, 1, 1, 1]
        shares = tf.unstack(tf.reshape(tf.transpose(tf.cast(weights, padded.dtype)), shape))
    total: list[Tensor] = []
    for first in range(0, taps, _TAPS_AT_ONCE):
        with tf.control_dependencies(total):
            terms = [_tap(padded, axis, taps, tap) for tap in range(first, taps)[:_TAPS_AT_ONCE]]
        if weights is not None:
            terms = list(map(tf.math.multiply_no_nan, terms, shares[first:]))
        total = [tf.add_n(total + terms)]
    return total[0]


def _linear(images: Tensor, a: SimpleNamespace, weights: list[Tensor | None]) -> Tensor:
    dtype, taps = images.dtype, _window(a)
    real = tf.float64 if dtype.is_integer and dtype.size > 1 else wide(dtype)
    sums = _pad(tf.cast(images, real), taps, a.padding, tf.cast(a.constant_values, real))
    for axis in (1, 2):
        sums = _correlate(sums, axis, taps[axis - 1], weights[axis - 1])
    # Integers truncate, but are first nudged past the sums' error: a flat image stays flat.
    if dtype.is_integer and dtype.size == 1:
        sums += 2.0**-7 if dtype.is_unsigned else 2.0**-7 * tf.sign(sums)
    elif dtype.is_integer:
        sums += tf.clip_by_value(sums * 2.0**-43, -0.5, 0.5)
    return narrow(sums, dtype)


def _linear_cost(elements: Any, arguments: Mapping[str, Any]) -> Any:
    return elements * (5 + 0.7 * sum(_taps(arguments)))


@form("mean_filter2d", _linear_cost)
def _mean(images: Tensor, a: SimpleNamespace) -> Tensor:
    return _linear(images, a, [None, None])


@form("gaussian_filter2d", _linear_cost)
def _gaussian(images: Tensor, a: SimpleNamespace) -> Tensor:
    given, known = sizes(a.sigma)[1], tf.get_static_value(a.sigma)
    require((given >= 1) & (given <= 2), "sigma has ", given, " values; it must have 1 or 2")
    require((a.sigma if known is None else known) >= 0, "sigma must be 0 or more")
    # The floor makes a sigma of 0 give its centre tap all the weight.
    sigmas = tf.cast(tf.maximum(tf.cast(a.sigma, tf.float32), 1e-9), tf.float64)
    weights = []
    for taps, column in zip(_window(a), (0, -1), strict=True):
        offsets = np.arange(taps) - (taps - 1) // 2
        rows = tf.exp(tf.constant(-0.5 * offsets**2) / tf.square(expand(sigmas[:, column], 1)))
        rows = tf.where(rows >= _LEAST_WEIGHT, rows, 0)
        weights.append(rows / tf.reduce_sum(rows, 1, keepdims=True))
    return _linear(images, a, weights)


def _middle(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return tf.maximum(tf.minimum(a, b), tf.minimum(tf.maximum(a, b), c))


def _median_of_nine(padded: Tensor) -> Tensor:
    """With each column sorted, it is the middle of three candidates, one from each row."""
    a, b, c = shifted(padded, 1, 3)
    lows = shifted(tf.minimum(tf.minimum(a, b), c), 2, 3)
    highs = shifted(tf.maximum(tf.maximum(a, b), c), 2, 3)
    return _middle(
        tf.maximum(tf.maximum(*lows[:2]), lows[2]),
        _middle(*shifted(_middle(a, b, c), 2, 3)),
        tf.minimum(tf.minimum(*highs[:2]), highs[2]),
    )


def _keys(values: Tensor) -> Tensor:
    """Integers that sort as the values do in the daemon, where NaN and -0 have their places."""
    if values.dtype.is_integer:
        return values
    bits = tf.bitcast(values, tf.int32 if values.dtype == tf.float32 else tf.int64)
    return tf.where(bits < 0, -1 - (bits - bits.dtype.min), bits)


def _median_cost(elements: Any, arguments: Mapping[str, Any]) -> Any:
    taps = _taps(arguments)
    is_network = taps == [3, 3] and arguments["input"].dtype.is_integer
    return elements * (14 if is_network else 30 * int(np.prod(taps)))


@form("median_filter2d", _median_cost)
def _median(images: Tensor, a: SimpleNamespace) -> Tensor:
    dtype, (tall, broad), value = images.dtype, _window(a), a.constant_values
    if dtype == tf.uint64:
        raise NoFormError("the images are uint64")
    working = wide(dtype)
    if dtype.is_integer:
        working = tf.int32 if dtype.max <= tf.int32.max else tf.int64
        require_whole(value, "constant_values")
    value = tf.cast(narrow(value, dtype), working)
    padded = _pad(tf.cast(images, working), [tall, broad], a.padding, value)
    if dtype.is_integer and tall == broad == 3:
        return tf.cast(_median_of_nine(padded), dtype)
    taps = [tap for row in shifted(padded, 1, tall) for tap in shifted(row, 2, broad)]
    samples = tf.reshape(tf.stack(taps, 4), [-1, len(taps)])
    # Its ties are broken as in a stable descending sort, which decides who gets the gradient.
    order = tf.math.top_k(_keys(samples), len(taps) // 2 + 1).indices
    result = low = tf.gather(samples, order[:, -1], batch_dims=1)
    if len(taps) % 2 == 0:
        high = tf.gather(samples, order[:, -2], batch_dims=1)
        if dtype.is_floating:
            result = low / 2 + high / 2
        else:
            odd = low % 2 + high % 2
            result = low // 2 + high // 2 + odd // 2
            result += tf.where(result < 0, odd % 2, 0)
    return tf.reshape(tf.cast(result, dtype), sizes(images))
