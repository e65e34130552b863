"""What the shared code needs of a framework."""

import abc
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from opwell._arrays import Array
from opwell._errors import InvalidArgumentError

Tensor = Any
TensorLike = Any
"""A tensor, an array, a number, or nested lists of them."""
Shape = tuple[int | None, ...] | None
"""None is a size, or a rank, that a trace does not know."""
Backward = Callable[[Tensor, Sequence[Tensor]], Tensor]
"""From a result's gradient and the inputs, the gradient for one of them."""
Draw = Callable[[Sequence[TensorLike], TensorLike, TensorLike, DTypeLike], Tensor]
"""From a shape, two bounds and a dtype, uniform numbers below the second bound."""

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")


class ShapeError(InvalidArgumentError):
    """What TensorFlow would leave to shape inference, whose errors have a type of their own."""


class Spec(NamedTuple):
    dtype: np.dtype[Any]
    shape: Shape


class Framework(abc.ABC):
    xp: Any
    """Its module, for the functions that the frameworks spell alike."""

    @abc.abstractmethod
    def is_tensor(self, value: object) -> bool: ...

    @abc.abstractmethod
    def tensor(self, value: Tensor | Array) -> Tensor:
        """A variable's present value, or a copy of an array."""

    @abc.abstractmethod
    def cast(self, tensor: Tensor, dtype: DTypeLike) -> Tensor: ...

    @abc.abstractmethod
    def numpy_dtype(self, dtype: Any) -> Any:
        """NumPy's for one of the framework's dtypes. Anything else comes back as it is."""

    @abc.abstractmethod
    def shape(self, tensor: Tensor) -> Shape: ...

    @abc.abstractmethod
    def sizes(self, tensor: Tensor) -> Tensor:
        """The shape as a tensor, which a trace can use without knowing it."""

    @abc.abstractmethod
    def as_shape(self, sizes: Tensor) -> Shape:
        """What is known of a vector of sizes."""

    @abc.abstractmethod
    def value(self, tensor: Tensor) -> Array | None:
        """None in a trace."""

    @abc.abstractmethod
    def random(self, seed: Any) -> Draw: ...

    @abc.abstractmethod
    def call(
        self,
        function: Callable[..., list[Array]],
        inputs: Sequence[Tensor],
        specs: Sequence[Spec],
    ) -> list[Tensor]:
        """Calls a pure function of arrays, now or when the trace runs. It has no gradient."""

    @abc.abstractmethod
    def attach(
        self, result: Tensor, inputs: Sequence[Tensor], backwards: Sequence[Backward | None]
    ) -> Tensor:
        """Gives a result of `call` a gradient for each input, to be computed if it is wanted."""


def publish(
    bound: Callable[Parameters, Returned],
    shared: Callable[Concatenate[Framework, Parameters], Returned],
    module: str,
) -> Callable[Parameters, Returned]:
    """Makes `bound`, which supplies the framework to `shared`, a function of `module`."""
    signature = inspect.signature(shared)
    functools.update_wrapper(bound, shared, ("__name__", "__qualname__", "__doc__"))
    bound.__module__ = module
    parameters = list(signature.parameters.values())[1:]
    vars(bound)["__signature__"] = signature.replace(parameters=parameters)
    return bound
