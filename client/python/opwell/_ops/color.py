"""Colour, blending and cutout."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import itertools
from types import SimpleNamespace
from typing import Any

import numpy as np

from opwell._arrays import Array, as_array, as_numbers, widened
from opwell._builders import BUILDERS, plain_builder
from opwell._errors import InvalidArgumentError, ShapeError
from opwell._frameworks.arguments import (
    Axes,
    gather,
    known,
    numbers,
    require_rank,
    shape_of,
    spec_of,
    to_tensor,
)
from opwell._frameworks.autodiff import Arguments
from opwell._frameworks.base import Framework, Runner, Tensor, TensorLike
from opwell._ops.layouts import BATCH, IMAGES, STACK
from opwell._ops.op import Call, Op, Rule, adjoint, with_fill
from opwell._ops.registry import public
from opwell._request import Step
from opwell._schemas import SCHEMAS, require_dtype
from opwell._specs import UNKNOWN, Shape, Spec, output_specs

_EQUALIZE = Op("equalize", nonlinear={"input": lambda g, call: np.zeros_like(g)})


@public("image.color_ops")
def equalize(
    fw: Framework, image: TensorLike, bins: TensorLike = 256, name: str | None = None
) -> Tensor:
    """Spreads each channel's levels evenly over [0, bins), as Pillow does.

    Pixels are first truncated to whole levels, so an image in [0, 1) becomes zero.
    """
    return _EQUALIZE(fw, image, bins=bins)


def _difference(g: Array, call: Call, high: Arguments, low: Arguments) -> Array:
    """The gradient for a scalar of each image whose slope is one result less another."""
    wide = call.replace(input=widened(call.input))
    slopes = wide.replace(**high).forward() - wide.replace(**low).forward()
    return np.asarray(call.items(widened(g) * slopes).sum((1, 2, 3), np.float64))


def _affine(name: str) -> Rule:
    return lambda g, call: _difference(g, call, {name: 1}, {name: 0})


def _quantized(fw: Framework, op: Op, factor: TensorLike) -> Op:
    """Rounding leaves a gradient only at the factors 0 and 1, which skip it."""
    if not fw.has_tensors:
        return op

    def masked(rule: Rule) -> Rule:
        def where_unrounded(g: Array, call: Call) -> Array:
            unrounded = np.isin(as_numbers(call.factor, "factor"), (0, 1))
            mask = unrounded.reshape(-1, 1, 1, 1) if unrounded.ndim else unrounded
            return np.where(mask, rule(g, call), 0)

        return where_unrounded

    given = known(fw, factor)
    may_skip = given is None or np.isin(as_numbers(given, "factor"), (0, 1)).any()
    rules = {name: masked(rule) for name, rule in op.linear.items() if may_skip}
    return dataclasses.replace(op, linear={}, nonlinear=rules)


def _check_sharpness(fw: Framework, a: SimpleNamespace) -> None:
    shape = fw.shape(a.input)
    IMAGES.require(shape)
    if shape is not None and {0, 1, 2} & {*(IMAGES.split(shape)[1] or ())[:2]}:
        raise InvalidArgumentError(
            f"image has shape {list(shape)}; its height and width must be at least 3"
        )


_SHARPNESS = Op(
    "sharpness",
    linear={"input": adjoint},
    nonlinear={"factor": _affine("factor")},
    check=_check_sharpness,
)


@public("image.color_ops")
def sharpness(
    fw: Framework,
    image: TensorLike,
    factor: TensorLike,
    name: str | None = None,
    *,
    quantize: bool = True,
) -> Tensor:
    """A `factor` of 0 blurs, 1 changes nothing, and more sharpens. `quantize` is as for `blend`."""
    op = _quantized(fw, _SHARPNESS, factor) if quantize else _SHARPNESS
    return op(fw, image, factor=factor, quantize=quantize)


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


class _Blend(Op):
    """Takes arrays of any shapes that broadcast. Unless their dtypes agree, both become float32."""

    def forward(self, client: Runner, input: Array, parameters: Arguments) -> Array:
        images = [input, as_array(parameters["image2"], "image2")]
        shape: Any = _broadcast(images[0].shape, images[1].shape)
        if images[0].dtype != images[1].dtype:
            images = [as_numbers(image, "an image") for image in images]
        full = (1, 1, 1)[len(shape) :] + shape
        first, second = (x if x.shape == full else np.broadcast_to(x, full) for x in images)
        given = {**parameters, "image2": STACK.to_items(second, first)}
        return super().forward(client, first, given).reshape(shape)

    def specs(self, fw: Framework, arguments: Arguments, shape: Shape = None) -> list[Spec]:
        first, second = spec_of(fw, arguments["input"]), spec_of(fw, arguments["image2"])
        dtype = first.dtype if first.dtype == second.dtype else np.dtype(np.float32)
        step = Step(self.name, {"quantize": bool(arguments["quantize"])})
        (spec,) = output_specs(step, Spec(dtype, None))
        return [Spec(spec.dtype, _broadcast(first.shape, second.shape))]


def _factor(call: Call, like: Array) -> Array:
    return as_numbers(call.factor, "factor").astype(like.dtype)


plain_builder("blend", first=["image2"])
_BLEND = _Blend(
    "blend",
    STACK,
    linear={
        "input": lambda g, call: g * (1 - _factor(call, g)),
        "image2": lambda g, call: g * _factor(call, g),
    },
    nonlinear={"factor": lambda g, call: g * (widened(call.image2) - widened(call.input))},
)


@public("image.compose_ops")
def blend(
    fw: Framework,
    image1: TensorLike,
    image2: TensorLike,
    factor: TensorLike,
    *,
    quantize: bool = True,
) -> Tensor:
    """`image1 + factor * (image2 - image1)`, on images of any shapes that broadcast.

    A factor of 0 or 1 gives that image itself, unless the factor is traced or may be learnt. Any
    other gives float32, which `quantize` rounds to whole numbers, and clips to [0, 255] if the
    factor is outside (0, 1). That leaves no gradient. Turn it off for images in [0, 1]; float64
    then stays float64.
    """
    image1, image2 = to_tensor(fw, image1, "image1"), to_tensor(fw, image2, "image2")
    first, second = spec_of(fw, image1), spec_of(fw, image2)
    require_dtype("blend", first.dtype, "image1")
    require_dtype("blend", second.dtype, "image2")
    require_rank(shape_of(fw, factor, "factor"), "factor", (0,), ShapeError)
    if (quantize or not fw.is_tensor(factor)) and (share := known(fw, factor)) in (0, 1):
        return image2 if share else image1
    _broadcast(first.shape, second.shape)
    op = _quantized(fw, _BLEND, factor) if quantize else _BLEND
    parameters = {"image2": image2, "factor": gather(fw, factor), "quantize": quantize}
    return op.apply(fw, {"input": image1, **parameters})


def _for_hue(g: Array, call: Call) -> Array:
    # The slope of a rotating vector is that vector a quarter turn further on.
    ahead = {"delta_hue": as_numbers(call.delta_hue, "delta_hue", np.float64) + np.pi / 2}
    return _difference(g, call, ahead, {"scale_saturation": 0})


def _check_rgb(fw: Framework, a: SimpleNamespace) -> Shape:
    if (shape := fw.shape(a.input)) is None:
        return None
    if len(shape) < 3 or shape[-1] not in (3, None):
        raise ShapeError(f"image has shape {list(shape)}; it must be [..., H, W, 3]")
    return (*shape[:-1], 3)


_HSV = Op(
    "adjust_hsv_in_yiq",
    STACK,
    linear={"input": adjoint},
    nonlinear={"delta_hue": _for_hue}
    | {x: _affine(x) for x in ("scale_saturation", "scale_value")},
    check=_check_rgb,
)


@public("image.distort_image_ops")
def adjust_hsv_in_yiq(
    fw: Framework,
    image: TensorLike,
    delta_hue: TensorLike = 0,
    scale_saturation: TensorLike = 1,
    scale_value: TensorLike = 1,
    name: str | None = None,
) -> Tensor:
    """Rotates the hue of `[..., height, width, 3]` by radians, and scales saturation and value.

    Each parameter is a scalar, or one for each image. Integers saturate; floats are not clipped.
    """
    scales = {"scale_saturation": scale_saturation, "scale_value": scale_value}
    return _HSV(fw, image, delta_hue=delta_hue, **scales)


@public("image.distort_image_ops")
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
    """`adjust_hsv_in_yiq` with one uniform draw of each parameter for the whole batch."""
    if (most := known(fw, max_delta_hue)) is not None and not most >= 0:
        raise InvalidArgumentError(f"max_delta_hue is {most}; it must be 0 or more")
    scales = {
        "saturation": (lower_saturation, upper_saturation),
        "value": (lower_value, upper_value),
    }
    for what, bounds in scales.items():
        lower, upper = (known(fw, bound) for bound in bounds)
        if lower is not None and upper is not None and not 0 <= lower <= upper:
            raise InvalidArgumentError(f"lower_{what} is {lower}; it must be from 0 to {upper}")
    draw = fw.random(seed)

    def between(low: TensorLike, high: TensorLike) -> TensorLike:
        if not fw.is_tensor(low) and not fw.is_tensor(high) and low == high:
            return low
        return draw([], numbers(fw, low, "a bound"), numbers(fw, high, "a bound"), np.float32)

    hue = between(-max_delta_hue, max_delta_hue)
    return adjust_hsv_in_yiq(fw, image, hue, *itertools.starmap(between, scales.values()))


def _check_cutout(fw: Framework, a: SimpleNamespace) -> None:
    axes = Axes()
    axes.match(fw.shape(a.input), "images", "N H W C")
    if shape := shape_of(fw, a.constant_values, "constant_values"):
        axes.match(shape, "constant_values", "C|1" if len(shape) == 1 else "N|1 C|1")


_CUTOUT = Op("cutout", BATCH, linear=with_fill("constant_values"), check=_check_cutout)


@public("image.cutout_ops")
def cutout(
    fw: Framework,
    images: TensorLike,
    mask_size: TensorLike,
    offset: TensorLike = (0, 0),
    constant_values: TensorLike = 0,
) -> Tensor:
    """Fills a box in each image of `[N, H, W, C]` with `constant_values`.

    `mask_size` is an even size or (height, width). `offset` is the box's centre: (y, x), or
    `[N, 2]`. The box is clipped to the image.
    """
    return _CUTOUT(fw, images, mask_size=mask_size, offset=offset, constant_values=constant_values)


@public("image.cutout_ops")
def random_cutout(
    fw: Framework,
    images: TensorLike,
    mask_size: TensorLike,
    constant_values: TensorLike = 0,
    seed: Any = None,
) -> Tensor:
    """`cutout` at a random place in each image.

    As in TensorFlow Addons, a box that fits never reaches the last row or column.
    """
    images = to_tensor(fw, images, "images")
    Axes().match(fw.shape(images), "images", "N H W C")
    if shape := shape_of(fw, mask_size, "mask_size"):
        Axes().match(shape, "mask_size", "2")
    halves = numbers(fw, mask_size, "mask_size", "int32") // numbers(fw, [2, 2], "2", "int32")
    sizes, draw, centres = fw.sizes(images), fw.random(seed), []
    for axis in (0, 1):
        # A box that does not fit is centred.
        length, half = numbers(fw, sizes[1 + axis], "a size", "int32"), halves[axis]
        low = fw.xp.minimum(half, length // 2)
        centres.append(draw([sizes[0]], low, fw.xp.maximum(length - half, low + 1), np.int32))
    return cutout(fw, images, mask_size, fw.xp.stack(centres, 1), constant_values)


def _keep_double_precision(op: str) -> None:
    """Registers a plain builder that does not round scalars to float32.

    torchvision computes 1 - factor in double precision, and a rounded seed would equal other seeds.
    """
    plain = plain_builder(op)
    names = list(inspect.signature(plain).parameters)
    scalars = {name for name, arg in SCHEMAS[op].args.items() if not arg.shape}

    @functools.wraps(plain)
    def build(*args: Any, **kwargs: Any) -> Step:
        step = plain(*args, **kwargs)
        exact = {
            name: as_numbers(value, name, np.float64).reshape(-1)
            for name, value in dict(zip(names, args, strict=False), **kwargs).items()
            if name in scalars and value is not UNKNOWN
        }
        return Step(op, step.attrs, {**step.args, **exact})

    BUILDERS[op] = build


for _op in (
    *("adjust_contrast", "adjust_saturation", "adjust_sharpness", "color_jitter", "solarize"),
    *("erase", "erase_random_box", "gaussian_noise", "mixup"),
):
    _keep_double_precision(_op)
