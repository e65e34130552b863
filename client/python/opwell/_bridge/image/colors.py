"""Colour, blending and cutout."""

import itertools
from typing import Any

import numpy as np

from opwell._arrays import as_numbers
from opwell._bridge import ops
from opwell._bridge.arguments import (
    Sizes,
    height_axis,
    known,
    numbers,
    op_images,
    op_input,
    require_rank,
    shape_of,
    spec_of,
)
from opwell._bridge.calls import run
from opwell._bridge.framework import Framework, Shape, ShapeError, Spec, Tensor, TensorLike
from opwell._errors import InvalidArgumentError
from opwell.image.distort_image_ops import hsv_ranges


def equalize(
    fw: Framework, image: TensorLike, bins: TensorLike = 256, name: str | None = None
) -> Tensor:
    """Spreads each channel's levels evenly over [0, bins). An image in [0, 1) becomes zero."""
    image = op_images(fw, "equalize", image)
    return run(fw, ops.EQUALIZE, spec_of(fw, image), image=image, bins=bins)


def sharpness(
    fw: Framework,
    image: TensorLike,
    factor: TensorLike,
    name: str | None = None,
    *,
    quantize: bool = True,
) -> Tensor:
    """A `factor` of 0 blurs, 1 changes nothing, and more sharpens. `quantize` is as for `blend`."""
    image = op_images(fw, "sharpness", image)
    spec = spec_of(fw, image)
    if spec.shape is not None and {0, 1, 2} & {*spec.shape[height_axis(len(spec.shape)) :][:2]}:
        raise InvalidArgumentError(
            f"image has shape {list(spec.shape)}; its height and width must be at least 3"
        )
    op = _rounded(fw, ops.QUANTIZED_SHARPNESS, factor) if quantize else ops.SHARPNESS
    return run(fw, op, spec, image=image, factor=factor, quantize=quantize)


def blend(
    fw: Framework,
    image1: TensorLike,
    image2: TensorLike,
    factor: TensorLike,
    *,
    quantize: bool = True,
) -> Tensor:
    """`image1 + factor * (image2 - image1)`; see `opwell.image.blend`.

    `quantize` rounds to whole numbers, which leaves no gradient; turn it off for images in [0, 1].
    A factor of 0 or 1 gives that image in its own dtype, unless it is traced or may be learnt.
    """
    image1, image2 = op_input(fw, "blend", image1), op_input(fw, "blend", image2)
    require_rank(fw, factor, "factor", (0,), ShapeError)
    if (quantize or not fw.is_tensor(factor)) and (share := known(fw, factor)) in (0, 1):
        return image2 if share else image1
    first, second = spec_of(fw, image1), spec_of(fw, image2)
    wide = not quantize and first.dtype == second.dtype == np.float64
    spec = Spec(np.dtype("float64" if wide else "float32"), _broadcast(first.shape, second.shape))
    op = _rounded(fw, ops.QUANTIZED_BLEND, factor) if quantize else ops.BLEND
    return run(fw, op, spec, image1=image1, image2=image2, factor=factor, quantize=quantize)


def adjust_hsv_in_yiq(
    fw: Framework,
    image: TensorLike,
    delta_hue: TensorLike = 0,
    scale_saturation: TensorLike = 1,
    scale_value: TensorLike = 1,
    name: str | None = None,
) -> Tensor:
    """Turns the hue of `[..., height, width, 3]` by radians, and scales saturation and value."""
    image = op_input(fw, "adjust_hsv_in_yiq", image)
    dtype, shape = spec_of(fw, image)
    if shape is not None:
        if len(shape) < 3 or shape[-1] not in (3, None):
            raise ShapeError(f"image has shape {list(shape)}; it must be [..., H, W, 3]")
        shape = (*shape[:-1], 3)
    scales = {"scale_saturation": scale_saturation, "scale_value": scale_value}
    return run(fw, ops.ADJUST_HSV, Spec(dtype, shape), image=image, delta_hue=delta_hue, **scales)


