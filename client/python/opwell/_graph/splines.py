"""Polyharmonic splines, in float64."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

from opwell._frameworks.base import Tensor
from opwell._graph.forms import NoFormError, constant, form
from opwell._graph.sampling import pixel_places, warp_by_moves
from opwell._graph.tensors import broadcast, equal, require, sizes, wide

_LEAST_SQUARED_DISTANCE = 1e-10
_MOST_CENTRES = 4096
_SOURCE, _DEST = "source_control_point_locations", "dest_control_point_locations"


def _squared_distances(centres: Tensor, points: Tensor) -> Tensor:
    """From `[b, n, d]` and `[b, d, m]` to `[b, n, m]`."""
    axes = centres.shape[2]
    pairs = tf.split(centres, axes, 2), tf.split(points, axes, 1)
    return tf.add_n(list(map(tf.math.squared_difference, *pairs)))


def _radial(r: Tensor, order: int) -> Tensor:
    """Twice the radial function if the order is even, which saves a pass over the values."""
    floored = tf.maximum(r, _LEAST_SQUARED_DISTANCE)
    base = tf.sqrt(floored) if order % 2 else tf.math.log(floored)
    factor, power = r if order in (2, 4) else floored, order // 2
    return base if power == 0 else base * (factor if power == 1 else factor**power)


def _free_terms(linear: Tensor, rounding: float) -> Tensor:
    """The projection onto the linear functions that are zero at every centre, within its rounding.

    There are some if the centres lie on one line. Holding them at zero gives the least norm.
    """
    linear = tf.stop_gradient(linear)
    values, _, functions = tf.linalg.svd(linear)
    # A function's error is that of a centre, times its slope. All of these are squared.
    largest = tf.reduce_max(tf.square(linear), (1, 2), keepdims=True)
    of_slope = np.append(np.full(linear.shape[2] - 1, (8 * rounding) ** 2), 0)
    errors = largest * tf.matmul(of_slope[None, None], tf.square(functions))
    free = functions * tf.cast(tf.square(tf.expand_dims(values, 1)) <= errors, tf.float64)
    return tf.matmul(free, free, transpose_b=True)


def _fit(
    centres: Tensor, values: Tensor, queries: Tensor, order: int, weight: Tensor, rounding: float
) -> tuple[Tensor, Tensor]:
    """The `[b, t, k]` coefficients, and the `[b, t, n + m]` terms at the centres and the queries.

    The queries are `[b, m, d]`. `rounding` is the relative error that the centres' dtype allowed.
    """
    axes = centres.shape[2] or queries.shape[2]
    if axes is None:
        raise NoFormError("the points' number of axes is not known while tracing")
    if centres.shape[2] is None:
        centres = tf.ensure_shape(centres, [None, None, axes])
    (count, m, _), n = sizes(queries), sizes(centres)[1]
    require(abs(order) <= 32, f"the order is {order}; it must be from -32 to 32")
    checks = [
        *require(n > axes, "the points are singular: there are ", n, f", for {axes} axes"),
        *require(n <= _MOST_CENTRES, "there are ", n, f" points; the limit is {_MOST_CENTRES}"),
        *require(equal(sizes(values)[1], n), "there must be a value for each point"),
    ]
    centres, values = (broadcast(x, [count, *sizes(x)[1:]]) for x in (centres, values))
    # One pass over both takes half as many nodes.
    points = tf.transpose(tf.concat([centres, queries], 1), [0, 2, 1])
    squares = _squared_distances(centres, points)
    terms = tf.concat([_radial(squares, order), points, tf.ones([count, 1, n + m], tf.float64)], 1)
    is_regularized = tf.get_static_value(weight) != 0
    weight = tf.maximum(tf.cast(weight, tf.float64), 0)
    checks += require(
        tf.slice(squares, [0, 0, 0], [-1, -1, n]) > -(tf.eye(n, dtype=tf.float64) + weight),
        "the points are singular: they hold a NaN or an infinity, or two are the same and there "
        "is no regularization_weight",
    )
    with tf.control_dependencies(checks):
        linear = tf.concat([centres, tf.ones([count, n, 1], tf.float64)], 2)
    left = tf.slice(terms, [0, 0, 0], [-1, -1, n])
    if is_regularized:
        left += (2 - order % 2) * weight * tf.eye(n + axes + 1, n, dtype=tf.float64)
    right = tf.concat([linear, _free_terms(linear, rounding)], 1)
    known = tf.concat([values, tf.zeros([count, axes + 1, sizes(values)[2]], tf.float64)], 1)
    return tf.linalg.solve(tf.concat([left, right], 2), known), terms


def _rounding(points: Tensor) -> float:
    return float(np.finfo(np.float32 if points.dtype == tf.float32 else np.float64).eps)


def _cost(points: Tensor, elements: Any, more: int = 0) -> Any:
    """The solver's share grows with the cube of the centres' number."""
    centres = more + ((points.shape.rank == 3 and points.shape[1]) or _MOST_CENTRES)
    return 100_000 + 4 * elements * centres + centres**3


@form("interpolate_spline", lambda count, a: _cost(a["train_points"], count), is_serial=True)
def _interpolate(queries: Tensor, a: SimpleNamespace) -> Tensor:
    order = constant(a.order, "order")
    centres, values, at = (
        tf.cast(x, tf.float64) for x in (a.train_points, a.train_values, queries)
    )
    rounding = _rounding(a.train_points)
    coefficients, terms = _fit(centres, values, at, order, a.regularization_weight, rounding)
    result = tf.cast(tf.matmul(terms, coefficients, transpose_a=True), queries.dtype)
    return tf.slice(result, [0, sizes(centres)[1], 0], [-1, -1, -1])


def _warp_cost(elements: Any, arguments: Mapping[str, Any]) -> Any:
    pins = arguments["num_boundary_points"]
    return 20 * elements + _cost(arguments[_DEST], elements, 4 * pins if type(pins) is int else 0)


@form("sparse_image_warp", _warp_cost, is_serial=True)
def _warp(images: Tensor, a: SimpleNamespace) -> list[Tensor]:
    order = constant(a.interpolation_order, "interpolation_order")
    steps = constant(a.num_boundary_points, "num_boundary_points")
    require(0 <= steps <= _MOST_CENTRES // 4, f"num_boundary_points is {steps}, out of range")
    count, height, width, _ = sizes(images)
    source, dest = (tf.cast(getattr(a, name), tf.float64) for name in (_SOURCE, _DEST))
    require(equal(sizes(source)[1], sizes(dest)[1]), "each source point needs one dest point")
    motions = dest - source
    if steps > 0:
        lattice = np.indices((steps + 1, steps + 1), np.float64).reshape(2, -1).T
        border = lattice[(lattice % steps == 0).any(1)]
        pins = border * tf.cast([height - 1, width - 1], tf.float64) / steps
        dest = tf.concat([dest, tf.broadcast_to(pins, [sizes(dest)[0], 4 * steps, 2])], 1)
        motions = tf.pad(motions, [[0, 0], [0, 4 * steps], [0, 0]])
    pixels = broadcast(tf.transpose(pixel_places(images, tf.float64)), [count, height * width, 2])
    coefficients, terms = _fit(
        dest, motions, pixels, order, a.regularization_weight, _rounding(getattr(a, _DEST))
    )
    flow = tf.cast(tf.matmul(coefficients, terms, transpose_a=True), wide(images.dtype))
    flow = tf.slice(flow, [0, 0, sizes(dest)[1]], [-1, -1, -1])
    moves = tf.reshape(tf.transpose(flow, [1, 0, 2]), [2, count, height * width, 1])
    flow = tf.reshape(tf.transpose(flow, [0, 2, 1]), [count, height, width, 2])
    return [warp_by_moves(images, moves), flow]
