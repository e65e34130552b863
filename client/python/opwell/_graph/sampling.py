"""Sampling images at given points, and cutting them into patches."""

import math
from types import SimpleNamespace
from typing import Any

import tensorflow as tf

from opwell._frameworks.base import Tensor
from opwell._graph.forms import NoFormError, constant, form, per_item, with_rank
from opwell._graph.tensors import (
    Size,
    broadcast,
    equal,
    expand,
    in_dataset,
    mix,
    require,
    require_broadcast,
    select,
    sizes,
    wide,
    widen,
)
from opwell._ops.sampling import require_resampler_shapes
from opwell._schemas import SCHEMAS


def _coordinates(points: Tensor, name: str) -> Tensor:
    """From `[N, ..., 2]` to `[2, N, points, 1]`, in which both axes are worked on at once."""
    count, *others, last = sizes(points)
    require(equal(last, 2), f"{name} must be 2 along its last axis")
    pairs = tf.transpose(tf.reshape(widen(points), [-1, 2]))
    return tf.reshape(pairs, [2, count, math.prod(others), 1])


def _pair(values: list[Size], at: Tensor, dtype: Any) -> Tensor:
    """A value for each axis of the coordinates `at`."""
    pair = tf.reshape(tf.cast(tf.stack(values), dtype), [2, 1, 1, 1])
    # A constant of their shape saves broadcasting, which takes longer than the arithmetic.
    return tf.broadcast_to(pair, at.shape) if in_dataset() and at.shape.is_fully_defined() else pair


def _sample(images: Tensor, corners: list[Tensor], across: Tensor, down: Tensor) -> Tensor:
    """Mixes the pixels at four indices: the near row's near and far one, and the far row's."""
    count, height, width, channels = sizes(images)
    is_single = equal(count, 1) is True
    shape = [height * width, channels]
    pixels = tf.reshape(widen(images), shape if is_single else [count, *shape])

    def take(at: Tensor) -> Tensor:
        if is_single:
            return tf.gather_nd(pixels, at)
        return tf.gather(pixels, broadcast(tf.squeeze(at, 2), [count, sizes(at)[1]]), batch_dims=1)

    rows = [mix(take(near), take(far), across) for near, far in (corners[:2], corners[2:])]
    return tf.cast(mix(rows[0], rows[1], down), images.dtype)


def _shares(fractions: Tensor, images: Tensor) -> list[Tensor]:
    """For each axis. On a CPU, broadcasting along a short last axis is slower than a copy."""
    if in_dataset():
        channels = sizes(images)[3]
        spread = tf.tile(tf.reshape(fractions, [-1, 1]), [1, channels])
        fractions = tf.reshape(spread, [*sizes(fractions)[:3], channels])
    shares: list[Tensor] = tf.unstack(fractions, 2)
    return shares


def _sample_with_edges(images: Tensor, at: Tensor, y: int = 0) -> Tensor:
    _, height, width, _ = sizes(images)
    require((height >= 2) & (width >= 2), "the height and width must be at least 2")
    x, lasts = 1 - y, [height - 1, width - 1][:: 1 - 2 * y]
    last = _pair(lasts, at, tf.int32)
    at = tf.minimum(tf.maximum(at, 0), _pair(lasts, at, at.dtype))
    # The cast of a NaN is zero, or the least integer.
    near = tf.maximum(tf.cast(at, tf.int32), 0)
    fractions = tf.cast(at - tf.cast(near, at.dtype), wide(images.dtype))
    if fractions.dtype.size < at.dtype.size:
        # A fraction that has been rounded up to 1 gives the next pixel exactly.
        near += tf.cast(tf.equal(fractions, 1), tf.int32)
        fractions -= tf.floor(fractions)
    # The last pixel's slope is that from the one before.
    far = last - tf.abs(last - 1 - near)
    shares = _shares(fractions * tf.cast(far - near, fractions.dtype), images)
    near, far = tf.unstack(near, 2), tf.unstack(far, 2)
    starts = near[y] * width, far[y] * width
    corners = [start + column for start in starts for column in (near[x], far[x])]
    return _sample(images, corners, shares[x], shares[y])


