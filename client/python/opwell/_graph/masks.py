"""The distance transform and connected components."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

from opwell._frameworks.base import Tensor
from opwell._graph.forms import form
from opwell._graph.tensors import (
    Size,
    equal,
    expand,
    in_dataset,
    is_vectorized,
    narrow,
    places,
    select,
    serially,
    sizes,
    unless,
    unless_nan,
)

# How many pixels away a zero may be before its weight is too small for a float64.
_REACH = 17


def _roots(squares: Tensor, name: str) -> Tensor:
    """A channel with no zero gets the root of the dtype's largest value."""
    squares = tf.cast(squares, tf.float64)
    squares = select(squares < np.inf, squares, float(np.finfo(name).max))
    return narrow(tf.sqrt(squares), tf.as_dtype(name))


def _all_pairs(masks: Tensor, name: str) -> Tensor:
    """Compares each pixel with its whole column, and then with its whole row."""
    is_zero = tf.equal(masks, 0)
    squares = select(is_zero, tf.zeros(sizes(masks)), np.inf)
    for _ in range(2):
        count, length, other, channels = sizes(squares)
        at = places(length, tf.float32)
        steps = tf.square(at[:, None] - at)[..., None]
        lines = tf.reshape(squares, [count, length, 1, other * channels])
        squares = tf.reshape(tf.reduce_min(lines + steps, 1), [count, length, other, channels])
        squares = tf.transpose(squares, [0, 2, 1, 3])
    return _roots(squares, name)


