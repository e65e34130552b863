"""Choosing between an op's form and the daemon."""

import contextlib
import contextvars
import functools
import os
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import forwardprop_util
from tensorflow.python.saved_model import save_context

from opwell._errors import InvalidArgumentError
from opwell._frameworks.base import Framework, Task, Tensor
from opwell._graph.forms import FORMS, Form, Function, NoFormError
from opwell._graph.tensors import DETACHED, enclosing_functions, in_dataset, serially
from opwell._schemas import SCHEMAS

_ROUTES = ("auto", "daemon", "graph")
_VARIABLE = "OPWELL_TF_ROUTE"
# Python's time for one small call to the daemon. Only one thread at a time can spend it, while a
# form can run on every core at once.
_CALL_NANOSECONDS = 400_000

_Arguments = Mapping[str, Any]
_Compute = Callable[[_Arguments], list[Tensor]]
_forced: contextvars.ContextVar[str | None] = contextvars.ContextVar("route", default=None)


@contextlib.contextmanager
def forcing(route: str) -> Iterator[None]:
    token = _forced.set(_checked(route, "the route"))
    try:
        yield
    finally:
        _forced.reset(token)


def needs_form() -> bool:
    """Whether calls must keep away from the daemon, if they can."""
    return _route() == "graph" or (_route() == "auto" and is_exporting())


def compute(fw: Framework, task: Task) -> list[Tensor]:
    form, arguments = FORMS.get(task.op), task.arguments
    if form is not None and (needs_form() or _is_in_forward_mode(arguments)):
        try:
            return _run(form, form.portable, task, _with_known_sizes(task))
        except NoFormError:
            pass
        except InvalidArgumentError as error:
            return _refuse(fw, task, error)
    elif form is not None and _route() == "auto" and not tf.executing_eagerly():
        # The daemon runs what has no form, and words the error for a bad call.
        with contextlib.suppress(NoFormError, InvalidArgumentError):
            return _fastest(fw, form, task)
    return task.attach(task.by_daemon(arguments))


def gradient(function: Callable[[Tensor], Tensor], at: Tensor, upstream: Tensor) -> Tensor:
    with tf.GradientTape() as tape:
        tape.watch(at)
        result = function(at)
    zero = tf.UnconnectedGradients.ZERO
    return tf.convert_to_tensor(tape.gradient(result, at, upstream, zero))


def _checked(route: str, name: str) -> str:
    if route not in _ROUTES:
        raise InvalidArgumentError(f"{name} is {route!r}; it must be one of {', '.join(_ROUTES)}")
    return route


def _route() -> str:
    return _forced.get() or _checked(os.environ.get(_VARIABLE) or "auto", _VARIABLE)


def is_exporting() -> bool:
    """TensorFlow traces a function again for each of these, though not a concrete function."""
    if tf.executing_eagerly():
        return False
    return save_context.in_save_context() or tf.__internal__.get_enclosing_xla_context() is not None


def _is_in_forward_mode(arguments: _Arguments) -> bool:
    """Whether a graph is being traced in which a ForwardAccumulator watches an argument."""
    if tf.executing_eagerly() or _route() != "auto":
        return False
    tensors = [x for x in arguments.values() if isinstance(x, tf.Tensor)]
    return bool(forwardprop_util.pack_tangents(tensors).tangents)


def _fastest(fw: Framework, form: Form, task: Task) -> list[Tensor]:
    arguments, is_small = _with_known_sizes(task), _is_small(form, task)
    portable = functools.partial(_run, form, form.portable, task)

    def quick(given: _Arguments) -> list[Tensor]:
        def run() -> list[Tensor]:
            return _run(form, form.quick or form.portable, task, {**given, **_constants(arguments)})

        return serially(run) if form.is_serial else run()

    if is_small is True:
        if form.quick is None and not (form.is_serial and in_dataset()):
            return portable(arguments)
        results = quick(_frozen(arguments)) if in_dataset() else _either(portable, quick, arguments)
        return [
            _with_gradients_of(fw, portable, *each, task, arguments) for each in enumerate(results)
        ]
    if not in_dataset():
        return task.attach(_either(portable, task.by_daemon, arguments))
    if is_small is False:
        return task.attach(task.by_daemon(arguments))
    frozen = _frozen(arguments)
    results = tf.cond(is_small, lambda: quick(frozen), lambda: task.by_daemon(frozen), name="size")
    return task.attach(tf.nest.flatten(results))


