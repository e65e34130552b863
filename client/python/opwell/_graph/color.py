"""Colour, blending and cutout."""

from types import SimpleNamespace

import numpy as np
import tensorflow as tf

from opwell._frameworks.base import Tensor
from opwell._graph.filters import shifted
from opwell._graph.forms import form, with_rank
from opwell._graph.tensors import (
    colour,
    equal,
    expand,
    mix,
    narrow,
    places,
    quotient,
    require,
    require_whole,
    sizes,
    unfused,
    wide,
    widen,
)

_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
_TO_RGB = np.array(
    [[1, 0.95617069, 0.62143257], [1, -0.2726886, -0.64681324], [1, -1.103744, 1.70062309]]
)
# What multiplies a row of RGB: for the value, and for the chroma's cosine and sine.
_HSV_PARTS = [
    (_TO_RGB @ part @ _TO_YIQ).T
    for part in (np.diag([1, 0, 0]), np.diag([0, 1, 1]), [[0, 0, 0], [0, 0, -1], [0, 1, 0]])
]


@form("adjust_hsv_in_yiq", 4)
def _hsv(images: Tensor, a: SimpleNamespace) -> Tensor:
    (count, height, width, channels), real = sizes(images), wide(images.dtype)
    require(equal(channels, 3), "the input has ", channels, " channels; it must have 3")
    given = a.delta_hue, a.scale_saturation, a.scale_value
    # Scalars and one matrix take fewer nodes, and oneDNN's batched product starts slowly.
    is_shared = all(x.shape[0] == 1 for x in given)
    shape = [] if is_shared else [-1, 1, 1]
    hue, saturation, value = (tf.reshape(tf.cast(x, real), shape) for x in given)
    # TensorFlow takes integers to [0, 1] by their largest value, and back by half a level more.
    scale = 1 + 0.5 / images.dtype.max if images.dtype.is_integer else 1
    luma, cosine, sine = (tf.constant(scale * part, real) for part in _HSV_PARTS)
    matrices = value * (luma + saturation * (tf.cos(hue) * cosine + tf.sin(hue) * sine))
    rows = tf.reshape(widen(images), [-1, 3] if is_shared else [count, height * width, 3])
    pixels = tf.matmul(rows, matrices)
    return tf.reshape(narrow(pixels, images.dtype), [count, height, width, 3])


def _blended(first: Tensor, second: Tensor, factor: Tensor, quantize: bool) -> Tensor:
    """`factor` is a scalar, or one for each image. 0 or 1 gives that image, without rounding."""
    known, share = tf.get_static_value(factor), tf.cast(factor, first.dtype)
    if factor.shape.rank == 1:
        share = tf.reshape(share, [] if factor.shape[0] == 1 else [-1, 1, 1, 1])
    may_be_end = known is None or np.isin(known, (0, 1)).any()
    if may_be_end:
        is_one = tf.equal(share, 1)
        first, second = tf.where(is_one, second, first), tf.where(is_one, first, second)
        share = tf.where(is_one, 1 - share, share)
        value = mix(first, second, share)
    else:
        value = first + unfused(share * (second - first))
    if not quantize:
        return value
    if known is None or ((known < 0) | (known > 1)).any():
        slack = tf.where((share < 0) | (share > 1), tf.zeros_like(share), np.inf)
        value = tf.minimum(tf.maximum(value, 0 - slack), 255 + slack)
    value = tf.stop_gradient(tf.math.rint(value))
    return tf.where(tf.equal(share, 0), first, value) if may_be_end else value


@form("blend", 2, takes_batch=False)
def _blend(first: Tensor, a: SimpleNamespace) -> Tensor:
    is_double = first.dtype == a.image2.dtype == tf.float64 and not a.quantize
    first, second = (tf.cast(x, tf.float64 if is_double else tf.float32) for x in (first, a.image2))
    factor = tf.cast(a.factor, tf.float32) if tf.is_tensor(a.factor) else np.float32(a.factor)
    factor = with_rank(tf.convert_to_tensor(factor), 0, "factor")
    return _blended(first, second, factor, a.quantize)


@form("sharpness", 16)
def _sharpness(images: Tensor, a: SimpleNamespace) -> Tensor:
    _, height, width, _ = sizes(images)
    require((height >= 3) & (width >= 3), "the input's height and width must be at least 3")
    pixels, frame = widen(images), [[0, 0], [1, 1], [1, 1], [0, 0]]
    # The blur is 5 of a pixel and 1 of each neighbour. Dividing last keeps a flat image flat.
    box = tf.add_n(shifted(tf.add_n(shifted(pixels, 1, 3)), 2, 3))
    blurred = quotient(box + 4 * pixels[:, 1:-1, 1:-1], 13)
    if images.dtype.is_unsigned:
        blurred = tf.floor(blurred)
    else:
        blurred = widen(narrow(blurred, images.dtype))
    is_inner = tf.pad(tf.ones([1, *sizes(blurred)[1:]]), frame) > 0
    smooth = tf.where(is_inner, tf.pad(blurred, frame), pixels)
    return narrow(_blended(smooth, pixels, a.factor, a.quantize), images.dtype)


@form("cutout", 5)
def _cutout(images: Tensor, a: SimpleNamespace) -> Tensor:
    require_whole(a.offset, "offset")
    centres = a.offset
    if centres.dtype.is_floating:
        centres = tf.clip_by_value(widen(centres), -(2.0**40), 2.0**40)
    inside = []
    for axis, size in enumerate(a.mask_size):
        is_valid = (size >= 0) & equal(size % 2, 0)
        require(is_valid, "mask_size is ", size, " along an axis; it must be even, and 0 or more")
        half = tf.cast(size // 2, tf.int64)
        offsets = places(sizes(images)[1 + axis], tf.int64) - tf.cast(
            centres[:, axis : axis + 1], tf.int64
        )
        inside.append((offsets >= -half) & (offsets < half))
    is_cut = expand(inside[0], 2, 3) & expand(inside[1], 1, 3)
    return tf.where(is_cut, colour(a.constant_values, "constant_values", images), images)


@form("equalize", 22)
def _equalize(images: Tensor, a: SimpleNamespace) -> Tensor:
    bins, dtype = a.bins, images.dtype
    require((bins >= 2) & (bins <= 65536), "bins is ", bins, "; it must be from 2 to 65536")
    count, _, _, channels = sizes(images)
    is_small = not dtype.is_floating and dtype.size <= 2
    levels = tf.cast(images, tf.int32) if is_small else narrow(widen(images), tf.int32)
    tables = tf.reshape(tf.range(count * channels), [count, 1, 1, channels])
    slots = tf.minimum(tf.maximum(levels, 0), bins - 1) + tables * bins
    counts = tf.math.unsorted_segment_sum(tf.ones_like(slots), slots, count * channels * bins)
    counts = tf.reshape(counts, [count * channels, bins])
    below = tf.cumsum(counts, 1, exclusive=True)
    # Pillow's rule: the highest occupied bin does not count towards the step.
    step = tf.reduce_max(below * tf.sign(counts), 1, keepdims=True) // (bins - 1)
    entries = tf.minimum((below + step // 2) // tf.maximum(step, 1), bins - 1)
    entries = tf.gather(tf.reshape(tf.where(step > 0, entries, -1), [-1]), slots)
    result = tf.where(entries < 0, levels, entries)
    if not dtype.is_floating:
        return narrow(tf.cast(result, wide(dtype)), dtype)
    # The gradient is zero, rather than missing.
    return tf.where(False, images, narrow(tf.cast(result, wide(dtype)), dtype))