def random_hsv_in_yiq(
    fw: Framework,
    image: TensorLike,
    max_delta_hue: TensorLike = 0,
    lower_saturation: TensorLike = 1,
    upper_saturation: TensorLike = 1,
    lower_value: TensorLike = 1,
    upper_value: TensorLike = 1,
    seed: Any = None,
    name: str | None = None,
) -> Tensor:
    """`adjust_hsv_in_yiq` with one draw of each parameter, by the framework, for the batch."""
    given = (max_delta_hue, lower_saturation, upper_saturation, lower_value, upper_value)
    bounds = [known(fw, bound) for bound in given]
    if all(bound is not None for bound in bounds):
        hsv_ranges(*bounds)
    draw = fw.random(seed)

    def between(low: TensorLike, high: TensorLike) -> TensorLike:
        if not fw.is_tensor(low) and not fw.is_tensor(high) and low == high:
            return low
        return draw([], numbers(fw, low, "a bound"), numbers(fw, high, "a bound"), np.float32)

    hue = between(-max_delta_hue, max_delta_hue)
    saturation = between(lower_saturation, upper_saturation)
    return adjust_hsv_in_yiq(fw, image, hue, saturation, between(lower_value, upper_value))


def cutout(
    fw: Framework,
    images: TensorLike,
    mask_size: TensorLike,
    offset: TensorLike = (0, 0),
    constant_values: TensorLike = 0,
) -> Tensor:
    """Fills a box of an even `mask_size` about `offset`, which is (y, x) or `[N, 2]`."""
    images, sizes = _cutout_images(fw, images)
    if shape := shape_of(fw, constant_values, "constant_values"):
        sizes.match(constant_values, "constant_values", "C|1" if len(shape) == 1 else "N|1 C|1")
    spec = Spec(spec_of(fw, images).dtype, sizes.shape("N H W C"))
    box = {"mask_size": mask_size, "offset": offset, "constant_values": constant_values}
    return run(fw, ops.CUTOUT, spec, images=images, **box)


def random_cutout(
    fw: Framework,
    images: TensorLike,
    mask_size: TensorLike,
    constant_values: TensorLike = 0,
    seed: Any = None,
) -> Tensor:
    """`cutout` at a place in each image that the framework draws."""
    images, _ = _cutout_images(fw, images)
    if shape_of(fw, mask_size, "mask_size"):
        Sizes(fw).match(mask_size, "mask_size", "2")
    halves = fw.xp.broadcast_to(numbers(fw, mask_size, "mask_size", "int32"), [2]) // 2
    sizes, draw = fw.cast(fw.sizes(images), "int32"), fw.random(seed)
    centres = []
    for axis in (0, 1):
        # A box that does not fit has only the middle.
        length, half = sizes[1 + axis], halves[axis]
        low = fw.xp.minimum(half, length // 2)
        centres.append(draw([sizes[0]], low, fw.xp.maximum(length - half, low + 1), np.int32))
    return cutout(fw, images, mask_size, fw.xp.stack(centres, 1), constant_values)


def _cutout_images(fw: Framework, value: TensorLike) -> tuple[Tensor, Sizes]:
    images, sizes = op_input(fw, "cutout", value), Sizes(fw)
    sizes.match(images, "images", "N H W C")
    return images, sizes


def _rounded(fw: Framework, op: ops.Op, factor: TensorLike) -> ops.Op:
    """Without its gradients, if they are sure to be lost to rounding."""
    given = known(fw, factor)
    if given is None or np.isin(as_numbers(given, "factor"), (0, 1)).any():
        return op
    return ops.Op(op.forward)


def _broadcast(first: Shape, second: Shape) -> Shape:
    if first is None or second is None:
        return None
    sizes = []
    for pair in itertools.zip_longest(first[::-1], second[::-1], fillvalue=1):
        fixed = set(pair) - {1, None}
        if len(fixed) > 1:
            raise ShapeError(f"shapes {list(first)} and {list(second)} do not broadcast")
        sizes.append(fixed.pop() if fixed else None if None in pair else 1)
    return tuple(sizes[::-1])