def _is_small(form: Form, task: Task) -> Any:
    """Whether this is one image, for which the form is faster. In a dataset it may be a tensor."""
    input = task.arguments["input"]
    leading = [] if input.shape.rank is None else input.shape[: -task.layout.rank]
    if any(size != 1 for size in leading):
        return False
    tensors = [x for x in task.arguments.values() if tf.is_tensor(x)]
    results = [tf.TensorShape(spec.shape).num_elements() for spec in task.specs()]
    counts = [x.shape.num_elements() for x in tensors]
    known = max(filter(None, results + counts), default=0)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = _CALL_NANOSECONDS * (cores or 1)
    if form.cost(known, task.arguments) > limit or 0 in counts:
        return False
    if None not in counts or not in_dataset():
        return None not in counts
    elements = tf.stack([tf.size(x) for x, count in zip(tensors, counts, strict=True) if not count])
    most = tf.cast(tf.reduce_max(elements), tf.float32)
    return (form.cost(most, task.arguments) <= limit) & (tf.reduce_min(elements) > 0)


def _with_known_sizes(task: Task) -> dict[str, Any]:
    """A constant tensor for an attribute such as `filter_shape` becomes its value."""
    attrs, arguments = SCHEMAS[task.op].attrs, dict(task.arguments)
    for name, value in arguments.items():
        if name in attrs and attrs[name].type != "float" and tf.is_tensor(value):
            known = tf.get_static_value(value)
            arguments[name] = value if known is None else known
    return arguments


def _constants(arguments: _Arguments) -> dict[str, Tensor]:
    """Copies of the constant tensors, which are still seen to be so in another function."""
    known = {name: tf.get_static_value(x) for name, x in arguments.items() if tf.is_tensor(x)}
    return {
        name: tf.constant(x, arguments[name].dtype) for name, x in known.items() if x is not None
    }


def _frozen(arguments: _Arguments, except_for: Sequence[str] = ()) -> dict[str, Any]:
    def freeze(name: str, value: Any) -> Any:
        is_learnable = tf.is_tensor(value) and (value.dtype.is_floating or value.dtype.is_complex)
        return tf.stop_gradient(value) if is_learnable and name not in except_for else value

    return {name: freeze(name, value) for name, value in arguments.items()}


def _run(form: Form, function: Function, task: Task, arguments: _Arguments) -> list[Tensor]:
    results = form.run(function, task.layout, _frozen(arguments, task.differentiable))
    if not tf.executing_eagerly():
        for result, spec in zip(results, task.specs(), strict=True):
            result.set_shape(spec.shape)
    return results


def _refuse(fw: Framework, task: Task, error: InvalidArgumentError) -> list[Tensor]:
    """Fails when the daemon would: on running. An exported graph would not run the check."""
    if is_exporting():
        raise error

    def fail(_: object) -> list[Any]:
        raise error

    return fw.call(fail, [], task.specs, pure=False)


def _either(portable: _Compute, local: _Compute, arguments: _Arguments) -> list[Tensor]:
    """Puts `portable` in the graph, and has this process run `local` in its place.

    A concrete function may be saved, converted or compiled long after it is traced. The two are
    therefore functions that implement one interface, and Grappler's implementation selector calls
    the one that prefers the device. That one is registered with this process, but is not part of
    the graph, so no exporter or compiler sees it. The results have no gradients.
    """
    tensors = {name: x for name, x in _frozen(arguments).items() if tf.is_tensor(x)}
    specs = [tf.TensorSpec(x.shape, x.dtype) for x in tensors.values()]
    interface = f"opwell_{uuid.uuid4().hex}"

    def trace(name: str, compute: _Compute, **attributes: str) -> Any:
        def call(*inputs: Tensor) -> list[Tensor]:
            return compute({**arguments, **dict(zip(tensors, inputs, strict=True))})

        call.__name__, attributes["api_implements"] = name, interface
        function = tf.function(call, autograph=False, experimental_attributes=attributes)
        return function.get_concrete_function(*specs)

    default = trace("opwell", portable)
    devices = ["CPU", "GPU"] if tf.config.get_visible_devices("GPU") else ["CPU"]
    preferred = [trace(DETACHED, local, api_preferred_device=device) for device in devices]
    # A function is registered for as long as it is referenced.
    for graph in enclosing_functions():
        graph.opwell_functions = [*getattr(graph, "opwell_functions", []), *preferred]
    return [tf.stop_gradient(result) for result in default(*tensors.values())]


def _no_pushforward(*_: object) -> Tensor:
    raise NotImplementedError("TensorFlow derives forward mode from the gradients")


def _with_gradients_of(
    fw: Framework, portable: _Compute, index: int, result: Tensor, task: Task, arguments: _Arguments
) -> Tensor:
    names = [name for name, value in arguments.items() if tf.is_tensor(value)]

    def backward(name: str, upstream: Tensor, inputs: Sequence[Tensor]) -> Tensor:
        given = {**arguments, **dict(zip(names, inputs, strict=True))}
        return gradient(lambda x: portable(given | {name: x})[index], given[name], upstream)

    backwards = [
        functools.partial(backward, name)
        if name in task.differentiable and arguments[name].dtype.is_floating
        else None
        for name in names
    ]
    if not any(backwards) or not result.dtype.is_floating:
        return result
    return fw.attach(result, [arguments[name] for name in names], backwards, _no_pushforward)
