"""The daemon's rules for sizes, checks and rounding, on TensorFlow's tensors."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from opwell._errors import InvalidArgumentError
from opwell._frameworks.base import Tensor

Size = Any
"""A Python integer, or a scalar tensor if the trace does not know it."""
DETACHED = "opwell_detached"
"""The name of a function that is traced within another, but is not called from its graph."""


def enclosing_functions() -> Iterator[Any]:
    """The graphs of the functions that are being traced, from the innermost."""
    graph = tf.compat.v1.get_default_graph()
    while hasattr(graph, "outer_graph"):
        yield graph
        if graph.name == DETACHED:
            return
        graph = graph.outer_graph


def in_dataset() -> bool:
    """tf.data names a function after its transformation, such as Dataset_map."""
    return any(graph.name.startswith("Dataset_") for graph in enclosing_functions())


def sizes(tensor: Tensor) -> list[Size]:
    static: list[Size] = tensor.shape.as_list()
    if None not in static:
        return static
    dynamic = tf.shape(tensor)
    return [dynamic[axis] if size is None else size for axis, size in enumerate(static)]


def equal(a: Size, b: Size) -> Any:
    return tf.equal(a, b) if tf.is_tensor(a) or tf.is_tensor(b) else a == b


def require(condition: Any, *message: Any) -> list[Any]:
    """Raises if the condition is known to be false. Returns any node that checks it on running."""
    known = tf.get_static_value(condition) if tf.is_tensor(condition) else condition
    if known is None:
        return [tf.raw_ops.Assert(condition=tf.reduce_all(condition), data=list(message))]
    if not np.all(known):
        parts = (tf.get_static_value(x) if tf.is_tensor(x) else x for x in message)
        raise InvalidArgumentError("".join(map(str, parts)))
    return []


def require_broadcast(size: Size, wanted: Size, *message: Any) -> list[Any]:
    if equal(size, 1) is True:
        return []
    return require(equal(size, 1) | equal(size, wanted), *message)


def require_whole(values: Tensor, name: str) -> None:
    if values.dtype.is_floating:
        known = tf.get_static_value(values)
        is_whole = tf.equal(values, tf.floor(values)) if known is None else known == np.floor(known)
        require(is_whole, f"{name} must be whole")


def broadcast(tensor: Tensor, shape: list[Size]) -> Tensor:
    fits = tensor.shape.is_fully_defined() and not any(map(tf.is_tensor, shape))
    return tensor if fits and tensor.shape.as_list() == shape else tf.broadcast_to(tensor, shape)


def expand(tensor: Tensor, *axes: int) -> Tensor:
    """TensorFlow Lite has no built-in op for indexing with None if a size is not known."""
    return functools.reduce(tf.expand_dims, axes, tensor)


def places(size: Size, dtype: Any) -> Tensor:
    return tf.cast(tf.range(size), dtype)


def select(condition: Tensor, chosen: Tensor, otherwise: float) -> Tensor:
    """`tf.where` for a condition of `chosen`'s shape. On a CPU this op is much faster."""
    others = tf.fill(sizes(chosen), tf.constant(otherwise, chosen.dtype))
    return tf.raw_ops.Select(condition=condition, x=chosen, y=others)


def times_matrix(rows: Tensor, matrix: Tensor) -> Tensor:
    """Multiplies the last axis by a tiny matrix. The result's other axes need reshaping."""
    # TensorFlow's kernel for a batch of products starts sooner than that for one, but is slower.
    count = rows.shape[:-1].num_elements()
    halves = [2] if in_dataset() and count and count <= 2048 and count % 2 == 0 else []
    return tf.matmul(tf.reshape(rows, [*halves, -1, matrix.shape[0]]), matrix)


def wide(dtype: Any) -> Any:
    """The float dtype in which the daemon computes with this one."""
    return tf.float32 if dtype.size <= 2 or dtype == tf.float32 else tf.float64


def widen(tensor: Tensor) -> Tensor:
    return tf.cast(tensor, wide(tensor.dtype))


def narrow(value: Tensor, dtype: Any) -> Tensor:
    """Floats round to nearest. Integers truncate and saturate, and NaN becomes zero."""
    if dtype == tf.bool:
        return tf.not_equal(value, 0)
    if dtype.is_floating:
        return tf.cast(tf.cast(value, wide(dtype)), dtype)
    if dtype.size > 2:
        value = tf.cast(value, tf.float64)
    # Every processor's cast of a NaN leaves a zero in the low byte.
    if dtype != tf.uint8:
        value = tf.where(tf.equal(value, value), value, 0)
    # A double cannot hold the largest 64-bit integers.
    high = float(dtype.max if dtype.size < 8 else np.nextafter(float(dtype.max), 0))
    result = tf.cast(tf.minimum(tf.maximum(value, float(dtype.min)), high), dtype)
    return (
        tf.where(value > high, tf.constant(dtype.max, dtype), result) if dtype.size == 8 else result
    )


def colour(values: Tensor, name: str, images: Tensor) -> Tensor:
    """`[N or 1, C or 1]` values as `[N or 1, 1, 1, C or 1]`, in the images' dtype."""
    given, channels = sizes(values)[1], sizes(images)[3]
    wanted = " values; it must have 1, or one for each of the "
    require_broadcast(given, channels, f"{name} has ", given, wanted, channels, " channels")
    return expand(narrow(widen(values), images.dtype), 1, 1)


def unless_nan(result: Tensor, otherwise: Callable[[], Tensor]) -> Tensor:
    """`result`, or if it may hold a NaN, what the slower function returns."""
    # A call that is not inlined costs nothing while its branch is not taken.
    call = tf.function(otherwise, autograph=False, experimental_attributes={"_noinline": True})
    return tf.cond(tf.math.is_nan(tf.reduce_sum(result)), call, lambda: result)


def rounded(value: Tensor) -> Tensor:
    """`value`, which neither Grappler nor XLA can regroup with the arithmetic that follows."""
    return tf.where(tf.equal(value, value), value, np.nan)


def unfused(product: Tensor) -> Tensor:
    """Keeps XLA from making a fused multiply-add. XLA never compiles a dataset's function."""
    return product if in_dataset() else rounded(product)


def quotient(value: Tensor, divisor: Any) -> Tensor:
    """Grappler and XLA would multiply by a constant's reciprocal, which rounds differently."""
    divisor = tf.cast(divisor, value.dtype)
    if in_dataset():
        return tf.math.divide_no_nan(value, divisor)
    return value / tf.where(tf.equal(value, value), divisor, np.nan)


def mix(near: Tensor, far: Tensor, share: Tensor) -> Tensor:
    """`near + share * (far - near)`. With no share, `far` does not spread its NaN."""
    return near - unfused(tf.math.multiply_no_nan(near - far, share))
