"""Getting a dataset's samples as files or arrays, without its own decoding and transform."""

import copy
import dataclasses
import os
import sys
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from opwell._arrays import ALIGNMENT, Array
from opwell._errors import InvalidArgumentError
from opwell._frameworks.torch import to_array
from opwell._pipeline.boxes import require_corners
from opwell._pipeline.inputs import as_file
from opwell._pipeline.pipeline import Pipeline
from opwell._pipeline.samples import is_file_record
from opwell._pipeline.stream import is_numbers, map_leaves
from opwell._transport.pool import round_up

# Anything smaller crosses processes faster in a pickle.
_SMALLEST_SHARED_BYTES = 1024


@dataclass(frozen=True)
class Batch:
    """Samples on their way to a pipeline."""

    samples: Any
    are_pairs: bool = False
    """Whether `samples` is a dict of two columns that stands for (image, target) pairs."""
    kept_targets: Sequence[Any] | None = None
    """Those that the pipeline must not touch. The second column is then an index into them."""
    checksum: int = 0
    """For an iterable dataset, whose samples have no indices."""
    memory: Any = None
    """From a worker: one shared tensor, to which each `_Shared` in `samples` refers."""

    @staticmethod
    def with_kept_targets(images: list[Any], targets: Sequence[Any]) -> "Batch":
        return Batch({"image": images, "index": np.arange(len(images))}, True, targets)

    def unpacked(self) -> Any:
        if self.memory is None:
            return self.samples
        data = self.memory.numpy()
        return map_leaves(lambda x: x.value(data) if isinstance(x, _Shared) else x, self.samples)


@dataclass(frozen=True)
class _Shared:
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_bytes: bool

    def view(self, data: Array) -> Array:
        return np.ndarray(self.shape, self.dtype, data, self.offset)

    def value(self, data: Array) -> Array | bytes:
        return self.view(data).tobytes() if self.is_bytes else self.view(data)


def innermost(dataset: Any) -> Any:
    return innermost(dataset.dataset) if type(dataset) is torch.utils.data.Subset else dataset


def is_image_folder(dataset: Any) -> bool:
    """Whether its samples are what Pillow reads, as RGB, from the paths in `samples`."""
    folder = sys.modules.get("torchvision.datasets.folder")
    return (
        folder is not None
        and isinstance(dataset, folder.DatasetFolder)
        and type(dataset).__getitem__ is folder.DatasetFolder.__getitem__
        and not hasattr(dataset, "__getitems__")
        and dataset.loader in (folder.default_loader, folder.pil_loader)
    )


def folder_batch(dataset: Any, keeps_targets: bool, indices: Iterable[Any]) -> Batch:
    while type(dataset) is torch.utils.data.Subset:
        indices, dataset = map(dataset.indices.__getitem__, indices), dataset.dataset
    paths, targets = map(list, zip(*map(dataset.samples.__getitem__, indices), strict=True))
    if dataset.target_transform is not None:
        targets = list(map(dataset.target_transform, targets))
    if set(map(type, targets)) == {int}:
        return Batch({"image": paths, "label": np.array(targets, np.int64)}, are_pairs=True)
    if keeps_targets:
        return Batch.with_kept_targets(paths, targets)
    return Batch(list(zip(paths, map_leaves(_plain, targets), strict=True)))


def converted_transform(dataset: Any) -> Pipeline:
    """Only torchvision's own datasets are known to apply `transform` to the image, and last."""
    inner = innermost(dataset)
    module = getattr(getattr(type(inner), "__getitem__", None), "__module__", "")
    if not module.startswith("torchvision.datasets.") or getattr(inner, "transform", None) is None:
        raise InvalidArgumentError(
            f"the dataset ({type(inner).__name__}) is not one of torchvision's with a transform. "
            "Have it return paths, files' contents or arrays, and pass pipeline=, such as "
            "opwell.Pipeline.from_torchvision(transform)"
        )
    return Pipeline.from_torchvision(inner.transform)


def without_transform(dataset: Any) -> Any:
    bare = copy.copy(dataset)
    if type(dataset) is torch.utils.data.Subset:
        bare.dataset = without_transform(dataset.dataset)
        return bare
    bare.transform = None
    # It holds the image's transform and the target's.
    if getattr(getattr(bare, "transforms", None), "transform", None) is not None:
        bare.transforms = copy.copy(bare.transforms)
        bare.transforms.transform = None
    return bare


@dataclass(frozen=True)
class Gather:
    """The `collate_fn` of the loader that fetches the samples, so it runs in the workers."""

    pipeline: Pipeline
    is_converted: bool

    def __call__(self, rows: Sequence[Any]) -> Batch:
        if not self.is_converted:
            batch = Batch([self._sample(row) for row in rows])
        elif all(isinstance(row, tuple) and len(row) == 2 for row in rows):
            images, targets = zip(*rows, strict=True)
            batch = Batch.with_kept_targets(list(map(_channels_last, images)), targets)
        else:
            raise InvalidArgumentError(
                "the dataset's samples are not (image, target) pairs, so its transform cannot be "
                "taken over; pass pipeline="
            )
        marks = map_leaves(_mark, batch.samples)
        batch = dataclasses.replace(batch, checksum=zlib.crc32(repr(marks).encode()))
        return batch if torch.utils.data.get_worker_info() is None else _packed(batch)

    def _sample(self, row: Any) -> Any:
        if isinstance(row, Mapping) and not is_file_record(row):
            row = {x: self._image(y) if x in ("image", "img") else y for x, y in row.items()}
        elif isinstance(row, tuple | list):
            row = (self._image(row[0]), *row[1:])
        else:
            row = self._image(row)
        return map_leaves(_plain, row)

    def _image(self, image: Any) -> Any:
        """Pillow's images are converted here, where there may be many processes to do it."""
        if not hasattr(image, "getexif"):
            return image
        needs_file = self.pipeline.takes_files and not self.pipeline._decodes_files
        return as_file(image) if needs_file else _channels_last(image)


def _channels_last(image: Any) -> Array:
    if isinstance(image, torch.Tensor) and image.ndim == 3:
        return to_array(image.permute(1, 2, 0))
    is_palette = getattr(image, "mode", None) == "P"
    return np.atleast_3d(np.asarray(image.convert("RGB") if is_palette else image))


def _plain(value: Any) -> Any:
    """A tensor as an array. A worker would send each tensor as a shared file of its own."""
    if not isinstance(value, torch.Tensor):
        return value
    require_corners(value)
    return to_array(value)


def _mark(value: Any) -> Any:
    """What tells samples apart cheaply, and does not change with a dataset's random draws."""
    if isinstance(value, str | os.PathLike):
        return os.path.basename(value)
    return len(value) if isinstance(value, bytes) else value if type(value) is int else None


def _packed(batch: Batch) -> Batch:
    """Moves files and arrays to one shared tensor."""
    parts: list[tuple[_Shared, Array]] = []
    used = 0

    def placed(value: Any) -> Any:
        nonlocal used
        array = np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value
        if not is_numbers(array) or array.nbytes < _SMALLEST_SHARED_BYTES:
            return value
        parts.append((_Shared(used, array.shape, array.dtype, isinstance(value, bytes)), array))
        used += round_up(array.nbytes, ALIGNMENT)
        return parts[-1][0]

    samples = map_leaves(placed, batch.samples)
    if not parts:
        return batch
    memory = torch.empty(used, dtype=torch.uint8, device="cpu").share_memory_()
    for place, array in parts:
        place.view(memory.numpy())[...] = array
    return dataclasses.replace(batch, samples=samples, memory=memory)
