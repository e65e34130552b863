"""A projective warp from SciPy: TensorFlow's float32 coordinates, sampled in float64."""

import numpy as np
from scipy import ndimage


def _remap(c, size, mode):
    length, last = np.float32(size), np.float32(size - 1)
    if mode in ("constant", "periodic"):
        return c
    if size == 1:
        return np.zeros_like(c)
    below = above = c
    if mode == "reflect":
        period = 2 * length
        a = c + period * np.trunc(-c / period)
        below = np.where(a < -length, a + period, -a - 1)
        a = c - period * np.trunc(c / period)
        above = np.where(a >= length, period - a - 1, a)
    if mode == "wrap":
        below = c + length * (np.trunc(-c / last) + 1)
        above = c - length * np.trunc(c / last)
    return np.clip(np.select([c < 0, c > last], [below, above], c), 0, last)


def transform(image, matrix, interpolation, mode, fill, output_shape=None):
    height, width, channels = image.shape
    a0, a1, a2, b0, b1, b2, c0, c1 = np.asarray(matrix, np.float32)
    y, x = np.indices(output_shape or (height, width), np.float32)
    k = c0 * x + c1 * y + 1
    divisor = np.where(k == 0, 1, k)
    u = _remap((a0 * x + a1 * y + a2) / divisor, width, mode)
    v = _remap((b0 * x + b1 * y + b2) / divisor, height, mode)
    points = np.stack([v, u]).astype(np.float64)
    if interpolation == "nearest" and mode == "periodic":
        points = np.floor(points + 0.5)
    elif interpolation == "nearest":
        points = np.copysign(np.floor(np.abs(points) + 0.5), points)
    beyond = "grid-wrap" if mode == "periodic" else "grid-constant"
    planes = [
        ndimage.map_coordinates(
            image[..., c].astype(np.float64), points, order=1, mode=beyond, cval=fill
        )
        for c in range(channels)
    ]
    return np.where((k == 0)[..., None], fill, np.stack(planes, axis=-1))
