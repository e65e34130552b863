"""Running an op on tensors, and giving the framework its gradients."""

import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from opwell._arrays import Array
from opwell._bridge.arguments import gather, is_differentiable, spec_of
from opwell._bridge.framework import Framework, Spec, Tensor
from opwell._bridge.ops import Op, widened
from opwell._errors import UnsupportedError

Arguments = Mapping[str, Any]
_Backward = Callable[[Tensor, Arguments], Tensor]

# Among an op's arguments, the gradient for its result.
_UPSTREAM = "upstream"


def run(fw: Framework, op: Op, spec: Spec, **arguments: Any) -> Tensor:
    """`op.forward(**arguments)`, of which any may hold tensors."""
    gathered = {name: gather(fw, value) for name, value in arguments.items()}
    return attach(fw, op, evaluate(fw, op.forward, gathered, spec)[0], gathered)


def evaluate(
    fw: Framework, function: Callable[..., Any], arguments: Arguments, *specs: Spec
) -> list[Tensor]:
    """A NumPy function's results, without gradients."""
    tensors, constants = _split(fw, arguments)
    names = list(tensors)

    def on_arrays(*arrays: Array) -> list[Array]:
        given = {name: array[()] for name, array in zip(names, arrays, strict=True)}
        results = function(**constants, **given)
        pairs = zip(results if len(specs) > 1 else [results], specs, strict=True)
        return [np.asarray(result, spec.dtype) for result, spec in pairs]

    return fw.call(on_arrays, list(tensors.values()), specs)


def attach(fw: Framework, op: Op, result: Tensor, arguments: Arguments) -> Tensor:
    """Makes `result` differentiable as the op's result for these arguments."""
    backwards = {name: functools.partial(_gradient, fw, op, name) for name in op.gradients}
    return _link(fw, result, arguments, backwards)


def _split(fw: Framework, arguments: Arguments) -> tuple[dict[str, Tensor], dict[str, Any]]:
    tensors = {name: value for name, value in arguments.items() if fw.is_tensor(value)}
    return tensors, {name: value for name, value in arguments.items() if name not in tensors}


def _link(
    fw: Framework, result: Tensor, arguments: Arguments, backwards: Mapping[str, _Backward]
) -> Tensor:
    tensors, constants = _split(fw, arguments)
    names = list(tensors)

    def backward(name: str, gradient: Tensor, inputs: Sequence[Tensor]) -> Tensor:
        return backwards[name](gradient, constants | dict(zip(names, inputs, strict=True)))

    def has_gradient(tensor: Tensor) -> bool:
        return is_differentiable(fw.numpy_dtype(tensor.dtype))

    links = [
        functools.partial(backward, name) if name in backwards and has_gradient(tensor) else None
        for name, tensor in tensors.items()
    ]
    if any(links) and has_gradient(result):
        return fw.attach(result, list(tensors.values()), links)
    return result


def _gradient(fw: Framework, op: Op, name: str, upstream: Tensor, arguments: Arguments) -> Tensor:
    """The gradient for one argument, itself differentiable."""
    # An adjoint needs only the shapes of what the op is linear in.
    hollow = {
        each: fw.numpy_dtype(arguments[each].dtype)
        for each in op.linear
        if name in op.linear and fw.is_tensor(arguments[each])
    }

    def on_arrays(upstream: Array, **given: Any) -> Array:
        for each, dtype in hollow.items():
            given[each] = np.broadcast_to(np.zeros((), dtype), given[each].tolist())
        gradient = op.gradients[name](upstream, SimpleNamespace(**given))
        return _summed_to(gradient, np.shape(given[name]))

    inputs = {**arguments, _UPSTREAM: upstream}
    sizes = {each: fw.sizes(arguments[each]) for each in hollow}
    result = evaluate(fw, on_arrays, inputs | sizes, spec_of(fw, arguments[name]))[0]
    if name in op.linear:
        names: Collection[str] = [_UPSTREAM, *op.nonlinear]
        second = functools.partial(_adjoint_gradient, fw, op, name)
    else:
        names = [_UPSTREAM, *op.gradients]
        second = functools.partial(_refused_gradient, fw, op, name)
    return _link(fw, result, inputs, {each: functools.partial(second, each) for each in names})


def _adjoint_gradient(
    fw: Framework, op: Op, first: str, second: str, gradient: Tensor, inputs: Arguments
) -> Tensor:
    """From `<gradient, adjoint(upstream)> = <op(gradient), upstream>`."""
    arguments = dict(inputs)
    upstream = arguments.pop(_UPSTREAM)
    for each in op.linear:
        zeros_like = fw.xp.zeros_like if fw.is_tensor(inputs[each]) else np.zeros_like
        arguments[each] = gradient if each == first else zeros_like(inputs[each])
    if second == _UPSTREAM:
        return run(fw, op, spec_of(fw, upstream), **arguments)
    return _gradient(fw, op, second, upstream, arguments)


def _refused_gradient(
    fw: Framework, op: Op, first: str, second: str, gradient: Tensor, inputs: Arguments
) -> Tensor:
    """Fails on running, and only if it matters: a trace builds gradients that nobody uses."""

    def zeros_or_refusal(gradient: Array, sizes: Array) -> Array:
        if gradient.any():
            raise UnsupportedError(
                f"{op.forward.__name__}: the gradient for {first} cannot be differentiated "
                "again; stop the gradient there, or use finite differences"
            )
        return np.zeros(sizes.tolist())

    arguments = {"gradient": gradient, "sizes": fw.sizes(inputs[second])}
    return evaluate(fw, zeros_or_refusal, arguments, spec_of(fw, inputs[second]))[0]


def _summed_to(gradient: Array, shape: tuple[int, ...]) -> Array:
    """Undoes an argument's broadcasting, and its sharing among items."""
    if gradient.size != math.prod(shape):
        aligned = (1,) * (gradient.ndim - len(shape)) + shape
        gradient = widened(gradient).sum(tuple(i for i, size in enumerate(aligned) if size == 1))
    return gradient.reshape(shape)
