"""Projective warps. The float operations and their order are the daemon's: do not simplify them."""

import functools
import platform
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from opwell._frameworks.base import Tensor
from opwell._graph.forms import form
from opwell._graph.tensors import (
    Size,
    broadcast,
    colour,
    expand,
    narrow,
    places,
    quotient,
    require,
    rounded,
    sizes,
    unfused,
    unless_nan,
    wide,
)

# Elsewhere TensorFlow's kernel may be built with fused multiply-adds.
_HAS_EXACT_KERNEL = platform.machine().lower() in ("x86_64", "amd64")
# TensorFlow's kernel takes its fill, and computes, in float32, which holds all of these exactly.
_NARROW = (tf.uint8, tf.float16, tf.float32)
_WIDE = (tf.int32, tf.int64, tf.float64)


class _Warp(NamedTuple):
    matrices: Tensor
    fill: Tensor
    """`[N or 1, 1, 1, C or 1]`, in the images' dtype."""
    size: list[Size]
    interpolation: str = "nearest"
    mode: str = "constant"
    is_projective: bool = False


def _remap(c: Tensor, size: Size, mode: str) -> Tensor:
    """Brings coordinates from beyond the image's edge back in. A clamped one has no gradient."""
    if mode == "constant":
        return c
    length = tf.cast(size, tf.float32)
    last, before = length - 1, c < 0
    outside, away, moved = before | (c > last), tf.abs(c), c
    if mode == "periodic":
        moved = tf.where(before, -1.0, 1.0) * tf.math.floormod(away, length)
        return tf.where(outside, tf.where(length > 1, moved, 0), c)
    if mode == "reflect":
        period = 2 * length
        away = rounded(away - rounded(period * tf.floor(quotient(away, period))))
        mirrored = tf.where(away >= length, rounded(period - away) - 1, away)
        moved = tf.where(before, tf.where(away > length, period - away, away - 1), mirrored)
    elif mode == "wrap":
        turns = tf.floor(quotient(away, last))
        moved = c + rounded(length * tf.where(before, turns + 1, -turns))
    moved = tf.where(outside, tf.where((moved <= 0) | (length <= 1), 0.0, moved), c)
    return tf.where(moved >= last, last, moved)


def _nearest(c: Tensor, mode: str) -> Tensor:
    """Ties go away from zero. A periodic image has no zero, so there they all go up."""
    away = tf.abs(c)
    whole = tf.floor(away)
    whole = tf.sign(c) * (whole + tf.cast(away - whole >= 0.5, tf.float32))
    return whole + tf.cast(tf.equal(c - whole, 0.5), tf.float32) if mode == "periodic" else whole


