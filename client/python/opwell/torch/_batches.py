"""Turning a dataset's samples into a batch of tensors."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from opwell._device import DeviceArray, to_torch
from opwell._frameworks.torch import from_array
from opwell._pipeline.composition import paths
from opwell._pipeline.pipeline import Pipeline
from opwell._pipeline.stream import is_numbers, map_leaves, on_card, run_batch
from opwell._transport.caller import Caller
from opwell.torch._datasets import Batch

# A smaller array is copied on the trainer's stream, which needs no wait for the GPU.
_SMALLEST_BACKGROUND_UPLOAD = 1 << 20


@dataclass(frozen=True)
class BatchMaker:
    """For one epoch."""

    steps: Pipeline
    seed: list[int]
    first_batch: int
    skip_errors: bool
    collate: Callable[[list[Any]], Any] | None
    device: torch.device | None
    memory_format: Any
    pinning_device: int | None

    def prepare(self, batch: Batch, index: int, caller: Caller) -> Any:
        """On a background thread. It gives a batch, or the samples for the user's `collate`."""
        seed, ragged = [*self.seed, self.first_batch + index], self.collate is not None
        result = run_batch(self.steps, batch.unpacked(), {}, seed, caller, self.skip_errors, ragged)
        result = tuple(result.values()) if batch.are_pairs else result
        result = on_card(result, caller, _SMALLEST_BACKGROUND_UPLOAD)
        if batch.kept_targets is not None:
            targets = [batch.kept_targets[i] for i in np.asarray(result[1])]
            result = result[0], targets if ragged else torch.utils.data.default_collate(targets)
        if ragged:
            return _rows(result)
        result = map_leaves(self._host_tensor, result)
        return list(result) if isinstance(result, tuple) else result

    def deliver(self, prepared: Any) -> Any:
        """On the trainer's thread, so that the copies are in order with its stream's work."""
        if self.collate is None:
            return map_leaves(self._on_device, prepared)

        def tensor(value: Any) -> Any:
            return self._on_device(_tensor(value) if is_numbers(value) else value)

        return map_leaves(self._placed, self.collate(map_leaves(tensor, prepared)))

    def _host_tensor(self, value: Any) -> Any:
        return self._pinned(self._in_format(_tensor(value)) if is_numbers(value) else value)

    def _placed(self, value: Any) -> Any:
        is_tensor = isinstance(value, torch.Tensor)
        return self._on_device(self._pinned(self._in_format(value))) if is_tensor else value

    def _pinned(self, value: Any) -> Any:
        if self.pinning_device is None or not isinstance(value, torch.Tensor) or value.is_cuda:
            return value
        with torch.cuda.device(self.pinning_device):
            return value.pin_memory()

    def _on_device(self, value: Any) -> Any:
        if isinstance(value, DeviceArray):
            return self._in_format(to_torch([value], self.device))
        if self.device is None or not isinstance(value, torch.Tensor):
            return value
        if self.device.type != "cuda" or value.is_cuda:
            return value.to(self.device)
        return _uploaded(value, self.device)

    @functools.cached_property
    def _is_channels_first(self) -> bool:
        steps = self.steps
        is_converted = any(flag for _, flag in paths(steps._nodes, steps._returns_channels_first))
        return is_converted or steps._is_transposed or steps.layout == "channels_first"

    def _in_format(self, tensor: torch.Tensor) -> torch.Tensor:
        if tensor.ndim == 4 and self._is_channels_first:
            return tensor.contiguous(memory_format=self.memory_format)
        return tensor.contiguous()


def _uploaded(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """A copy from ordinary memory could wait for the stream's earlier work."""
    with torch.cuda.device(device):
        return tensor.pin_memory().to(device, non_blocking=True)


def _tensor(array: Any) -> torch.Tensor:
    is_usable = (
        array.flags.writeable and array.dtype.isnative and min(array.strides, default=0) >= 0
    )
    return from_array(array if is_usable else array.astype(array.dtype.newbyteorder("=")))


def _rows(columns: Any) -> list[Any]:
    """The samples of a batch. Scalars become Python's again."""
    if isinstance(columns, dict):
        return [dict(zip(columns, row, strict=True)) for row in _rows(tuple(columns.values()))]
    if isinstance(columns, tuple):
        return list(zip(*map(_rows, columns), strict=True))
    return list(columns.tolist() if is_numbers(columns) and columns.ndim == 1 else columns)
