"""The adapter for TensorFlow. It calls the daemon through `tf.numpy_function`, or uses a form."""

import itertools
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import DTypeLike
from tensorflow.python.eager import record

from opwell._arrays import Array
from opwell._errors import (
    ArgumentTypeError,
    Error,
    InvalidArgumentError,
    ShapeError,
    UnsupportedError,
)
from opwell._frameworks.base import (
    Backward,
    Draw,
    Framework,
    HostFunction,
    Pushforward,
    Returned,
    Specs,
    Task,
    Tensor,
    TensorLike,
)
from opwell._graph import routes
from opwell._graph.forms import FORMS
from opwell._graph.tensors import enclosing_functions
from opwell._specs import Shape, Spec

_CAUSE = (
    "This call of opwell.tf has no form in stock TensorFlow ops, or was traced for the daemon. It "
    "calls the daemon from Python"
)
_REMEDY = "or move the call into the tf.data pipeline"
_NO_XLA = (
    f"{_CAUSE}, which XLA cannot compile. Pass jit_compile=False to "
    f"tf.function or to Keras' model.compile, {_REMEDY}."
)
_NO_EXPORT = (
    f"{_CAUSE}, which a SavedModel cannot hold. Save the weights or a "
    f".keras file, export the model without the layers that use opwell.tf, {_REMEDY}."
)
# When a graph that was traced earlier reaches XLA or TensorFlow Lite, the error shows only this.
_NODE_NAME = "opwell_needs_jit_compile_False_and_cannot_be_exported"
# Far from the small seeds that people choose.
_SEED_STRIDE = 1_000_003
_NEVER_TENSORS = (str, int, float, tuple, list, np.ndarray, np.generic, np.dtype, type(None))


class _ZeroCopy:
    """TensorFlow copies an array that it is given, but not one that it has to ask for."""

    def __init__(self, array: Array) -> None:
        self._array = array

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        return self._array


class TensorFlow(Framework):
    xp = tf

    def invoke(self, name: str, function: Callable[[], Returned]) -> Returned:
        with tf.name_scope(name):
            try:
                result = function()
            except InvalidArgumentError as error:
                raise _as_in_addons(error) from None
        return without_autograph(result) if isinstance(result, types.FunctionType) else result

    def compute(self, task: Task) -> list[Tensor]:
        return routes.compute(self, task)

    def own_gradient(
        self, op: str, function: Callable[[Tensor], Tensor], at: Tensor, upstream: Tensor
    ) -> Tensor | None:
        # Saving a concrete function traces its gradients too.
        if op not in FORMS or not routes.is_exporting() or not routes.needs_form():
            return None
        return routes.gradient(function, at, upstream)

    def concat(self, tensors: Sequence[Tensor], axis: int) -> Tensor:
        return tf.concat(tensors, axis)

    def join_strings(self, strings: Tensor) -> tuple[Tensor, Tensor]:
        joined = tf.io.decode_raw(tf.strings.reduce_join(strings), tf.uint8)
        return joined, tf.strings.length(strings)

    def is_tensor(self, value: object) -> bool:
        # tf.is_tensor is slow to say no.
        if isinstance(value, _NEVER_TENSORS):
            return False
        return bool(tf.is_tensor(value)) or _is_keras_symbol(value)

    def tensor(self, value: Tensor | Array) -> Tensor:
        if _is_keras_symbol(value):
            raise ArgumentTypeError(
                "a KerasTensor has no value; call opwell.tf inside a layer's `call`, or in a "
                "keras.layers.Lambda"
            )
        if isinstance(value, np.ndarray):
            value = value.astype(value.dtype.newbyteorder("="), copy=False)
        return tf.convert_to_tensor(value)

    def cast(self, tensor: Tensor, dtype: DTypeLike) -> Tensor:
        return tf.cast(tensor, np.dtype(dtype))

    def numpy_dtype(self, dtype: Any) -> Any:
        return np.dtype(dtype.as_numpy_dtype) if isinstance(dtype, tf.DType) else dtype

    def shape(self, tensor: Tensor) -> Shape:
        return None if tensor.shape.rank is None else tuple(tensor.shape.as_list())

    def sizes(self, tensor: Tensor) -> Tensor:
        return tf.shape(tensor)

    def as_shape(self, sizes: Tensor) -> Shape:
        if not sizes.dtype.is_integer:
            raise ArgumentTypeError(f"sizes are {sizes.dtype.name}; they must be integers")
        if (known := tf.get_static_value(sizes)) is not None:
            return tuple(known.tolist())
        # Shape inference sees through stacks and slices of tf.shape. Nothing runs this node.
        return self.shape(tf.fill(sizes, 0)) if sizes.dtype in (tf.int32, tf.int64) else None

    def checked_when_run(self, rank: Tensor, is_valid: Tensor, message: str) -> Tensor:
        with tf.control_dependencies([tf.debugging.Assert(is_valid, [message, rank])]):
            return tf.identity(rank)

    def value(self, tensor: Tensor) -> Array | None:
        return _array_of(tensor) if tf.executing_eagerly() else None

    def random(self, seed: int | None) -> Draw:
        # In a graph each op has a stream of its own, so ops with one seed would draw alike.
        stride = 0 if tf.executing_eagerly() else _SEED_STRIDE
        seeds = itertools.repeat(None) if seed is None else itertools.count(seed, stride)

        def draw(
            shape: Sequence[TensorLike], low: TensorLike, high: TensorLike, dtype: DTypeLike
        ) -> Tensor:
            return tf.random.uniform(shape, low, high, np.dtype(dtype), next(seeds))

        return draw

    def seed_entropy(self, seed: int | None) -> TensorLike:
        if seed is not None:
            return seed
        # Drawn outside the graph, where a random op would start again with each epoch's iterator.
        with tf.init_scope():
            return tf.random.uniform([4], 0, 2**31 - 1, tf.int32)

    def call(
        self, function: HostFunction, inputs: Sequence[Tensor], specs: Specs, pure: bool = True
    ) -> list[Tensor]:
        if tf.executing_eagerly():
            return _call_now(lambda: function(self.client, *map(_array_of, inputs)))
        _refuse_compiling_and_export()
        expected = specs()

        def in_graph(*arrays: Array) -> list[Array]:
            # TensorFlow goes by Python's own types: a ValueError becomes InvalidArgumentError.
            try:
                results = function(self.client, *map(np.asarray, arrays))
            except NotImplementedError as error:
                raise NotImplementedError(str(error)) from None
            for result, spec in zip(results, expected, strict=True):
                _require_spec(result, spec)
            return results

        # A pure function is stateless, so that a gradient which nothing uses is pruned.
        results = tf.numpy_function(
            in_graph,
            [tf.stop_gradient(tensor) for tensor in inputs],
            [tf.as_dtype(spec.dtype) for spec in expected],
            stateful=not pure,
            name=_NODE_NAME,
        )
        results = tf.nest.flatten(results)
        for result, spec in zip(results, expected, strict=True):
            result.set_shape(spec.shape)
        return list(results)

    def attach(
        self,
        result: Tensor,
        inputs: Sequence[Tensor],
        backwards: Sequence[Backward | None],
        pushforward: Pushforward,
    ) -> Tensor:
        # A gradient's own gradient can reach only the tensors of the graph that it is in.
        if not tf.executing_eagerly():
            inputs = [tf.identity(tensor) for tensor in inputs]

        # A node for each input, because a tape skips a node whose input it does not watch, but does
        # not tell a custom gradient which of several it wants.
        def alias(source: Tensor, backward: Backward) -> Tensor:
            def gradients(upstream: Tensor) -> tuple[None, Tensor]:
                return None, backward(tf.convert_to_tensor(upstream), inputs)

            return _with_gradients(gradients, result, source)

        aliases = [alias(x, back) for x, back in zip(inputs, backwards, strict=True) if back]
        if len(aliases) == 1:
            return aliases[0]
        return _with_gradients(lambda upstream: [upstream] * len(aliases), *aliases)