def warp_by_moves(images: Tensor, moves: Tensor) -> Tensor:
    """`moves` is a flow as `[2, N or 1, H * W, 1]`."""
    _, height, width, _ = shape = sizes(images)
    at = tf.reshape(pixel_places(images, moves.dtype), [2, 1, height * width, 1]) - moves
    return tf.reshape(_sample_with_edges(images, at), shape)


def pixel_places(images: Tensor, dtype: Any) -> Tensor:
    """`[2, H * W]`: each pixel's row, and its column."""
    _, height, width, _ = sizes(images)
    pixels = tf.range(height * width)
    return tf.cast(tf.stack([pixels // width, pixels % width]), dtype)


@form("dense_image_warp", 20, is_serial=True)
def _warp_by_flow(images: Tensor, a: SimpleNamespace) -> Tensor:
    _, height, width, _ = sizes(images)
    count, *given, last = sizes(a.flow)
    for size, wanted in zip(given, (height, width), strict=True):
        require_broadcast(size, wanted, "flow must have the image's height and width, or 1")
    flow = broadcast(a.flow, [count, height, width, last])
    return warp_by_moves(images, _coordinates(flow, "flow"))


@form("interpolate_bilinear", 20, is_serial=True)
def _interpolate(images: Tensor, a: SimpleNamespace) -> Tensor:
    at = _coordinates(a.query_points, "query_points")
    return _sample_with_edges(images, at, y=0 if a.indexing == "ij" else 1)


@form("resampler", 15, takes_batch=False, is_serial=True)
def _resample(data: Tensor, a: SimpleNamespace) -> Tensor:
    if a.warp.shape.rank is None:
        raise NoFormError("the rank of warp is not known while tracing")
    images = with_rank(data, 4, "data")
    require_resampler_shapes(tuple(images.shape), tuple(a.warp.shape))
    at = _coordinates(per_item(SCHEMAS["resampler"].args["warp"], a.warp, images), "warp")
    count, height, width, channels = sizes(images)
    # A point outside goes to the zeros around the image. Padding whole rows is the faster.
    at = tf.minimum(select(at > -1, at, -1), _pair([width, height], at, at.dtype))
    rows = tf.reshape(images, [count, height, width * channels])
    rows = tf.pad(rows, [[0, 0], [1, 2], [channels, 2 * channels]])
    padded = tf.reshape(rows, [count, height + 3, width + 3, channels])
    floor = tf.floor(at)
    x, y = tf.unstack(tf.cast(floor, tf.int32), 2)
    before = y * (width + 3) + x
    corners = [before + (row * (width + 3) + column) for row in (1, 2) for column in (1, 2)]
    values = _sample(padded, corners, *_shares(at - floor, images))
    return tf.reshape(values, [count, *sizes(a.warp)[1:-1], channels])


@form("extract_patches", 4)
def _patches(images: Tensor, a: SimpleNamespace) -> Tensor:
    count, *lengths, channels = sizes(images)
    windows = (constant(getattr(a, name), name) for name in ("sizes", "strides", "rates"))
    pads, indices = [[0, 0]], []
    for length, size, stride, rate in zip(lengths, *windows, strict=True):
        reach, before, after = (size - 1) * rate + 1, 0, 0
        if a.padding == "same":
            patches = (length + stride - 1) // stride
            missing = _at_least_zero((patches - 1) * stride + reach - length)
            before, after = missing // 2, missing - missing // 2
        else:
            require(length - reach + 2 * stride > 0, f"a patch spans {reach} pixels, too many")
            patches = _at_least_zero((length - reach + stride) // stride)
        pads.append([before, after])
        indices.append(expand(tf.range(patches), 1) * stride + tf.range(size) * rate)
    padded = tf.pad(images, [*pads, [0, 0]]) if a.padding == "same" else images
    _, height, width, _ = sizes(padded)
    (rows, tall), (columns, broad) = map(sizes, indices)
    at = tf.reshape(expand(indices[0], 1, 3) * width + expand(indices[1], 1), [-1])
    pixels = tf.reshape(padded, [count, height * width, channels])
    # Gradients are summed in the dtype that is gathered.
    taken = tf.gather(widen(pixels) if images.dtype.is_floating else pixels, at, axis=1)
    shape = [count, rows, columns, tall * broad * channels]
    return tf.reshape(tf.cast(taken, images.dtype), shape)


def _at_least_zero(size: Size) -> Size:
    return tf.maximum(size, 0) if tf.is_tensor(size) else max(size, 0)
