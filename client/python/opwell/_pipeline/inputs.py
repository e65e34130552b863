"""Turning what a pipeline is given into the daemon's items."""

import io
import os
import re
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from opwell._arrays import Array, as_array, is_float
from opwell._errors import ArgumentTypeError, Error, InvalidArgumentError
from opwell._specs import Shape
from opwell._transport.client import Client
from opwell._transport.files import PackedFile, naming_path, report_unread

LAYOUTS = (None, "channels_last", "channels_first")
_MOST_CHANNELS = 4
_FILE_TYPES = (str, bytes, os.PathLike, PackedFile)


def as_items(images: Any) -> Any:
    """A dense array, or a list."""
    if isinstance(images, _FILE_TYPES):
        raise ArgumentTypeError("a pipeline takes a list; put the one file in a list")
    if not hasattr(images, "__array__"):
        return list(images)
    array = np.asarray(images)
    if array.dtype.kind not in "OSU":
        return array
    if array.ndim != 1:
        raise unbatched(array.shape)
    # Indexing would strip the trailing zeros that a file may end with.
    return [row.tobytes() for row in array[:, None]] if array.dtype.kind == "S" else list(array)


def opened_files(
    items: Any, client: Client, unread: dict[int, Error] | None
) -> AbstractContextManager[Any]:
    """Items for `decode_image`. An unreadable path goes as an empty file, if `unread` takes it."""
    if isinstance(items, np.ndarray):
        if items.ndim > 2:
            raise _not_a_file(items.dtype, items.shape[1:])
        return nullcontext(items)
    if not all(issubclass(kind, _FILE_TYPES) for kind in set(map(type, items))):
        items = [_file_or_empty(index, item, unread) for index, item in enumerate(items)]
    if not items:
        return nullcontext(np.empty((0, 0), np.uint8))
    return client._read_files(items, unread)


def with_path(error: Error, items: Any, index: int | None = None) -> Error:
    """Adds the file's path to an item's error. By default the message tells the index."""
    if index is None and (match := re.match(r"item (\d+):", str(error))):
        index = int(match[1])
    item = None if index is None else items[index]
    return type(error)(naming_path(str(error), item["path"] if isinstance(item, Mapping) else item))


def _file_or_empty(index: int, item: Any, unread: dict[int, Error] | None) -> Any:
    try:
        return item if isinstance(item, _FILE_TYPES) else as_file(item)
    except OSError as error:
        report_unread(index, "the Pillow image", error, unread)
        return b""


def as_file(item: Any) -> Any:
    if item is None or isinstance(item, Mapping):
        return (item and (item["bytes"] or item["path"])) or b""
    if hasattr(item, "getexif"):
        # A Pillow image. As a lossless file, it gets the conversions that its own file would.
        file = io.BytesIO()
        image = item.convert("RGB") if item.mode in ("CMYK", "YCbCr", "LAB", "HSV") else item
        image.save(file, "PNG", compress_level=0, exif=item.getexif() or None)
        return file.getvalue()
    array = np.frombuffer(item, np.uint8) if isinstance(item, bytearray) else np.asarray(item)
    if array.ndim != 1 or array.dtype != np.uint8:
        raise _not_a_file(array.dtype, array.shape)
    return array


def _not_a_file(dtype: np.dtype[Any], shape: tuple[int, ...]) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"decode_image takes files, but an item is {dtype}{list(shape)}. If the images are already "
        "decoded, leave decode_image out of the pipeline"
    )


def unbatched(shape: Shape) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"the images have shape {list(shape or ())}; a pipeline takes a batch, so put one image in "
        "a list, or call Dataset.batch before map"
    )


def require_image_batch(shape: Shape, layout: str | None) -> None:
    """[count, height, width] is a batch of masks, unless it looks like one image."""
    if shape is None or len(shape) == 4:
        return
    is_masks = len(shape) == 3 and (shape[2] is None or shape[2] > _MOST_CHANNELS)
    if not is_masks or layout == "channels_first":
        raise unbatched(shape)


def refuse_three_planes(items: Any) -> None:
    """With random steps, taking one image for three masks would draw for each channel apart."""
    is_three = isinstance(items, np.ndarray) and items.ndim == 3 and len(items) == 3
    if is_three and (items.dtype == np.uint8 or is_float(items.dtype)):
        raise InvalidArgumentError(
            f"the images have shape {list(items.shape)}, which may be one channels-first image or "
            'three masks. Put one image in a list, or state layout="channels_last" for masks'
        )


def channels_last(items: Any, layout: str | None) -> tuple[Any, bool]:
    """The images as [height, width, channels], and whether they were all [height, width] masks."""
    if isinstance(items, np.ndarray):
        require_image_batch(items.shape, layout)
        if is_channels_first(items.shape[1:], layout):
            return items.transpose(0, 2, 3, 1), False
        return (items[..., None], True) if items.ndim == 3 else (items, False)
    if any(isinstance(item, (*_FILE_TYPES, Mapping)) for item in items):
        raise ArgumentTypeError("these are files, so the pipeline must start with decode_image")
    # Python numbers are left to the client, which gives them all one dtype.
    arrays = [as_array(item, "an image") for item in items]

    def arranged(item: Any, array: Array) -> Any:
        if is_channels_first(array.shape, layout):
            return array.transpose(1, 2, 0)
        return array[..., None] if array.ndim == 2 else item if isinstance(item, list) else array

    are_masks = bool(arrays) and all(array.ndim == 2 for array in arrays)
    return list(map(arranged, items, arrays)), are_masks


def is_channels_first(shape: Shape, layout: str | None) -> bool:
    """Of one image. Without a layout, a shape that looks channels-first is an error."""
    if shape is None or len(shape) != 3:
        return False
    first, _, last = shape
    if layout is None and first and last and first <= _MOST_CHANNELS < last:
        raise InvalidArgumentError(
            f"an image has shape {list(shape)}, which looks like [channels, height, width], but a "
            'pipeline takes [height, width, channels]. Use Pipeline(layout="channels_first"), or '
            'layout="channels_last" if it really has that many channels'
        )
    return layout == "channels_first"
