"""Sampling at points, the splines and patches, against TensorFlow Addons and SciPy."""

import numpy as np
from scipy import ndimage
from scipy.interpolate import RBFInterpolator

from opwell import steps
from tests.conformance.case import Case
from tests.support.data import noise, rng

# Pixels reach 100, and float32 coordinates are rounded by up to 4e-6.
TOLERANCES = {"float16": 0.04, "bfloat16": 0.26, "float32": 2e-3, "float64": 1e-11}
SHAPES = [(2, 2, 2, 1), (1, 2, 67, 3), (2, 35, 41, 4), (1, 9, 7, 5), (2, 5, 6, 19)]
RECORDED_SHAPE = (2, 5, 6, 3)


def sampled(image, rows, columns, mode):
    planes = [
        ndimage.map_coordinates(np.float64(plane), np.float64([rows, columns]), order=1, mode=mode)
        for plane in np.moveaxis(image.astype(np.float64), -1, 0)
    ]
    return np.stack(planes, axis=-1)


def warped(image, flow):
    rows, columns = np.indices(image.shape[:2])
    flow = flow.astype(np.float64)
    return sampled(image, rows - flow[..., 0], columns - flow[..., 1], "nearest")


def points_about(shape, count, seed=0):
    """(y, x) for each image of a batch, some of them outside it."""
    size = np.array(shape[1:3])
    return rng((shape, count, seed)).uniform(-1.5, size + 0.5, (shape[0], *count, 2))


def _sampling_cases(shape, dtype, point_dtype):
    name = f"{'x'.join(map(str, shape))}-{dtype}-at-{point_dtype}"
    recorded = shape == RECORDED_SHAPE
    tolerance = max(
        TOLERANCES[dtype], TOLERANCES["float64" if point_dtype == "float64" else "float32"]
    )

    def case(step, label, peer, reference, points):
        return Case(
            f"{step.op}{label}-{name}",
            step,
            lambda: noise(shape, dtype),
            (lambda tf, tfa, images: list(peer(tfa.image, images).numpy())) if recorded else None,
            lambda images: [reference(*pair) for pair in zip(images, points, strict=True)],
            tolerance,
            tolerance / 10 if recorded else None,
        )

    def narrow(points):
        return points.astype(np.float32).astype(point_dtype)

    for label, size in {"": shape[1:3], "-by-row": (shape[1], 1), "-uniform": (1, 1)}.items():
        flow = narrow(noise((shape[0], *size, 2), "float64") / 40)
        peer = lambda image, x, flow=flow: image.dense_image_warp(x, flow)  # noqa: E731
        yield case(steps.dense_image_warp(flow), label, peer, warped, flow)
    points = narrow(points_about(shape, (23,)))
    for indexing, given in {"ij": points, "xy": points[..., ::-1]}.items():
        yield case(
            steps.interpolate_bilinear(given, indexing),
            f"-{indexing}",
            lambda image, x, given=given, how=indexing: image.interpolate_bilinear(x, given, how),
            lambda image, at: sampled(image, *at.T.astype(np.float64), "nearest"),
            points,
        )
    warp = narrow(points_about(shape, (3, 2, 5))[..., ::-1])
    yield case(
        steps.resampler(warp),
        "",
        lambda image, x: image.resampler(x, warp),
        lambda image, at: sampled(
            image, *np.moveaxis(at.astype(np.float64), -1, 0)[::-1], "grid-constant"
        ),
        warp,
    )


# SciPy's kernels, and the sign that they have against ours.
RBF_KERNELS = {1: ("linear", -1), 2: ("thin_plate_spline", 1), 3: ("cubic", 1)}


def spline(points, values, queries, order, weight=0.0):
    kernel, sign = RBF_KERNELS[order]
    return RBFInterpolator(points, values, kernel=kernel, degree=1, smoothing=sign * weight)(
        queries
    )


def _spline_case(order, weight, axes, channels, dtype):
    random = rng((order, axes, channels))
    points = random.uniform(0, 8, (2, 12, axes)).astype(dtype)
    values = random.uniform(-5, 5, (2, 12, channels)).astype(dtype)
    queries = random.uniform(0, 8, (2, 37, axes)).astype(dtype)
    wide = dtype == "float64"

    def reference(queries):
        items = zip(*map(np.float64, (points, values, queries)), strict=True)
        return [spline(*item, order, weight) for item in items]

    def peer(tf, tfa, queries):
        return list(tfa.image.interpolate_spline(points, values, queries, order, weight).numpy())

    return Case(
        f"interpolate_spline-order-{order}-{weight}-{axes}to{channels}-{dtype}",
        steps.interpolate_spline(points, values, order, weight),
        lambda: queries,
        peer if wide else None,
        reference if order in RBF_KERNELS else None,
        # Order 1 has a floor of 1e-5 under its distances, as in TensorFlow Addons.
        1e-2 if order == 1 else (1e-7 if wide else 1e-4),
        1e-6 if wide else None,
    )


