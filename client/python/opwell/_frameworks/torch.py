"""The adapter for PyTorch."""

import functools
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.fx
from numpy.typing import DTypeLike

from opwell._arrays import Array, dtype_named, wire_dtype
from opwell._errors import ArgumentTypeError, UnsupportedError
from opwell._frameworks.base import (
    Backward,
    Draw,
    Framework,
    HostFunction,
    Pushforward,
    Returned,
    Specs,
    Tensor,
    TensorLike,
)
from opwell._frameworks.vmap import map_elements
from opwell._transport.default import default_client

# torch.jit is being removed, and older versions lack is_exporting.
_is_jit_tracing = getattr(getattr(torch, "jit", None), "is_tracing", lambda: False)
_is_exporting = getattr(torch.compiler, "is_exporting", lambda: False)
_in_torch_func = torch._C._are_functorch_transforms_active


class _HostCall(torch.autograd.Function):
    """Has `torch.func` unwrap the tensors, each of which starts with `mapped_axes` vmap axes."""

    @staticmethod
    def forward(function: HostFunction, mapped_axes: int, *inputs: Tensor) -> tuple[Tensor, ...]:
        arrays = [to_array(tensor) for tensor in inputs]
        return tuple(map(from_array, map_elements(default_client(), function, arrays, mapped_axes)))

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: Any) -> None:
        context.mark_non_differentiable(*output)

    @staticmethod
    def vmap(_: Any, axes: Any, function: HostFunction, mapped_axes: int, *inputs: Tensor) -> Any:
        pairs = zip(inputs, axes[2:], strict=True)
        moved = [x[None] if axis is None else x.movedim(axis, 0) for x, axis in pairs]
        results = _HostCall.apply(function, mapped_axes + 1, *moved)
        return results, (0,) * len(results)


class _Derivatives:
    """One object, since `torch.func` would look inside a list or a tuple."""

    def __init__(self, backwards: Sequence[Backward | None], pushforward: Pushforward) -> None:
        self.backwards, self.pushforward = backwards, pushforward


class _Attached(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(derivatives: _Derivatives, result: Tensor, *inputs: Tensor) -> Tensor:
        # An input that is returned as it is could not be changed in place.
        return result.detach()

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: Tensor) -> None:
        context.derivatives, _, *tensors = inputs
        context.save_for_backward(*tensors)
        context.save_for_forward(*tensors)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        inputs = context.saved_tensors
        pairs = zip(context.derivatives.backwards, context.needs_input_grad[2:], strict=True)
        gradients = [back(upstream, inputs) if back and wanted else None for back, wanted in pairs]
        return None, None, *gradients

    @staticmethod
    def jvp(context: Any, _: None, __: Tensor, *tangents: Tensor | None) -> Tensor:
        return context.derivatives.pushforward(context.saved_tensors, tangents)


class PyTorch(Framework):
    xp = torch

    def invoke(self, name: str, function: Callable[[], Returned]) -> Returned:
        if _is_exporting():
            raise _untraceable("torch.export")
        # Only then, since this imports the compiler, which takes seconds.
        if torch.compiler.is_compiling():
            function = torch.compiler.disable(function)
        elif _is_jit_tracing():
            raise _untraceable("torch.jit.trace")
        elif _in_make_fx():
            raise _untraceable("make_fx")
        return function()

    def is_tensor(self, value: object) -> bool:
        if isinstance(value, torch.fx.Proxy):
            raise _untraceable("torch.fx")
        return isinstance(value, torch.Tensor)

    def tensor(self, value: Tensor | Array) -> Tensor:
        if isinstance(value, np.ndarray):
            return from_array(value.astype(value.dtype.newbyteorder("="), order="C"))
        if value.device.type != "cpu":
            raise ArgumentTypeError(
                f"a tensor is on {value.device}; opwell.torch takes CPU tensors, so call .cpu()"
            )
        return value

    def cast(self, tensor: Tensor, dtype: DTypeLike) -> Tensor:
        return tensor.to(getattr(torch, np.dtype(dtype).name))

    def numpy_dtype(self, dtype: Any) -> Any:
        return _numpy_dtype(dtype) if isinstance(dtype, torch.dtype) else dtype

    def value(self, tensor: Tensor) -> Array | None:
        return None if _in_torch_func() else to_array(tensor)

    def random(self, seed: "int | torch.Generator | None") -> Draw:
        fresh = seed is not None and not isinstance(seed, torch.Generator)
        generator = torch.Generator().manual_seed(int(seed or 0)) if fresh else seed

        def draw(
            shape: Sequence[TensorLike], low: TensorLike, high: TensorLike, dtype: DTypeLike
        ) -> Tensor:
            sizes, options = list(map(int, shape)), {"generator": generator, "device": "cpu"}
            if np.dtype(dtype).kind == "i":
                return self.cast(torch.randint(int(low), int(high), sizes, **options), dtype)
            return self.cast(low + (high - low) * torch.rand(sizes, **options), dtype)

        return draw

    def seed_entropy(self, seed: Any) -> TensorLike:
        if seed is None or isinstance(seed, torch.Generator):
            return self.random(seed)([4], 0, 2**31 - 1, np.int32).tolist()
        return seed

    def rank(self) -> int:
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return int(torch.distributed.get_rank())
        # torchrun sets it, and spawned workers inherit it.
        text = os.environ.get("RANK", "")
        return int(text) if text.isdecimal() else 0

    def worker(self) -> tuple[int, int]:
        worker = torch.utils.data.get_worker_info()
        return (0, 0) if worker is None else (worker.id, worker.seed)

    def call(
        self, function: HostFunction, inputs: Sequence[Tensor], specs: Specs, pure: bool = True
    ) -> list[Tensor]:
        if _in_torch_func():
            if not pure:
                raise UnsupportedError("torch.func cannot transform a pipeline; call it outside")
            return list(_HostCall.apply(function, 0, *(tensor.detach() for tensor in inputs)))
        return [from_array(result) for result in function(self.client, *map(to_array, inputs))]

    def attach(
        self,
        result: Tensor,
        inputs: Sequence[Tensor],
        backwards: Sequence[Backward | None],
        pushforward: Pushforward,
    ) -> Tensor:
        sources = [x for x, back in zip(inputs, backwards, strict=True) if back]
        if _in_torch_func() or any(x.requires_grad or _has_tangent(x) for x in sources):
            return _Attached.apply(_Derivatives(backwards, pushforward), result, *inputs)
        return result


def _untraceable(tracer: str) -> UnsupportedError:
    return UnsupportedError(
        f"{tracer} cannot record a call to the daemon. Call opwell.torch outside the traced "
        "module, or use torch.compile, which runs it between its graphs"
    )


def _in_make_fx() -> bool:
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if proxies is None:
        return False
    return (
        getattr(proxies, "get_proxy_mode", None) or proxies.get_innermost_proxy_mode
    )() is not None


def _has_tangent(tensor: Tensor) -> bool:
    return torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None


@functools.cache
def _numpy_dtype(dtype: "torch.dtype") -> np.dtype[Any]:
    name = str(dtype).removeprefix("torch.")
    try:
        return dtype_named(name)
    except ArgumentTypeError:
        raise
    except TypeError:
        raise ArgumentTypeError(f"dtype is {name}, which the daemon does not take") from None


def to_array(tensor: Tensor) -> Array:
    if tensor.dtype == torch.bfloat16:
        return to_array(tensor.detach().view(torch.int16)).view(_numpy_dtype(tensor.dtype))
    array: Array = tensor.numpy(force=True)
    return array


def from_array(array: Array) -> Tensor:
    wire_dtype(array.dtype)
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
