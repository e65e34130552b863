"""An op as the public functions use it: its layout, its checks and its gradient rules."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np

from opwell._arrays import Array, as_array, as_floats, widened
from opwell._builders import attribute, gradient_step, make_step
from opwell._errors import InvalidArgumentError
from opwell._frameworks.arguments import gather, known, require_rank, spec_of, to_tensor
from opwell._frameworks.autodiff import Arguments, attach, evaluate
from opwell._frameworks.base import Framework, Runner, Task, Tensor, TensorLike
from opwell._ops.layouts import IMAGES, Layout
from opwell._request import Step
from opwell._schemas import SCHEMAS, Attr, require_dtype
from opwell._specs import UNKNOWN, Shape, Spec, names_in_rules, output_specs

Rule = Callable[[Array, "Call"], Array]
"""Takes the gradient for the result, and returns the gradient for one argument.

That may have a row for each item, and any axes that were broadcast: the caller sums them.
"""
Check = Callable[[Framework, SimpleNamespace], Shape]
"""Takes the arguments, and may return what they tell of the input's shape."""


@dataclass(frozen=True)
class Op:
    """Call it with a framework, the input, and the parameters that its schema names."""

    name: str
    layout: Layout = IMAGES
    linear: Mapping[str, Rule] = field(default_factory=dict)
    """The arguments in which, together, the op is linear. Their rules see them as zeros."""
    nonlinear: Mapping[str, Rule] = field(default_factory=dict)
    check: Check | None = None
    """What TensorFlow Addons checks while tracing. NumPy skips it: the daemon checks the same."""
    floats: Mapping[str, int | None] = field(default_factory=dict)
    """The arguments that are float tensors, such as a flow, with their ranks."""

    def __call__(self, fw: Framework, input: TensorLike, **parameters: Any) -> Tensor:
        if not fw.has_tensors:
            return self.forward(fw.client, as_array(input, "the input"), parameters)
        return self.apply(fw, *self.checked(fw, input, parameters))

    def checked(
        self, fw: Framework, input: TensorLike, parameters: Arguments
    ) -> tuple[dict[str, Any], Shape]:
        """The arguments with their tensors gathered, and what is known of the input's shape."""
        arguments = {"input": to_tensor(fw, input, "the input")}
        dtype, shape = spec_of(fw, arguments["input"])
        require_dtype(self.name, dtype)
        attrs = SCHEMAS[self.name].attrs
        for name, value in parameters.items():
            arguments[name] = (
                to_tensor(fw, value, name) if name in self.floats else gather(fw, value)
            )
            if name in attrs and attrs[name].choices:
                _require_choice(attrs[name], value)
        refined = None
        if self.check is not None and fw.has_tensors:
            refined = self.check(fw, SimpleNamespace(**arguments))
        self.layout.require(shape)
        return arguments, refined or shape

    def apply(self, fw: Framework, arguments: Arguments, shape: Shape = None) -> Tensor:
        def on_arrays(client: Runner, given: dict[str, Any]) -> list[Array]:
            return [self.forward(client, np.asarray(given.pop("input")), given)]

        def specs() -> list[Spec]:
            return self.specs(fw, arguments, shape)[:1]

        task = Task(
            self.name,
            self.layout,
            arguments,
            [*self.linear, *self.nonlinear],
            specs,
            lambda given: evaluate(fw, on_arrays, given, specs),
            lambda results: [attach(fw, self, results[0], arguments)],
        )
        return fw.compute(task)[0]

    def step(self, parameters: Arguments) -> Step:
        if self.floats:
            parameters = {**parameters}
            for name, rank in self.floats.items():
                parameters[name] = array = as_floats(parameters[name], name)
                require_rank(array.shape, name, [rank or array.ndim])
        return make_step(self.name, **parameters)

    def forward(self, client: Runner, input: Array, parameters: Arguments) -> Array:
        require_dtype(self.name, input.dtype)
        self.layout.require(input.shape)
        result = client.run(self.layout.to_items(input, input), [self.step(parameters)])
        return self.layout.from_items(result.outputs[0].dense(), input)

    def gradient(self, client: Runner, name: str, upstream: Array, given: Arguments) -> Array:
        rule = self.linear.get(name) or self.nonlinear[name]
        return rule(np.asarray(upstream), Call(self, client, given))

    def specs(self, fw: Framework, arguments: Arguments, shape: Shape = None) -> list[Spec]:
        """Of the op's outputs, by its schema's rules. `shape` refines the input's."""
        schema, input = SCHEMAS[self.name], spec_of(fw, arguments["input"])
        shape = shape or input.shape
        attrs, args = {}, dict[str, Any]()
        for name in names_in_rules(self.name) & arguments.keys() - {"input"}:
            if name in schema.attrs:
                attrs[name] = _static_attribute(fw, schema.attrs[name], arguments[name])
            else:
                dtype, batch = spec_of(fw, arguments[name])
                args[name] = Spec(dtype, batch and batch[1:])
        leading, item = self.layout.split(shape)
        specs = output_specs(Step(self.name, attrs, args), Spec(input.dtype, item))
        if leading is None:
            return [Spec(spec.dtype, None) for spec in specs]
        specs = [Spec(dtype, None if x is None else (*leading, *x)) for dtype, x in specs]
        if shape is not None and len(shape) < self.layout.rank:
            specs[0] = Spec(specs[0].dtype, specs[0].shape and specs[0].shape[:-1])
        return specs


