"""affine, perspective and elastic from SciPy, in float64."""

import numpy as np
from scipy import ndimage


def _shift(x, y):
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1.0]])


def affine_motion(angle, translate, scale, shear, center):
    """From input to output. The centre is in pixels."""
    turn, (along_x, along_y) = np.radians(angle), np.tan(np.radians(shear))
    linear = np.eye(3)
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    linear[:2, :2] = scale * rotation @ [[1, 0], [-along_y, 1]] @ [[1, -along_x], [0, 1]]
    return _shift(*translate) @ _shift(*center) @ linear @ _shift(*np.negative(center))


def corners(shape):
    bottom, right = shape[0] - 1, shape[1] - 1
    return np.array([[0, 0], [right, 0], [right, bottom], [0, bottom]])


def inset_corners(shape, insets):
    return corners(shape) + np.reshape(insets, (4, 2)) * [[1, 1], [-1, 1], [-1, -1], [1, -1]]


def perspective_motion(shape, insets):
    rows, ends = [], inset_corners(shape, insets)
    for (x, y), (u, v) in zip(corners(shape), ends, strict=True):
        rows += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    return np.append(np.linalg.solve(rows, ends.ravel()), 1).reshape(3, 3)


def sources(motion, shape):
    """The row and the column at which each output pixel is sampled."""
    y, x = np.indices(shape[:2]) + 0.5
    u, v, k = np.tensordot(np.linalg.inv(motion), [x, y, np.ones_like(x)], 1)
    return np.stack([v / k, u / k]) - 0.5


def _splitmix(state):
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    return state ^ state >> np.uint64(31)


def elastic_noise(seed, shape):
    """The horizontal and the vertical noise: a SplitMix64 stream, in column-major order."""
    counts = np.arange(1, shape[0] * shape[1] + 1, dtype=np.uint64)
    bits = _splitmix(_splitmix(np.uint64([seed])) + counts * np.uint64(0x9E3779B97F4A7C15))
    planes = [bits >> np.uint64(shift) & np.uint64(0xFFFFFF) for shift in (40, 16)]
    return [plane.reshape(shape[:2], order="F") / 2**23 - 1 for plane in planes]


def elastic_sources(seed, alpha, sigma, shape):
    across, down = (
        strength / 2 * ndimage.gaussian_filter(plane, sigma[::-1], mode="mirror", radius=radius)
        for plane, strength, radius in zip(
            elastic_noise(seed, shape), alpha, [int(4 * x + 0.5) for x in sigma], strict=True
        )
    )
    return np.indices(shape[:2]) + np.stack([down, across])


def bilinear(image, points, fill):
    def sample(plane):
        return ndimage.map_coordinates(plane, points, order=1, mode="grid-constant")

    values = np.stack([sample(plane) for plane in np.moveaxis(np.float64(image), 2, 0)], -1)
    if fill is None:
        return values
    coverage = sample(np.ones(image.shape[:2]))[..., None]
    return coverage * values + (1 - coverage) * fill


def nearest(image, points, fill):
    """Also returns which pixels are too near a tie for float32 to decide."""
    rows, columns = np.rint(points).astype(int)
    inside = (rows >= 0) & (rows < image.shape[0]) & (columns >= 0) & (columns < image.shape[1])
    result = np.full((*inside.shape, image.shape[2]), 0 if fill is None else fill, image.dtype)
    result[inside] = image[rows[inside], columns[inside]]
    return result, (np.abs(points % 1 - 0.5) < 2e-4).any(0)