def without_autograph(function: Returned) -> Returned:
    marked: Returned = tf.autograph.experimental.do_not_convert(function)
    return marked


def like_a_tf_function(function: Returned) -> Returned:
    """Several of Addons' are tf.functions. Ours are not, so that a new number never retraces."""
    marked = without_autograph(function)
    vars(marked)["get_concrete_function"] = tf.function(marked).get_concrete_function
    return marked


def _as_in_addons(error: InvalidArgumentError) -> Exception:
    """Never a subclass, which AutoGraph would turn into its StagingError."""
    if isinstance(error, UnsupportedError):
        return NotImplementedError(str(error))
    if not isinstance(error, ShapeError):
        return (TypeError if isinstance(error, TypeError) else ValueError)(str(error))
    eager: Exception = tf.errors.InvalidArgumentError(None, None, str(error))
    return eager if tf.executing_eagerly() else ValueError(str(error))


def _require_spec(result: Array, spec: Spec) -> None:
    """TensorFlow takes a static shape on trust, and may optimize the graph around it."""
    if result.shape == spec.shape and result.dtype == spec.dtype:
        return
    shape = result.shape if spec.shape is None else spec.shape
    sizes = zip(shape, result.shape, strict=False)
    fits = len(shape) == result.ndim and all(wanted in (None, size) for wanted, size in sizes)
    if result.dtype != spec.dtype or not fits:
        raise Error(
            f"the result is {result.dtype}{list(result.shape)}, but the graph was traced for "
            f"{spec.dtype}{list(shape)}. Check that the client and the daemon have one version, "
            "and that a custom step's sizes do not change between calls"
        )


def _with_gradients(gradients: Callable[[Tensor], Sequence[Any]], *inputs: Tensor) -> Tensor:
    """The first of the inputs, as a function of them all."""
    link = tf.custom_gradient(lambda value, *_: (value, gradients))
    if tf.executing_eagerly():
        return link(*inputs)
    # In a graph, a ForwardAccumulator would take the node for an identity, and give zeros.
    with record.stop_recording():
        result = link(*inputs)
    record.record_operation("opwell", [result], list(inputs), gradients)
    return result


def _is_keras_symbol(value: object) -> bool:
    """Keras 2 and Keras 3 each have such a class, and neither need be imported."""
    return type(value).__name__ == "KerasTensor"


def _array_of(tensor: Tensor) -> Array:
    """Zero-copy, except for a scalar: NumPy cannot take a bfloat16 scalar directly."""
    return np.asarray(tensor.numpy() if tensor.shape.rank == 0 else tensor)


def _call_now(function: Callable[[], list[Array]]) -> list[Tensor]:
    try:
        results = function()
    except NotImplementedError as error:
        raise tf.errors.UnimplementedError(None, None, str(error)) from None
    except InvalidArgumentError as error:
        raise tf.errors.InvalidArgumentError(None, None, str(error)) from None
    return [tf.convert_to_tensor(_ZeroCopy(result)) for result in results]


def _refuse_compiling_and_export() -> None:
    if tf.__internal__.get_enclosing_xla_context() is not None:
        raise InvalidArgumentError(_NO_XLA)
    # A function that is being saved is not told about its branches, loops and datasets.
    for graph in enclosing_functions():
        graph.mark_as_unsaveable(_NO_EXPORT)