class Call:
    """An op's arguments as arrays, for a gradient rule. Each parameter is an attribute."""

    def __init__(self, op: Op, client: Runner, arguments: Arguments) -> None:
        self.op, self.client = op, client
        self.parameters = dict(arguments)
        self.input: Array = np.asarray(self.parameters.pop("input"))

    def __getattr__(self, name: str) -> Any:
        return self.parameters[name]

    def replace(self, **changes: Any) -> "Call":
        return Call(self.op, self.client, {"input": self.input, **self.parameters, **changes})

    def forward(self) -> Array:
        return self.op.forward(self.client, self.input, self.parameters)

    def items(self, array: Array) -> Array:
        return self.op.layout.to_items(array, self.input)

    def run_gradient(self, array: Array, noun: str = "", output: str = "", **values: Any) -> Array:
        """Runs the daemon's op `NAME_NOUN_gradient`, and returns its items."""
        step = gradient_step(self.op.step(self.parameters), noun, **values)
        result = self.client.run(self.items(array), [step], outputs=[output] if output else [])
        return result.outputs[0].dense()


def adjoint(g: Array, call: Call) -> Array:
    """The rule for the input of an op that is linear in it."""
    # An image's last axis, its channels, is not among the sizes that the daemon needs.
    return call.run_gradient(g, input_shape=call.op.layout.item_shape(call.input.shape)[:2])


def at_input(noun: str = "", output: str = "") -> Rule:
    """The rule for a gradient op that takes the op's input, and the result's gradient beside it."""
    return lambda g, call: call.run_gradient(call.input, noun, output, gradient=call.items(g))


def with_fill(name: str) -> dict[str, Rule]:
    """The linear rules of an op that mixes its pixels with the fill value `name`."""

    def for_fill(g: Array, call: Call) -> Array:
        weights = call.replace(**{name: 1}).forward()
        return np.asarray(call.items(widened(g) * widened(weights)).sum((1, 2), np.float64))

    return {"input": adjoint, name: for_fill}


def _require_choice(attr: Attr, value: object) -> None:
    choice = attribute(attr, value)
    if not isinstance(choice, str) or choice.lower() not in attr.choices:
        raise InvalidArgumentError(
            f"{attr.name} is {value!r}; it must be one of {', '.join(attr.choices)}"
        )


def _static_attribute(fw: Framework, attr: Attr, value: Any) -> Any:
    if fw.is_tensor(value):
        is_vector = attr.type == "ints" and len(fw.shape(value) or ()) == 1
        if is_vector and (sizes := fw.as_shape(value)):
            return [UNKNOWN if size is None else size for size in sizes]
        value = known(fw, value)
        if value is None:
            return attribute(attr, UNKNOWN)
    # The error is raised when the op runs.
    with contextlib.suppress(InvalidArgumentError):
        return attribute(attr, value)
    return attribute(attr, UNKNOWN)
