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
_NOT_INLINED = {"_noinline": True}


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


def is_vectorized() -> bool:
    """Whether `tf.vectorized_map` will rewrite these nodes. It gives them this name."""
    return any("loop_body" in graph.get_name_scope() for graph in enclosing_functions())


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


def _only_a_dataset_runs_this() -> bool:
    """A `tf.function` that a dataset calls may be called elsewhere later."""
    functions = (x for x in enclosing_functions() if not getattr(x, "is_control_flow_graph", False))
    return in_dataset() and next(functions).name.startswith("Dataset_") and not is_vectorized()


def serially(function: Callable[[], list[Tensor]]) -> list[Tensor]:
    """In a dataset, runs the function's nodes one after another on one thread, without gradients.

    The usual executor keeps counts for each node and hands many to other threads, which for a small
    image takes as long as the kernels. The function must have no control flow and make no calls:
    this executor would wait for them, and could so block all of the pool's threads.
    """
    if not _only_a_dataset_runs_this():
        return function()
    traced = tf.function(function, autograph=False, experimental_attributes=_NOT_INLINED)
    concrete = traced.get_concrete_function()
    concrete.add_to_graph()
    value = tf.compat.v1.AttrValue
    # The function is itself the op. PartitionedCall would take three times as long to start it.
    call = tf.compat.v1.get_default_graph().create_op(
        concrete.name.decode(),
        concrete.captured_inputs,
        [result.dtype for result in concrete.outputs],
        name="serially",
        attrs={"_noinline": value(b=True), "_executor": value(s=b"SINGLE_THREADED_EXECUTOR")},
    )
    for result, traced_result in zip(call.outputs, concrete.outputs, strict=True):
        result.set_shape(traced_result.shape)
    return list(call.outputs)


def unless(condition: Tensor, result: Tensor, otherwise: Callable[[], Tensor]) -> Tensor:
    """`result`, or on a condition that is seldom true, what the slower function returns."""
    # A call that is not inlined costs nothing while its branch is not taken.
    call = tf.function(otherwise, autograph=False, experimental_attributes=_NOT_INLINED)
    return tf.cond(condition, call, lambda: result)


def unless_nan(result: Tensor, otherwise: Callable[[], Tensor]) -> Tensor:
    return unless(tf.math.is_nan(tf.reduce_sum(result)), result, otherwise)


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
