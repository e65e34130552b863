"""Running an op on tensors, and giving the framework its derivatives."""

import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from opwell._arrays import Array, widened
from opwell._errors import UnsupportedError
from opwell._frameworks.arguments import is_differentiable, spec_of
from opwell._frameworks.base import Framework, Runner, Specs, Tensor

Arguments = Mapping[str, Any]
_Backward = Callable[[Tensor, Arguments], Tensor]

# The name, among a gradient's arguments, of the gradient for the op's result.
_UPSTREAM = "upstream"


class Differentiable(Protocol):
    """What this module needs from an `Op`."""

    @property
    def name(self) -> str: ...
    @property
    def linear(self) -> Collection[str]: ...
    @property
    def nonlinear(self) -> Collection[str]: ...
    def apply(self, fw: Framework, arguments: Arguments) -> Tensor: ...
    def gradient(self, client: Runner, name: str, upstream: Array, given: Arguments) -> Array: ...


def evaluate(
    fw: Framework,
    function: Callable[[Runner, dict[str, Any]], list[Array]],
    arguments: Arguments,
    specs: Specs,
    pure: bool = True,
) -> list[Tensor]:
    """Calls `function` with arrays in place of the tensors. The results have no derivatives."""
    tensors, constants = _split(fw, arguments)
    names = list(tensors)

    def on_arrays(client: Runner, *arrays: Array) -> list[Array]:
        given = {name: array[()] for name, array in zip(names, arrays, strict=True)}
        return function(client, constants | given)

    return fw.call(on_arrays, list(tensors.values()), specs, pure)


def attach(fw: Framework, op: Differentiable, result: Tensor, arguments: Arguments) -> Tensor:
    """Makes `result` differentiable as the op's result for these arguments."""
    backwards = {x: functools.partial(_gradient, fw, op, x) for x in [*op.linear, *op.nonlinear]}
    linear_map = functools.partial(op.apply, fw)
    return _link(fw, op, result, arguments, backwards, op.linear, linear_map)


def _split(fw: Framework, arguments: Arguments) -> tuple[dict[str, Tensor], dict[str, Any]]:
    tensors = {name: value for name, value in arguments.items() if fw.is_tensor(value)}
    return tensors, {name: value for name, value in arguments.items() if name not in tensors}


def _link(
    fw: Framework,
    op: Differentiable,
    result: Tensor,
    arguments: Arguments,
    backwards: Mapping[str, _Backward],
    linear: Collection[str],
    linear_map: Callable[[Arguments], Tensor],
) -> Tensor:
    """`result` is `linear_map(arguments)`, which is linear in the arguments named by `linear`."""
    tensors, constants = _split(fw, arguments)
    names, result_spec = list(tensors), spec_of(fw, result)

    def backward(name: str, gradient: Tensor, inputs: Sequence[Tensor]) -> Tensor:
        return backwards[name](gradient, constants | dict(zip(names, inputs, strict=True)))

    def pushforward(inputs: Sequence[Tensor], tangents: Sequence[Tensor | None]) -> Tensor:
        given = constants | dict(zip(names, inputs, strict=True))
        moving = {x: t for x, t in zip(names, tangents, strict=True) if t is not None}
        shape: Any = result_spec.shape
        total = fw.tensor(np.zeros(shape, result_spec.dtype))
        for name in moving.keys() & backwards.keys() - set(linear):
            message = f"{op.name}: {name} has no forward-mode derivative; use reverse mode"
            total = total + _zeros_or_error(fw, moving[name], total, message)
        if moving.keys() & set(linear):
            total = total + linear_map(_with_linear(fw, given, linear, moving))
        return total

    def has_gradient(tensor: Tensor) -> bool:
        return is_differentiable(fw.numpy_dtype(tensor.dtype))

    links = [
        functools.partial(backward, name) if name in backwards and has_gradient(tensor) else None
        for name, tensor in tensors.items()
    ]
    if any(links) and has_gradient(result):
        return fw.attach(result, list(tensors.values()), links, pushforward)
    return result


def _with_linear(
    fw: Framework, arguments: Arguments, linear: Collection[str], values: Arguments
) -> dict[str, Any]:
    """Replaces each linear argument by its entry in `values`, or else by zeros."""

    def zeros_like(value: Any) -> Any:
        return (fw.xp if fw.is_tensor(value) else np).zeros_like(value)

    return {
        **arguments,
        **{x: values[x] if x in values else zeros_like(arguments[x]) for x in linear},
    }


