"""What the ops' definitions need from a framework."""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from numpy.typing import DTypeLike

from opwell._arrays import Array
from opwell._errors import InvalidArgumentError
from opwell._request import Items, OutputRef, Result, Step
from opwell._specs import Shape, Spec
from opwell._transport.default import default_client

if TYPE_CHECKING:
    from opwell._ops.layouts import Layout

Tensor = Any
TensorLike = Any
"""A tensor, an array, a number, or nested lists of them."""
Returned = TypeVar("Returned")


class Runner(Protocol):
    """A `Client`, or something that merges calls before it passes them to one."""

    def run(
        self, inputs: Items, steps: Sequence[Step], *, outputs: Sequence[OutputRef] = ()
    ) -> Result: ...


HostFunction = Callable[..., list[Array]]
"""Takes a `Runner`, and an array for each input tensor."""
Specs = Callable[[], Sequence[Spec]]
"""Gives each result's dtype and static shape. Only a trace needs to call it."""
Backward = Callable[[Tensor, Sequence[Tensor]], Tensor]
"""Takes a result's gradient and the inputs, and returns the gradient for one input."""
Pushforward = Callable[[Sequence[Tensor], Sequence[Tensor | None]], Tensor]
"""Takes the inputs and their tangents, and returns the result's tangent."""
Draw = Callable[[Sequence[TensorLike], TensorLike, TensorLike, DTypeLike], Tensor]
"""Takes a shape, two bounds and a dtype, and returns uniform numbers below the second bound."""


class Task(NamedTuple):
    """One call of an op, and how the daemon runs it."""

    op: str
    layout: "Layout"
    arguments: Mapping[str, Any]
    """The input is "input". The others have their names in the op's schema."""
    differentiable: Sequence[str]
    specs: Specs
    by_daemon: Callable[[Mapping[str, Any]], list[Tensor]]
    """Takes such arguments, and returns results that have no derivatives."""
    attach: Callable[[list[Tensor]], list[Tensor]]
    """Gives results the derivatives that the daemon computes."""


class Framework(abc.ABC):
    xp: Any
    """The framework's module, for the functions that all the frameworks name alike."""
    has_tensors = True
    """False for NumPy, which has neither traces nor gradients."""

    @property
    def client(self) -> Runner:
        return default_client()

    def invoke(self, name: str, function: Callable[[], Returned]) -> Returned:
        """Runs the body of the public function `name`."""
        return function()

    def compute(self, task: Task) -> list[Tensor]:
        """Runs an op. A framework may use ops of its own instead of the daemon."""
        return task.attach(task.by_daemon(task.arguments))

    def own_gradient(
        self, op: str, function: Callable[[Tensor], Tensor], at: Tensor, upstream: Tensor
    ) -> Tensor | None:
        """The gradient of `function`, which calls `op`, if the daemon must not compute it."""
        return None

    def concat(self, tensors: Sequence[Tensor], axis: int) -> Tensor:
        return self.xp.concatenate(tensors, axis)

    def join_strings(self, strings: Tensor) -> tuple[Tensor, Tensor]:
        """A vector of strings as all their bytes, and each one's length."""
        raise NotImplementedError

    def numpy_dtype(self, dtype: Any) -> Any:
        """Converts one of the framework's dtypes. Anything else is returned as it is."""
        return dtype

    def shape(self, tensor: Tensor) -> Shape:
        return tuple(tensor.shape)

    def sizes(self, tensor: Tensor) -> Tensor:
        """The shape, which a trace can use even if it does not know the sizes."""
        return tuple(tensor.shape)

    def as_shape(self, sizes: Tensor) -> Shape:
        """What is known of a vector of sizes."""
        value = self.value(sizes)
        return (None,) * len(sizes) if value is None else tuple(value.tolist())

    def checked_when_run(self, rank: Tensor, is_valid: Tensor, message: str) -> Tensor:
        """Returns `rank`, which a trace does not know, and fails on running unless it is valid."""
        raise InvalidArgumentError("a rank must be known while tracing; pass a Python integer")

    def attach(
        self,
        result: Tensor,
        inputs: Sequence[Tensor],
        backwards: Sequence[Backward | None],
        pushforward: Pushforward,
    ) -> Tensor:
        """Gives a result of `call` its derivatives, each of which is computed only if needed."""
        return result

    def seed_entropy(self, seed: Any) -> TensorLike:
        """Integers that start a pipeline's random stream. With None they follow the global seed."""
        return seed

    def rank(self) -> int:
        """This process's rank in a distributed job."""
        return 0

    def worker(self) -> tuple[int, int]:
        """In a data loader's worker: its id, and a number that differs between epochs."""
        return 0, 0

    @abc.abstractmethod
    def is_tensor(self, value: object) -> bool: ...

    @abc.abstractmethod
    def tensor(self, value: Tensor | Array) -> Tensor:
        """Converts a variable or an array."""

    @abc.abstractmethod
    def cast(self, tensor: Tensor, dtype: DTypeLike) -> Tensor: ...

    @abc.abstractmethod
    def value(self, tensor: Tensor) -> Array | None:
        """None in a trace."""

    @abc.abstractmethod
    def random(self, seed: Any) -> Draw: ...

    @abc.abstractmethod
    def call(
        self, function: HostFunction, inputs: Sequence[Tensor], specs: Specs, pure: bool = True
    ) -> list[Tensor]:
        """Calls the function, now or when the trace runs. The results have no derivatives."""
