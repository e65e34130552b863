"""The list of forms, and how an op's arguments reach one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from opwell._arrays import as_sizes
from opwell._builders import argument, attribute
from opwell._errors import InvalidArgumentError
from opwell._frameworks.base import Tensor
from opwell._graph.tensors import require, require_broadcast, sizes
from opwell._ops.layouts import Layout
from opwell._schemas import SCHEMAS, Arg, Attr

Function = Callable[[Tensor, SimpleNamespace], Any]
"""Takes a batch of items and the other arguments, and returns a tensor or a list of them.

A choice is a lower-case string, an integer is a `Size`, and everything else is a tensor. A
per-item argument has a first axis of 1, or of the batch's size.
"""
Cost = Callable[[Any, Mapping[str, Any]], Any]
"""Takes the number of elements in the largest tensor, and the arguments. Returns nanoseconds."""
_Function = TypeVar("_Function", bound=Function)


class NoFormError(Exception):
    """These arguments are valid, but only the daemon can run them."""


@dataclass(frozen=True)
class Form:
    op: str
    portable: Function
    """It can be saved, converted, compiled and differentiated."""
    cost: Cost
    """Of one core's time for `quick` if there is one, and otherwise for `portable`."""
    quick: Function | None = None
    """The same values sooner, for one small image that is not empty. It need not be portable."""
    takes_batch: bool = True
    """If not, it takes its input and its per-item arguments as the caller gave them."""
    is_serial: bool = False
    """Whether a dataset runs it `serially` for one small image, which pays if it has many nodes."""

    def run(self, function: Function, layout: Layout, arguments: Mapping[str, Any]) -> list[Tensor]:
        schema, values = SCHEMAS[self.op], dict(arguments)
        input = values.pop("input")
        items = _to_items(layout, input) if self.takes_batch else input
        for name, value in values.items():
            if name in schema.attrs:
                values[name] = _attribute(schema.attrs[name], value)
            elif self.takes_batch:
                values[name] = per_item(schema.args[name], value, items)
        first, *others = tf.nest.flatten(function(items, SimpleNamespace(**values)))
        return [_from_items(layout, first, input) if self.takes_batch else first, *others]


FORMS: dict[str, Form] = {}


def form(
    op: str,
    cost: float | Cost,
    quick: Function | None = None,
    takes_batch: bool = True,
    is_serial: bool = False,
) -> Callable[[_Function], _Function]:
    """Registers an op's portable form. A number for `cost` is the nanoseconds for each element."""

    def register(function: _Function) -> _Function:
        estimate = cost if callable(cost) else lambda elements, _: cost * elements
        FORMS[op] = Form(op, function, estimate, quick, takes_batch, is_serial)
        return function

    return register


def constant(value: Any, name: str) -> Any:
    """For an integer, or a list of them, that decides which nodes the graph has."""
    if any(map(tf.is_tensor, tf.nest.flatten(value))):
        raise NoFormError(f"{name} is not known while tracing")
    return value


def per_item(arg: Arg, value: Any, items: Tensor) -> Tensor:
    if not tf.is_tensor(value):
        batch = tf.constant(argument(arg, value))
    elif arg.kind == "data" or len(arg.shape) > 1:
        batch = with_rank(value, 1 + len(arg.shape), arg.name)
    else:
        batch = _parameter(arg, value)
    given, count = sizes(batch)[0], sizes(items)[0]
    wanted = " items; it must have 1, or one for each of the "
    check = require_broadcast(given, count, f"{arg.name} has values for ", given, wanted, count)
    # Otherwise an op that the wrong size breaks might report first.
    with tf.control_dependencies(check):
        return tf.identity(batch) if check else batch


def with_rank(tensor: Tensor, rank: int, name: str) -> Tensor:
    if tensor.shape.rank is not None:
        return tensor
    check = require(tf.equal(tf.rank(tensor), rank), f"{name}'s rank must be {rank}")
    with tf.control_dependencies(check):
        shape = tf.shape(tensor)
    return tf.ensure_shape(tf.reshape(tensor, shape), [None] * rank)


