"""PyTorch's side of the bridge."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike

from opwell._arrays import Array, dtype_named, wire_dtype
from opwell._bridge.framework import Backward, Draw, Framework, Shape, Spec, Tensor, TensorLike
from opwell._errors import ArgumentTypeError


class _Attached(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, result: list[Tensor], backwards: Sequence[Backward | None], *inputs: Tensor
    ) -> Tensor:
        """`result` is in a list: an input that is returned could not be changed in place."""
        context.backwards = backwards
        context.save_for_backward(*inputs)
        return result[0]

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        inputs = context.saved_tensors
        pairs = zip(context.backwards, context.needs_input_grad[2:], strict=True)
        return (
            None,
            None,
            *(back(upstream, inputs) if back and wanted else None for back, wanted in pairs),
        )


class PyTorch(Framework):
    xp = torch

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, torch.Tensor)

    def tensor(self, value: Tensor | Array) -> Tensor:
        if isinstance(value, np.ndarray):
            return _from_array(value.astype(value.dtype.newbyteorder("="), order="C"))
        if value.device.type != "cpu":
            raise ArgumentTypeError(
                f"a tensor is on {value.device}; opwell.torch takes CPU tensors, so call .cpu()"
            )
        return value

    def cast(self, tensor: Tensor, dtype: DTypeLike) -> Tensor:
        return tensor.to(getattr(torch, np.dtype(dtype).name))

    def numpy_dtype(self, dtype: Any) -> Any:
        return _numpy_dtype(dtype) if isinstance(dtype, torch.dtype) else dtype

    def shape(self, tensor: Tensor) -> Shape:
        return tuple(tensor.shape)

    def sizes(self, tensor: Tensor) -> Tensor:
        return torch.tensor(tensor.shape, dtype=torch.int64, device="cpu")

    def as_shape(self, sizes: Tensor) -> Shape:
        return tuple(sizes.tolist())

    def value(self, tensor: Tensor) -> Array:
        if tensor.dtype == torch.bfloat16:
            return self.value(tensor.detach().view(torch.int16)).view(_numpy_dtype(tensor.dtype))
        array: Array = tensor.numpy(force=True)
        return array

    def random(self, seed: "int | torch.Generator | None") -> Draw:
        fresh = seed is not None and not isinstance(seed, torch.Generator)
        generator = torch.Generator().manual_seed(seed) if fresh else seed

        def draw(
            shape: Sequence[TensorLike], low: TensorLike, high: TensorLike, dtype: DTypeLike
        ) -> Tensor:
            sizes, options = list(map(int, shape)), {"generator": generator, "device": "cpu"}
            if np.dtype(dtype).kind == "i":
                return self.cast(torch.randint(int(low), int(high), sizes, **options), dtype)
            return self.cast(low + (high - low) * torch.rand(sizes, **options), dtype)

        return draw

    def call(
        self,
        function: Callable[..., list[Array]],
        inputs: Sequence[Tensor],
        specs: Sequence[Spec],
    ) -> list[Tensor]:
        return [_from_array(result) for result in function(*map(self.value, inputs))]

    def attach(
        self, result: Tensor, inputs: Sequence[Tensor], backwards: Sequence[Backward | None]
    ) -> Tensor:
        if any(back and x.requires_grad for x, back in zip(inputs, backwards, strict=True)):
            return _Attached.apply([result], backwards, *inputs)
        return result


@functools.cache
def _numpy_dtype(dtype: "torch.dtype") -> np.dtype[Any]:
    name = str(dtype).removeprefix("torch.")
    try:
        return dtype_named(name)
    except ArgumentTypeError:
        raise
    except TypeError:
        raise ArgumentTypeError(f"dtype is {name}, which the daemon does not take") from None


def _from_array(array: Array) -> Tensor:
    wire_dtype(array.dtype)
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