def _by_exponents(masks: Tensor, a: SimpleNamespace) -> Tensor:
    """Sums 32^-(d^2) over the zeros, by two matrix products. The exponent tells the least d^2.

    Fewer than 32 pixels lie at any one distance within the reach, so the nearest ones decide it.
    """
    if not masks.shape.is_fully_defined():
        return _all_pairs(masks, a.dtype)
    _, height, width, channels = masks.shape

    def weights(length: int) -> Any:
        steps = np.subtract.outer(*[np.arange(length)] * 2)
        return 2.0 ** (500 - 5 * steps**2) * (abs(steps) <= _REACH)

    planes = tf.transpose(masks, [0, 3, 1, 2]) if channels > 1 else masks
    shape = [channels, height, width][channels == 1 :]
    zeros = tf.cast(tf.equal(tf.reshape(planes, shape), 0), tf.float64)
    sums = tf.matmul(weights(height), tf.matmul(zeros, weights(width)))
    squares = np.maximum((1023 + 1000 + 4 - np.arange(2048)) // 5, 0)
    roots = np.where(squares < (_REACH + 1) ** 2, np.sqrt(squares), np.nan)
    sums = tf.reshape(tf.transpose(sums, [1, 2, 0]) if channels > 1 else sums, [*masks.shape, 1])
    exponents = tf.bitwise.right_shift(tf.bitcast(sums, tf.int64), 52)
    found = tf.gather_nd(narrow(tf.constant(roots), tf.as_dtype(a.dtype)), exponents)
    return unless_nan(found, lambda: _all_pairs(masks, a.dtype))


def _cost(elements: Any, arguments: Mapping[str, Any]) -> Any:
    """Of comparing all pairs, which any image may need."""
    masks = arguments["input"]
    if tf.is_tensor(elements):
        return 2 * elements * tf.cast(tf.reduce_max(tf.shape(masks)), tf.float32)
    return 2 * elements * max(filter(None, masks.shape if elements else []), default=1)


@form("euclidean_dist_transform", _cost, _by_exponents)
def _distances(masks: Tensor, a: SimpleNamespace) -> Tensor:
    """Looks one pixel further each time, until nothing further away could be nearer."""

    def down_columns(start: Tensor) -> Tensor:
        length = sizes(start)[1]
        rows = tf.range(length)

        def may_improve(step: Tensor, best: Tensor) -> Tensor:
            return (step < length) & (tf.cast(step, tf.float64) ** 2 < tf.reduce_max(best))

        def look(step: Tensor, best: Tensor) -> tuple[Tensor, Tensor]:
            # A row past the edge stands for the edge, whose true distance has been counted.
            above = tf.gather(start, tf.maximum(rows - step, 0), axis=1)
            below = tf.gather(start, tf.minimum(rows + step, length - 1), axis=1)
            found = tf.minimum(above, below) + tf.cast(step, tf.float64) ** 2
            return step + 1, tf.ensure_shape(tf.minimum(best, found), start.shape)

        return tf.transpose(tf.while_loop(may_improve, look, (1, start))[1], [0, 2, 1, 3])

    squares = tf.where(tf.cast(masks, tf.bool), tf.constant(np.inf, tf.float64), 0)
    return _roots(down_columns(down_columns(squares)), a.dtype)


def _runs(images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Numbers the rows' runs from 1.

    Returns each pixel's run or 0, the `[links, 2]` pairs of runs that touch, and every number.
    """
    count, height, width = shape = sizes(images)
    # A flat array is much the fastest to shift.
    pixels, length = tf.reshape(images, [-1]), count * height * width
    at = tf.range(length)

    def shifted(values: Tensor, steps: Size) -> Tensor:
        padded = tf.concat([tf.zeros([width + 1], values.dtype), values], 0)
        return tf.slice(padded, [width + 1 - steps], [length])

    is_set = tf.not_equal(pixels, tf.zeros([], images.dtype))
    starts = is_set & (tf.not_equal(pixels, shifted(pixels, 1)) | tf.equal(at % width, 0))
    steps = tf.cast(starts, tf.int32)
    runs = select(is_set, tf.cumsum(steps), 0)
    # Two runs that touch do so where the later one starts.
    touches = tf.equal(pixels, shifted(pixels, width)) & (starts | shifted(starts, width))
    if equal(count, 1) is not True:
        touches &= at // width % height > 0
    if in_dataset() and not is_vectorized():
        links = tf.gather(runs, tf.where(touches) - tf.cast([width, 0], tf.int64))
        last = tf.reduce_sum(steps)
    else:
        # XLA, TensorFlow Lite and vectorizing want sizes that no value decides.
        links = tf.stack([shifted(runs, width), runs], 1) * expand(tf.cast(touches, tf.int32), 1)
        last = length
    return tf.reshape(runs, [*shape, 1]), links, tf.range(last + 1)


def _join(parents: Tensor, ends: Tensor, jumps: int = 5) -> Tensor:
    """Hangs the later end of each link on the earlier one, and shortens the paths to the roots."""
    parents = tf.tensor_scatter_nd_min(parents, expand(ends, 2), tf.reverse(ends, [1]))
    for _ in range(jumps):
        parents = tf.gather(parents, parents)
    return parents


def _are_apart(parents: Tensor, links: Tensor) -> Tensor:
    ends = tf.gather(parents, links)
    return tf.reduce_any(tf.not_equal(ends, tf.reverse(ends, [1])))


def _labels(runs: Tensor, links: Tensor, parents: Tensor) -> Tensor:
    """Joins every run to the first one of its component, and numbers those."""
    (roots,) = tf.while_loop(
        lambda x: _are_apart(x, links), lambda x: [_join(x, tf.gather(x, links))], [parents]
    )
    is_root = tf.equal(roots, tf.range(sizes(roots)[0]))
    numbers = tf.cumsum(tf.cast(is_root, tf.int32), exclusive=True)
    return tf.gather_nd(tf.gather(numbers, roots), runs)


def _in_two_rounds(images: Tensor, a: SimpleNamespace) -> Tensor:
    """They are enough for most small images, and even a loop that does not run is slow."""
    if is_vectorized():
        return _components(images, a)

    def attempt() -> list[Tensor]:
        runs, links, ids = _runs(images)
        parents = _join(ids, links)
        parents = _join(parents, tf.gather(parents, links), 2)
        labels = tf.gather_nd(tf.unique(parents).idx, runs)
        return [_are_apart(parents, links), labels, runs, links, parents]

    is_unfinished, labels, *state = serially(attempt)
    return unless(is_unfinished, labels, lambda: _labels(*state))


@form("connected_components", 70, _in_two_rounds)
def _components(images: Tensor, a: SimpleNamespace) -> Tensor:
    runs, links, ids = _runs(images)
    return _labels(runs, links, _join(ids, links))