def boundary(height, width, count):
    lattice = np.stack(
        np.meshgrid(*(np.linspace(0, size - 1, count + 1) for size in (height, width))), -1
    )
    on_edge = np.ones(lattice.shape[:2], bool)
    on_edge[1:-1, 1:-1] = False
    return lattice[on_edge] if count else np.zeros((0, 2))


def _sparse_case(shape, dtype, order, weight, pins):
    dest = rng((shape, order)).uniform(0.2, np.array(shape[1:3]) - 1.2, (shape[0], 6, 2))
    source = dest + noise(dest.shape, "float64") / 100
    recorded = shape == RECORDED_SHAPE and dtype == "float64"

    def reference(image, source, dest):
        fixed = boundary(*shape[1:3], pins)
        pixels = np.indices(shape[1:3]).reshape(2, -1).T
        flow = spline(np.r_[dest, fixed], np.r_[dest - source, 0 * fixed], pixels, order, weight)
        return warped(image, flow.reshape(*shape[1:3], 2))

    def peer(tf, tfa, images):
        return list(
            tfa.image.sparse_image_warp(images, source, dest, order, weight, pins)[0].numpy()
        )

    return Case(
        f"sparse_image_warp-{'x'.join(map(str, shape))}-{dtype}-{order}-{weight}-{pins}",
        steps.sparse_image_warp(source, dest, order, weight, pins),
        lambda: noise(shape, dtype),
        peer if recorded else None,
        lambda images: [reference(*item) for item in zip(images, source, dest, strict=True)],
        max(TOLERANCES[dtype], 1e-6),
        # TensorFlow Addons places the boundary points in float32.
        1e-5 if recorded else None,
    )


PATCH_LAYOUTS = [
    ((3, 3), (1, 1), (1, 1), "VALID"),
    ((2, 5), (3, 2), (1, 1), "SAME"),
    ((3, 2), (2, 1), (2, 3), "SAME"),
    ((2, 3), (4, 5), (3, 2), "VALID"),
    ((1, 1), (1, 1), (1, 1), "SAME"),
    ((9, 40), (2, 7), (1, 1), "SAME"),
]


def _patch_case(layout, channels, dtype):
    def images():
        real = noise((2, 7, 33, channels), "float32" if "complex" in dtype else dtype)
        return (real + 1j * real[::-1]).astype(dtype) if "complex" in dtype else real

    lists = [[1, *pair, 1] for pair in layout[:3]]
    return Case(
        f"extract_patches-{'-'.join(map(str, np.ravel(layout[:3])))}-{channels}-{dtype}",
        steps.extract_patches(*layout),
        images,
        lambda tf, tfa, x: list(tf.image.extract_patches(x, *lists, layout[3]).numpy()),
    )


def _cases():
    for dtype in TOLERANCES:
        for shape in SHAPES:
            yield from _sampling_cases(shape, dtype, dtype)
        for shape in SHAPES[1:]:
            yield _sparse_case(shape, dtype, 2, 0.0, 2)
    for dtype in ("float32", "float64"):
        yield from _sampling_cases(RECORDED_SHAPE, dtype, dtype)
        for order in (1, 2, 3):
            for weight, axes, channels in [(0.0, 2, 2), (0.5, 1, 1), (0.0, 3, 7)]:
                yield _spline_case(order, weight, axes, channels, dtype)
    for dtype, point_dtype in [
        ("float32", "float64"),
        ("float16", "float32"),
        ("float64", "float16"),
    ]:
        yield from _sampling_cases(SHAPES[2], dtype, point_dtype)
    for order in (4, 5, 6):
        yield _spline_case(order, 0.1, 2, 3, "float64")
    for order, weight, pins in [(2, 0.0, 0), (3, 0.3, 1), (2, 1.0, 3)]:
        yield _sparse_case(RECORDED_SHAPE, "float64", order, weight, pins)
    for layout, channels in zip(PATCH_LAYOUTS, (3, 1, 4, 5, 2, 3), strict=True):
        for dtype in ("uint8", "int16", "int64", "bfloat16", "float32", "complex64", "complex128"):
            yield _patch_case(layout, channels, dtype)


CASES = list(_cases())
