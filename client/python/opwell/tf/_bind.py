"""Making a shared function one of `opwell.tf`."""

import inspect
import types
from collections.abc import Callable
from typing import Concatenate

import tensorflow as tf

from opwell._bridge.framework import Framework, Parameters, Returned, ShapeError, publish
from opwell._errors import InvalidArgumentError
from opwell.tf._framework import TensorFlow

_TENSORFLOW = TensorFlow()


def bind(
    shared: Callable[Concatenate[Framework, Parameters], Returned], module: str
) -> Callable[Parameters, Returned]:
    names = list(inspect.signature(shared).parameters)[1:]

    def bound(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Returned:
        name = (dict(zip(names, args, strict=False)) | kwargs).get("name")
        with tf.name_scope(name or shared.__name__):
            try:
                return _unconverted(shared(_TENSORFLOW, *args, **kwargs))
            except InvalidArgumentError as error:
                raise _as_in_addons(error) from None

    function = publish(tf.autograph.experimental.do_not_convert(bound), shared, module)
    # Several of Addons' are tf.functions. Ours are not, so that a new number never retraces.
    vars(function)["get_concrete_function"] = tf.function(function).get_concrete_function
    return function


def _unconverted(result: Returned) -> Returned:
    """A function that is returned is not for AutoGraph either."""
    if not isinstance(result, types.FunctionType):
        return result
    marked: Returned = tf.autograph.experimental.do_not_convert(result)
    return marked


def _as_in_addons(error: InvalidArgumentError) -> Exception:
    """Never a subclass, which AutoGraph would turn into its StagingError."""
    if isinstance(error, ShapeError) and tf.executing_eagerly():
        failure: Exception = tf.errors.InvalidArgumentError(None, None, str(error))
        return failure
    return (TypeError if isinstance(error, TypeError) else ValueError)(str(error))
