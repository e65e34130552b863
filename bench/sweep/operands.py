"""A batch and room for its result on the GPU, as the peers take them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import cvcuda
import numpy as np
import torch
from torchvision.transforms.v2 import functional as vision

from bench import npp
from bench.sweep.batches import Batch


def upload(images: Any) -> Any:
    if isinstance(images, list):
        return [upload(image) for image in images]
    return torch.from_numpy(np.ascontiguousarray(images)).cuda()


def _wrap(images: Any, layout: str = "NHWC") -> Any:
    if isinstance(images, list):
        return cvcuda.as_images(images)
    return cvcuda.as_tensor(images, layout)


class Operands:
    """It carries the libraries too, so that the cases can be listed on a host without them."""

    cv, torch, vision, npp = cvcuda, torch, vision, npp

    def __init__(self, batch: Batch, source: Any, result: Sequence[Any]) -> None:
        """`source` is from `upload`, and `result` is Opwell's."""
        self.batch, self.source = batch, source
        dtype = getattr(torch, result[0].dtype.name)
        self.out: Any
        if batch.mixed:
            self.out = [torch.zeros(item.shape, dtype=dtype, device="cuda") for item in result]
        else:
            self.out = torch.zeros((len(result), *result[0].shape), dtype=dtype, device="cuda")

    @property
    def is_rgb8(self) -> bool:
        """Whether it is what the calls to NPP take."""
        return self.batch.dtype == "uint8" and self.batch.channels == 3 and not self.batch.mixed

    @property
    def planes(self) -> Any:
        return self.source.permute(0, 3, 1, 2).contiguous()

    @functools.cached_property
    def src(self) -> Any:
        return _wrap(self.source)

    @functools.cached_property
    def dst(self) -> Any:
        return _wrap(self.out)

    def like_out(self) -> Any:
        if self.batch.mixed:
            return _wrap([torch.empty_like(image) for image in self.out])
        return _wrap(torch.empty_like(self.out))

    def tensor(self, values: Any, dtype: str, layout: str) -> Any:
        return _wrap(upload(np.asarray(values, dtype)), layout)

    def each(self, value: Any, dtype: str) -> Any:
        """The same argument for every image, as CV-CUDA takes it with mixed sizes."""
        return self.tensor([value] * self.batch.count, dtype, "NC"[: 1 + np.ndim(value)])

    def call(self, op: str, *args: Any, **options: Any) -> Callable[[], object]:
        into = getattr(cvcuda, f"{op}_into")
        return functools.partial(into, self.dst, self.src, *args, **options)