def _parameter(arg: Arg, tensor: Tensor) -> Tensor:
    if tensor.shape.rank is None:
        raise NoFormError(f"the rank of {arg.name} is not known while tracing")
    # The builder checks the shape, and adds the missing axes.
    sample = [size or 1 for size in tensor.shape[:-1]]
    if tensor.shape.rank > 0:
        sample.append(tensor.shape[-1] or max([1, *arg.shape]))
    batch = argument(arg, np.zeros(sample))
    if batch.ndim != 1 + len(arg.shape):
        raise InvalidArgumentError(f"{arg.name} has shape {tensor.shape}; its rank is too high")
    if batch.ndim > tensor.shape.rank:
        tensor = tf.reshape(tensor, [1] * (batch.ndim - tensor.shape.rank) + sizes(tensor))
    if arg.shape and arg.shape != [-1]:
        require(tf.equal(sizes(tensor)[1], arg.shape[0]), f"{arg.name} must be {arg.shape}")
    return tensor if arg.shape else tf.cast(tensor, tf.float32)


def _attribute(attr: Attr, value: Any) -> Any:
    if not tf.is_tensor(value):
        converted = attribute(attr, value)
        if attr.type == "ints" and isinstance(converted, list) and converted:
            message = f"{attr.name} has {len(converted)} values; it must have {attr.length}"
            require(len(converted) == attr.length, message)
        if attr.type == "int":
            (converted,) = as_sizes(value, attr.name, 1)
        if isinstance(converted, float):
            return tf.constant(converted, tf.float64)
        return converted.lower() if isinstance(converted, str) else converted
    if attr.type == "float":
        require(not value.shape.rank, f"{attr.name} must be a scalar")
        return tf.reshape(value if value.dtype.is_floating else tf.cast(value, tf.float64), [])
    if attr.type == "int" and value.dtype.is_integer and value.shape.rank == 0:
        return tf.cast(value, tf.int32)
    if attr.type != "ints" or not value.dtype.is_integer or value.shape.rank not in (0, 1):
        raise NoFormError(f"{attr.name} is not known while tracing")
    value = tf.cast(value, tf.int32)
    if value.shape.rank == 0:
        return [value] * attr.length
    require(tf.equal(sizes(value)[0], attr.length), f"{attr.name} must have {attr.length} values")
    return [value[index] for index in range(attr.length)]


def _to_items(layout: Layout, input: Tensor) -> Tensor:
    rank = input.shape.rank
    if len(layout.ranks) == 1 or rank == layout.rank + 1:
        return with_rank(input, layout.rank + 1, "the input")
    if rank is None:
        rank, least = tf.rank(input), min(layout.ranks, default=layout.rank)
        allowed = " or ".join(map(str, layout.ranks)) or f"{least} or more"
        is_valid = (rank >= least) & (rank <= max(layout.ranks, default=255))
        with tf.control_dependencies(require(is_valid, f"the input's rank must be {allowed}")):
            shape = tf.concat([tf.shape(input), [1]], 0)[: tf.maximum(rank, layout.rank)]
        item = [shape[axis] for axis in range(-layout.rank, 0)]
        return tf.reshape(input, [tf.reduce_prod(shape[: -layout.rank]), *item])
    shape, count = sizes(input) + [1] * (layout.rank - rank), 1
    for size in shape[: -layout.rank]:
        count *= size
    return tf.reshape(input, [count, *shape[-layout.rank :]])


def _from_items(layout: Layout, items: Tensor, input: Tensor) -> Tensor:
    rank = input.shape.rank
    if len(layout.ranks) == 1 or rank == layout.rank + 1:
        return items
    if rank is None:
        shape = tf.concat([tf.shape(input)[: -layout.rank], tf.shape(items)[1:]], 0)
        return tf.reshape(items, shape[: tf.rank(input)])
    return tf.reshape(items, (sizes(input)[: -layout.rank] + sizes(items)[1:])[:rank])