def _shape_only(fw: Framework, tensor: Tensor) -> tuple[Any, Callable[[Any], Array]]:
    """An argument that carries only the tensor's shape, and a function from it to zeros."""
    dtype, shape = spec_of(fw, tensor)
    is_static = shape is not None and all(isinstance(size, int) for size in shape)
    sizes = shape if is_static else fw.sizes(tensor)
    return sizes, lambda given: np.broadcast_to(np.zeros((), dtype), tuple(given))


def _gradient(
    fw: Framework, op: Differentiable, name: str, upstream: Tensor, arguments: Arguments
) -> Tensor:
    """The gradient for one argument, which is itself differentiable."""
    own = fw.own_gradient(
        op.name, lambda x: op.apply(fw, {**arguments, name: x}), arguments[name], upstream
    )
    if own is not None:
        return own
    # An adjoint does not depend on the values of the linear arguments.
    unused = [x for x in op.linear if name in op.linear and fw.is_tensor(arguments[x])]
    shapes = {each: _shape_only(fw, arguments[each]) for each in unused}
    spec = spec_of(fw, arguments[name])

    def on_arrays(client: Runner, given: dict[str, Any]) -> list[Array]:
        given |= {each: zeros(given[each]) for each, (_, zeros) in shapes.items()}
        gradient = op.gradient(client, name, given.pop(_UPSTREAM), given)
        return [np.asarray(_summed_to(gradient, np.shape(given[name])), spec.dtype)]

    def linear_map(inputs: Arguments) -> Tensor:
        others = {each: value for each, value in inputs.items() if each != _UPSTREAM}
        return _gradient(fw, op, name, inputs[_UPSTREAM], others)

    inputs = {**arguments, _UPSTREAM: upstream}
    sizes = {each: sizes for each, (sizes, _) in shapes.items()}
    (result,) = evaluate(fw, on_arrays, inputs | sizes, lambda: [spec])
    if name in op.linear:
        second, names = _adjoint_gradient, [_UPSTREAM, *op.nonlinear]
    else:
        second, names = _refused_gradient, [_UPSTREAM, *op.linear, *op.nonlinear]
    backwards = {each: functools.partial(second, fw, op, name, each) for each in names}
    return _link(fw, op, result, inputs, backwards, [_UPSTREAM], linear_map)


def _adjoint_gradient(
    fw: Framework, op: Differentiable, first: str, second: str, gradient: Tensor, inputs: Arguments
) -> Tensor:
    """From `<gradient, adjoint(upstream)> = <op(gradient), upstream>`."""
    arguments = _with_linear(fw, inputs, op.linear, {first: gradient})
    upstream = arguments.pop(_UPSTREAM)
    if second == _UPSTREAM:
        return op.apply(fw, arguments)
    return _gradient(fw, op, second, upstream, arguments)


def _refused_gradient(
    fw: Framework, op: Differentiable, first: str, second: str, gradient: Tensor, inputs: Arguments
) -> Tensor:
    message = (
        f"{op.name}: the gradient for {first} cannot be differentiated again; stop the gradient "
        "there, or use finite differences"
    )
    return _zeros_or_error(fw, gradient, inputs[second], message)


def _zeros_or_error(fw: Framework, derivative: Tensor, like: Tensor, message: str) -> Tensor:
    """Fails on running, and only if it matters: a trace builds derivatives that nobody uses."""
    sizes, zeros = _shape_only(fw, like)

    def on_arrays(_: Runner, given: dict[str, Any]) -> list[Array]:
        if given["derivative"].any():
            raise UnsupportedError(message)
        return [zeros(given["sizes"]).copy()]

    arguments = {"derivative": derivative, "sizes": sizes}
    return evaluate(fw, on_arrays, arguments, lambda: [spec_of(fw, like)])[0]


def _summed_to(gradient: Array, shape: tuple[int, ...]) -> Array:
    """Undoes an argument's broadcasting, and its sharing among items."""
    if gradient.size != math.prod(shape):
        aligned = (1,) * (gradient.ndim - len(shape)) + shape
        gradient = widened(gradient).sum(tuple(i for i, size in enumerate(aligned) if size == 1))
    return gradient.reshape(shape)
