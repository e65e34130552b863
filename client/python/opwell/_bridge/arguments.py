"""Arguments that may be tensors, and what can be checked of them without their values."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from opwell._arrays import as_array, as_numbers
from opwell._bridge.framework import Framework, Shape, ShapeError, Spec, Tensor, TensorLike
from opwell._errors import InvalidArgumentError
from opwell._request import Step
from opwell.image._apply import images_for

# Checked here only so that a wrong one fails in the trace; a test holds these to the schemas.
CHOICES = {
    "interpolation": ("nearest", "bilinear"),
    "fill_mode": ("constant", "nearest", "reflect", "wrap", "periodic"),
    "padding": ("reflect", "symmetric", "constant"),
    "indexing": ("ij", "xy"),
}


def is_differentiable(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "fc" or dtype.name == "bfloat16"


def gather(fw: Framework, value: TensorLike) -> Any:
    """One tensor if `value` holds any, and otherwise a copy of it that cannot change."""
    if fw.is_tensor(value):
        return fw.tensor(value)
    if isinstance(value, np.ndarray):
        return value.copy()
    if not isinstance(value, list | tuple):
        return value
    parts = tuple(gather(fw, part) for part in value)
    if not any(map(fw.is_tensor, parts)):
        return parts
    dtypes = [spec_of(fw, to_tensor(fw, part, "a list")).dtype for part in parts]
    common = np.result_type(*(np.float32 if is_differentiable(d) else np.int32 for d in dtypes))
    dtype = dtypes[0] if len(set(dtypes)) == 1 else common
    return fw.xp.stack([numbers(fw, part, "a list", dtype) for part in parts])


def to_tensor(fw: Framework, value: TensorLike, name: str) -> Tensor:
    if isinstance(value, list | tuple):
        value = gather(fw, value)
    return fw.tensor(value if fw.is_tensor(value) else as_array(value, name))


def numbers(fw: Framework, value: TensorLike, name: str, dtype: DTypeLike = np.float32) -> Tensor:
    """A tensor of `dtype`."""
    value = gather(fw, value)
    if fw.is_tensor(value):
        return fw.cast(value, dtype)
    return fw.tensor(as_numbers(value, name, np.dtype(dtype).type))


def known(fw: Framework, value: TensorLike) -> Any:
    """`value` without tensors, or None if a trace does not know it."""
    value = gather(fw, value)
    if not fw.is_tensor(value):
        return value
    array = fw.value(value)
    return None if array is None else array[()]


def spec_of(fw: Framework, tensor: Tensor) -> Spec:
    return Spec(fw.numpy_dtype(tensor.dtype), fw.shape(tensor))


def shape_of(fw: Framework, value: TensorLike, name: str) -> Shape:
    value = gather(fw, value)
    return fw.shape(value) if fw.is_tensor(value) else as_numbers(value, name).shape


def op_input(fw: Framework, op: str, value: TensorLike, name: str = "images") -> Tensor:
    """A tensor of a dtype that the op takes."""
    tensor = to_tensor(fw, value, name)
    images_for(Step(op), np.empty(0, fw.numpy_dtype(tensor.dtype)))
    return tensor


def op_images(fw: Framework, op: str, value: TensorLike) -> Tensor:
    """HW, HWC or NHWC images of a dtype that the op takes."""
    images = op_input(fw, op, value)
    require_rank(fw, images, "images", (2, 3, 4))
    return images


def height_axis(rank: int) -> int:
    """Of HW, HWC or NHWC."""
    return 1 if rank == 4 else 0


def require_rank(
    fw: Framework,
    value: TensorLike,
    name: str,
    ranks: Collection[int],
    error: type[InvalidArgumentError] = InvalidArgumentError,
) -> Shape:
    shape = shape_of(fw, value, name)
    if shape is not None and len(shape) not in ranks:
        allowed = " or ".join(map(str, ranks))
        raise error(f"{name} has shape {list(shape)}; the rank must be {allowed}")
    return shape


def require_choices(**given: str) -> None:
    for name, value in given.items():
        if not isinstance(value, str) or value.lower() not in CHOICES[name]:
            raise InvalidArgumentError(
                f"{name} is {value!r}; it must be one of {', '.join(CHOICES[name])}"
            )


class Sizes:
    """Matches shapes to patterns such as "N|1 Q 2", and learns the size of each letter."""

    def __init__(self, fw: Framework) -> None:
        self._fw = fw
        self._known: dict[str, int] = {}

    def match(
        self,
        value: TensorLike,
        name: str,
        pattern: str,
        error: type[InvalidArgumentError] = ShapeError,
    ) -> None:
        shape, axes = shape_of(self._fw, value, name), pattern.split()
        if shape is None:
            return
        wanted = ", ".join(self._describe(axes))
        if len(shape) != len(axes) or not all(map(self._fits, shape, axes)):
            raise error(f"{name} has shape {list(shape)}; it must be [{wanted}]")

    def shape(self, pattern: str) -> tuple[int | None, ...]:
        return tuple(
            int(axis) if axis.isdigit() else self._known.get(axis) for axis in pattern.split()
        )

    def _fits(self, size: int | None, axis: str) -> bool:
        letter, broadcasts, _ = axis.partition("|")
        if size is None or (broadcasts and size == 1):
            return True
        return size == (int(letter) if letter.isdigit() else self._known.setdefault(letter, size))

    def _describe(self, axes: list[str]) -> Iterator[str]:
        for axis in axes:
            yield " or ".join(str(self._known.get(part, part)) for part in axis.split("|"))
