"""The distance transform and connected components."""

from types import SimpleNamespace

import numpy as np
import tensorflow as tf

from opwell._frameworks.base import Tensor
from opwell._graph.forms import form
from opwell._graph.tensors import in_dataset, narrow, places, sizes


def _roots(squares: Tensor, name: str) -> Tensor:
    """A channel with no zero gets the root of the dtype's largest value."""
    squares = tf.cast(squares, tf.float64)
    squares = tf.where(squares < np.inf, squares, float(np.finfo(name).max))
    return narrow(tf.sqrt(squares), tf.as_dtype(name))


def _all_pairs(masks: Tensor, a: SimpleNamespace) -> Tensor:
    """Compares each pixel with its whole column, and then with its whole row."""
    squares = tf.where(tf.cast(masks, tf.bool), np.inf, 0.0)
    for _ in range(2):
        count, length, other, channels = sizes(squares)
        at = places(length, tf.float32)
        steps = tf.square(at[:, None] - at)[..., None]
        lines = tf.reshape(squares, [count, length, 1, other * channels])
        squares = tf.reshape(tf.reduce_min(lines + steps, 1), [count, length, other, channels])
        squares = tf.transpose(squares, [0, 2, 1, 3])
    return _roots(squares, a.dtype)


@form("euclidean_dist_transform", lambda elements, _: 3 * elements**1.5, _all_pairs)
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


@form("connected_components", 200)
def _components(images: Tensor, a: SimpleNamespace) -> Tensor:
    """Numbers each row's runs, and joins every run to the first one of its component."""
    is_set = tf.not_equal(images, tf.zeros([], images.dtype))
    continues = tf.pad(tf.equal(images[:, :, 1:], images[:, :, :-1]), [[0, 0], [0, 0], [1, 0]])
    starts = tf.reshape(tf.cast(is_set & ~continues, tf.int32), [-1])
    runs = tf.reshape(tf.cumsum(starts), sizes(images)) * tf.cast(is_set, tf.int32)
    is_joined = tf.cast(tf.equal(images[:, 1:], images[:, :-1]), tf.int32)
    ends = [tf.reshape(rows * is_joined, [-1]) for rows in (runs[:, :-1], runs[:, 1:])]
    ids = tf.range(sizes(starts)[0] + 1)
    if in_dataset():
        # Far fewer are needed, but XLA and TensorFlow Lite want sizes that no value decides.
        kept = tf.where(ends[0] > 0)
        ends, ids = [tf.gather_nd(end, kept) for end in ends], tf.range(tf.reduce_sum(starts) + 1)

    def join(parents: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        upper, lower = (tf.gather(parents, end) for end in ends)
        later, earlier = tf.maximum(upper, lower), tf.minimum(upper, lower)
        joined = tf.tensor_scatter_nd_min(parents, tf.expand_dims(later, 1), earlier)
        for _ in range(5):
            joined = tf.gather(joined, joined)
        return tf.ensure_shape(joined, ids.shape), tf.reduce_any(tf.not_equal(joined, parents))

    parents, _ = tf.while_loop(lambda _, changed: changed, join, (ids, True))
    labels = tf.cumsum(tf.cast(tf.equal(parents, ids), tf.int32)) - 1
    return tf.gather(tf.gather(labels, parents), runs)
