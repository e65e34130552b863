"""TensorFlow's side of the bridge, which is `tf.numpy_function`."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import DTypeLike

from opwell._arrays import Array
from opwell._bridge.framework import Backward, Draw, Framework, Shape, Spec, Tensor, TensorLike
from opwell._errors import ArgumentTypeError, InvalidArgumentError

_REMEDY = "or move the call into the tf.data pipeline"
_NO_XLA = (
    "opwell.tf calls a daemon from Python, which XLA cannot compile. Pass jit_compile=False to "
    f"tf.function or to Keras' model.compile, {_REMEDY}."
)
_NO_EXPORT = (
    "opwell.tf calls a daemon from Python, which a SavedModel cannot hold. Save the weights or a "
    f".keras file, export the model without the layers that use opwell.tf, {_REMEDY}."
)
# All that we can say when a graph that was traced earlier reaches XLA or TensorFlow Lite.
_NODE_NAME = "opwell_needs_jit_compile_False_and_cannot_be_exported"
# Far from the small seeds that people choose.
_SEED_STRIDE = 1_000_003
_NEVER_TENSORS = (str, int, float, tuple, list, np.ndarray, np.generic, np.dtype, type(None))


class _Lent:
    """TensorFlow copies an array that it is given, but not one that it has to ask for."""

    def __init__(self, array: Array) -> None:
        self._array = array

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        return self._array


class TensorFlow(Framework):
    xp = tf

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

    def call(
        self,
        function: Callable[..., list[Array]],
        inputs: Sequence[Tensor],
        specs: Sequence[Spec],
    ) -> list[Tensor]:
        if tf.executing_eagerly():
            return _call_now(function, inputs)
        _refuse_compiling_and_export()

        def in_graph(*arrays: Array) -> list[Array]:
            # TensorFlow goes by Python's own types: a ValueError becomes InvalidArgumentError.
            try:
                return function(*map(np.asarray, arrays))
            except NotImplementedError as error:
                raise NotImplementedError(str(error)) from None

        # Stateless, so that a gradient which nothing uses is pruned.
        results = tf.numpy_function(
            in_graph,
            [tf.stop_gradient(tensor) for tensor in inputs],
            [tf.as_dtype(spec.dtype) for spec in specs],
            stateful=False,
            name=_NODE_NAME,
        )
        results = tf.nest.flatten(results)
        for result, spec in zip(results, specs, strict=True):
            result.set_shape(spec.shape)
        return list(results)

    def attach(
        self, result: Tensor, inputs: Sequence[Tensor], backwards: Sequence[Backward | None]
    ) -> Tensor:
        # A gradient's own gradient can reach only the tensors of the graph that it is in.
        if not tf.executing_eagerly():
            inputs = [tf.identity(tensor) for tensor in inputs]

        # A node for each input, because a tape skips a node whose input it does not watch, but does
        # not tell a custom gradient which of several it wants.
        def alias(source: Tensor, backward: Backward) -> Tensor:
            def gradients(upstream: Tensor) -> tuple[None, Tensor]:
                return None, backward(tf.convert_to_tensor(upstream), inputs)

            return tf.custom_gradient(lambda value, _: (value, gradients))(result, source)

        aliases = [alias(x, back) for x, back in zip(inputs, backwards, strict=True) if back]
        return aliases[0] if len(aliases) == 1 else tf.custom_gradient(_any_of)(*aliases)


def _any_of(*aliases: Tensor) -> tuple[Tensor, Callable[[Tensor], list[Tensor]]]:
    return aliases[0], lambda upstream: [upstream] * len(aliases)


def _is_keras_symbol(value: object) -> bool:
    """Keras 2 and Keras 3 each have such a class, and neither need be imported."""
    return type(value).__name__ == "KerasTensor"


def _array_of(tensor: Tensor) -> Array:
    """Without a copy, but for a scalar: NumPy cannot take one of bfloat16 directly."""
    return np.asarray(tensor.numpy() if tensor.shape.rank == 0 else tensor)


def _call_now(function: Callable[..., list[Array]], inputs: Sequence[Tensor]) -> list[Tensor]:
    try:
        results = function(*map(_array_of, inputs))
    except NotImplementedError as error:
        raise tf.errors.UnimplementedError(None, None, str(error)) from None
    except InvalidArgumentError as error:
        raise tf.errors.InvalidArgumentError(None, None, str(error)) from None
    return [tf.convert_to_tensor(_Lent(result)) for result in results]


def _refuse_compiling_and_export() -> None:
    if tf.__internal__.get_enclosing_xla_context() is not None:
        raise InvalidArgumentError(_NO_XLA)
    # A function that is being saved is not told about its branches, loops and datasets.
    graph = tf.compat.v1.get_default_graph()
    while hasattr(graph, "mark_as_unsaveable"):
        graph.mark_as_unsaveable(_NO_EXPORT)
        graph = graph.outer_graph