def _weighted_sum(c: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Of the pixels either side of a coordinate. One of no weight does not spread its NaN."""
    c = expand(tf.cast(c, low.dtype), 3)
    floor = tf.floor(c)

    def term(weight: Tensor, pixels: Tensor) -> Tensor:
        product = weight * pixels
        return rounded(tf.where(tf.equal(product, product) | tf.not_equal(weight, 0), product, 0))

    return term(rounded(floor + 1) - c, low) + term(c - floor, high)


def _portable(images: Tensor, warp: _Warp) -> Tensor:
    count, height, width, channels = sizes(images)
    y, x = expand(places(warp.size[0], tf.float32), 1), places(warp.size[1], tf.float32)
    entries = tf.unstack(expand(warp.matrices, 2, 3), 8, 1)

    def line(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
        return rounded(rounded(rounded(a * x) + rounded(b * y)) + c)

    u, v, has_source = line(*entries[:3]), line(*entries[3:6]), True
    if warp.is_projective:
        k = line(entries[6], entries[7], 1)
        has_source = tf.not_equal(k, 0)
        u, v = (tf.where(has_source, c / tf.where(has_source, k, 1), 0) for c in (u, v))
    u, v = _remap(u, width, warp.mode), _remap(v, height, warp.mode)

    def index(whole: Tensor, size: Size) -> tuple[Tensor, Tensor]:
        length = tf.cast(size, tf.float32)
        if warp.mode == "periodic":
            whole += tf.where(whole < 0, length, tf.where(whole >= length, -length, 0))
        inside = (whole >= 0) & (whole < length) & has_source
        return tf.cast(tf.where(inside, whole, 0), tf.int32), inside

    # The fill is one more pixel, after each image's last.
    fill = broadcast(tf.squeeze(warp.fill, 1), [count, 1, channels])
    pixels = tf.concat([tf.reshape(images, [count, height * width, channels]), fill], 1)
    real = wide(images.dtype)
    # Gradients are summed in the dtype that is gathered.
    pixels = tf.cast(pixels, real) if images.dtype.is_floating else pixels

    def tap(row: tuple[Tensor, Tensor], column: tuple[Tensor, Tensor]) -> Tensor:
        at = tf.where(row[1] & column[1], row[0] * width + column[0], height * width)
        return tf.gather(pixels, broadcast(at, [count, *warp.size]), batch_dims=1)

    if warp.interpolation == "nearest":
        row, column = index(_nearest(v, warp.mode), height), index(_nearest(u, warp.mode), width)
        return tf.cast(tap(row, column), images.dtype)
    rows, columns = (
        [index(tf.floor(c) + step, size) for step in (0, 1)]
        for c, size in ((v, height), (u, width))
    )
    taps = [[tap(row, column) for column in columns] for row in rows]
    mixed = [_weighted_sum(u, *(tf.cast(each, real) for each in pair)) for pair in taps]
    value = _weighted_sum(v, *mixed)
    result = value >= 0.5 if images.dtype == tf.bool else narrow(value, images.dtype)
    if images.dtype not in (tf.int64, tf.uint64):
        return result
    # A double cannot hold every 64-bit integer.
    is_whole = tf.equal(u - tf.floor(u), 0) & tf.equal(v - tf.floor(v), 0)
    return tf.where(expand(is_whole, 3), taps[0][0], result)


_Describe = Callable[[Tensor, SimpleNamespace], _Warp]


def _by_kernel(images: Tensor, warp: _Warp, fill: Tensor) -> Tensor:
    with tf.device("CPU"):
        return tf.raw_ops.ImageProjectiveTransformV3(
            images=images,
            transforms=warp.matrices,
            output_shape=tf.stack(warp.size),
            fill_value=tf.reshape(tf.cast(fill, tf.float32), []),
            interpolation=warp.interpolation.upper(),
            fill_mode=warp.mode.upper(),
        )


def _may_spread_nan(images: Tensor, a: SimpleNamespace, describe: _Describe) -> bool:
    """The kernel spreads a NaN or an infinity from a pixel of no weight.

    A constant warp is tried on an image of infinities, which gives a NaN wherever it would.
    """
    tensors = {name: x for name, x in vars(a).items() if any(map(tf.is_tensor, tf.nest.flatten(x)))}
    known = {
        name: tf.get_static_value(x) if tf.is_tensor(x) else None for name, x in tensors.items()
    }
    if any(x is None for x in known.values()) or not images.shape.is_fully_defined():
        return True
    with tf.init_scope(), tf.device("CPU"):
        if not tf.executing_eagerly():
            return True
        infinities = tf.fill(images.shape, tf.constant(np.inf, images.dtype))
        constants = {name: tf.constant(x) for name, x in known.items()}
        warp = describe(infinities, SimpleNamespace(**vars(a) | constants))
        return bool(np.isnan(_by_kernel(infinities, warp, warp.fill)).any())


def _quick(describe: _Describe, images: Tensor, a: SimpleNamespace) -> Tensor:
    """TensorFlow's own kernel, wherever it has the daemon's result."""
    warp = describe(images, a)
    is_nearest = warp.interpolation == "nearest"
    dtypes = _NARROW + _WIDE if is_nearest else _NARROW
    if not _HAS_EXACT_KERNEL or warp.mode == "periodic" or images.dtype not in dtypes:
        return _portable(images, warp)
    if images.dtype not in _NARROW or warp.fill.shape.num_elements() != 1:
        is_covered = _by_kernel(tf.ones([*sizes(images)[:3], 1], tf.uint8), warp, 0.0)
        return tf.where(tf.cast(is_covered, tf.bool), _by_kernel(images, warp, 0.0), warp.fill)
    result = _by_kernel(images, warp, warp.fill)
    if is_nearest or images.dtype == tf.uint8 or not _may_spread_nan(images, a, describe):
        return result
    return unless_nan(result, lambda: _portable(images, warp))


def _cost(elements: Any, arguments: Mapping[str, Any]) -> Any:
    return elements * (9 if arguments.get("interpolation", "nearest").lower() == "nearest" else 15)


def _warp(op: str) -> Callable[[_Describe], None]:
    def register(describe: _Describe) -> None:
        form(
            op,
            _cost,
            functools.partial(_quick, describe),
        )(lambda images, a: _portable(images, describe(images, a)))

    return register


def _sampling(images: Tensor, matrices: Tensor, a: SimpleNamespace) -> _Warp:
    fill = tf.reshape(narrow(tf.cast(a.fill_value, tf.float32), images.dtype), [1, 1, 1, 1])
    return _Warp(matrices, fill, sizes(images)[1:3], a.interpolation, a.fill_mode)


def _replacing(images: Tensor, matrices: Tensor, a: SimpleNamespace) -> _Warp:
    return _Warp(matrices, colour(a.replace, "replace", images), sizes(images)[1:3])


def _identity_with(entries: dict[int, Tensor]) -> Tensor:
    zero = tf.zeros_like(next(iter(entries.values())))
    one = tf.ones_like(zero)
    return tf.stack([entries.get(i, one if i in (0, 4) else zero) for i in range(8)], 1)


def _shifts(translations: Tensor) -> Tensor:
    dx, dy = tf.unstack(-tf.cast(translations, tf.float32), 2, 1)
    return _identity_with({2: dx, 5: dy})


@_warp("transform")
def _transform(images: Tensor, a: SimpleNamespace) -> _Warp:
    warp = _sampling(images, tf.cast(a.transforms, tf.float32), a)
    for size in a.output_shape:
        require(size >= 1, "output_shape is ", size, " along an axis; it must be 1 or more")
    return warp._replace(size=a.output_shape or warp.size, is_projective=True)


@_warp("rotate")
def _rotate(images: Tensor, a: SimpleNamespace) -> _Warp:
    h, w = (tf.cast(size - 1, tf.float32) for size in sizes(images)[1:3])
    radians = expand(tf.cast(a.angles, tf.float64), 1)
    c, s = (tf.cast(function(radians), tf.float32) for function in (tf.cos, tf.sin))
    # `angles_to_projective_transforms`, in the fewest nodes. Halving is exact.
    turned = unfused(c * [1, 0, w, 0, 1, h, 0, 0]) + unfused(s * [0, -1, -h, 1, 0, w, 0, 0])
    scales = [1, 1, -0.5, 1, 1, -0.5, 1, 1]
    return _sampling(images, turned * scales + [0, 0, w / 2, 0, 0, h / 2, 0, 0], a)


_warp("translate")(lambda images, a: _sampling(images, _shifts(a.translations), a))
_warp("translate_xy")(lambda images, a: _replacing(images, _shifts(a.translate_to), a))
_warp("shear_x")(lambda images, a: _replacing(images, _identity_with({1: a.level}), a))
_warp("shear_y")(lambda images, a: _replacing(images, _identity_with({3: a.level}), a))
