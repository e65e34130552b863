"""Gradients against finite differences in float64, and linear ones against the dot-product test."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwell
from opwell import steps
from tests.conformance.sample_cases import PATCH_LAYOUTS, points_about
from tests.support.data import noise, rng

FILL_MODES = ("constant", "nearest", "reflect", "wrap", "periodic")
MATRIX = np.float32([1.31, -0.62, -2.13, 0.47, 1.22, -3.41, 0.011, -0.023])
SHAPES = [(1, 3, 3, 1), (2, 3, 70, 3), (1, 37, 5, 4), (2, 6, 5, 9)]


def _linear_ops(shape):
    """For images of a shape: each linear op, and its gradient."""
    size = shape[1:3]
    for how in ("nearest", "bilinear"):
        for mode in FILL_MODES:
            yield (
                f"transform-{how}-{mode}",
                steps.transform(MATRIX, how, mode, (7, 11)),
                steps.transform_gradient(MATRIX, how, mode, size),
            )
    flow = noise((*shape[:3], 2), "float32") / 40
    points, warp = points_about(shape, (50,)), points_about(shape, (4, 9))[..., ::-1]
    for op, arguments, for_forward, for_backward in [
        ("rotate", (0.4, "bilinear", "reflect"), {}, {}),
        ("translate", ([1.25, -0.5], "bilinear", "nearest"), {}, {}),
        ("translate_xy", ([1, -2],), {"replace": 0}, {}),
        ("shear_x", (0.4,), {"replace": 0}, {}),
        ("shear_y", (-0.3,), {"replace": 0}, {}),
        ("dense_image_warp", (flow,), {}, {}),
        ("interpolate_bilinear", (points,), {}, {"input_shape": size}),
        ("resampler", (warp,), {}, {"input_shape": size}),
        ("sharpness", (1.7,), {"quantize": False}, {}),
        ("cutout", ((2, 4), (1, 2)), {}, {}),
    ]:
        backward = getattr(steps, f"{op}_gradient")(*arguments, **for_backward)
        yield op, getattr(steps, op)(*arguments, **for_forward), backward
    for i, layout in enumerate(PATCH_LAYOUTS):
        layout = (*layout[:3], "SAME" if i == 3 else layout[3])  # noqa: PLW2901
        yield (
            f"patches-{i}",
            steps.extract_patches(*layout),
            steps.extract_patches_gradient(size, *layout),
        )


LINEAR = {shape: {name: pair for name, *pair in _linear_ops(shape)} for shape in SHAPES}


def differences(function, at, nudge=1e-6):
    """The central differences of a function that gives a number."""
    nudges = nudge * np.eye(at.size).reshape(-1, *at.shape)
    return np.reshape([function(at + d) - function(at - d) for d in nudges], at.shape) / (2 * nudge)


@pytest.mark.parametrize("op", LINEAR[SHAPES[0]])
def test_a_linear_gradient_is_the_adjoint(guarded, op):
    for shape in SHAPES:
        forward, backward = LINEAR[shape][op]
        x = noise(shape, "float64")
        result = guarded.apply(x, forward)
        # Eighths, which every float dtype holds.
        y = np.round(noise(result.shape, "float64", seed=1) / 8) / 8
        pulled_back = guarded.apply(y, backward)
        assert pulled_back.shape == shape
        assert_allclose(np.vdot(x, pulled_back), np.vdot(result, y), 1e-11, 1e-9)
        for dtype, tolerance in {"float32": 1e-6, "float16": 2**-11, "bfloat16": 2**-8}.items():
            narrow = guarded.apply(y.astype(dtype), backward)
            assert narrow.dtype == dtype
            assert_allclose(narrow.astype(np.float64), pulled_back, tolerance, 1e-4)


@pytest.mark.parametrize("op", LINEAR[SHAPES[0]])
def test_an_image_gradient_agrees_with_finite_differences(guarded, op):
    forward, backward = LINEAR[SHAPES[0]][op]
    x = noise(SHAPES[0], "float64")
    y = noise(guarded.apply(x, forward).shape, "float64", seed=1)
    expected = differences(lambda x: np.vdot(guarded.apply(x, forward), y), x, 1e-3)
    assert_allclose(guarded.apply(y, backward), expected, 0, 1e-6)


@pytest.mark.parametrize(
    ("matrix", "sampling", "expected"),
    [
        ([0.5, 0, 0], ("bilinear", "constant"), [1.5, 2, 0.5, 0]),
        ([2, 0, 0], ("nearest", "constant"), [1, 0, 1, 0]),
        ([1, 0, -1], ("nearest", "nearest"), [2, 1, 1, 0]),
        ([0, 0, 2], ("bilinear", "constant"), [0, 0, 4, 0]),
        ([np.nan, 0, 2], ("bilinear", "reflect"), [0, 0, 0, 0]),
    ],
)
def test_the_gradient_of_a_transform_is_no_inverse_warp(guarded, matrix, sampling, expected):
    step = steps.transform_gradient([*matrix, 0, 1, 0, 0, 0], *sampling)
    assert guarded.apply(np.ones((1, 1, 4, 1)), step).ravel().tolist() == expected


def test_narrow_floats_are_summed_in_float32(guarded):
    ones = np.ones((1, 100, 100, 1), np.float16)
    assert guarded.apply(ones, steps.transform_gradient([0] * 8, input_shape=1)) == 10000


def test_the_blend_gradient_goes_to_both_images(guarded):
    a, b, y = (noise((1, 2, 2, 1), "float64", seed) for seed in range(3))
    gradients = guarded.run(y, [steps.blend_gradient(1.25)], outputs=["image1", "image2"]).outputs

    def loss(a, b):
        return np.vdot(guarded.apply(a, steps.blend(b, 1.25, quantize=False)), y)

    assert_allclose(gradients[0].dense(), differences(lambda a: loss(a, b), a, 1e-3), 1e-7)
    assert_allclose(gradients[1].dense(), differences(lambda b: loss(a, b), b, 1e-3), 1e-7)


def _projected(image, matrix, mode, fill, size):
    """A bilinear warp whose coordinates are float64, so that it can be differenced."""

    def taps(c, length):
        if mode == "reflect":
            c = np.abs((c + 0.5 + length) % (2 * length) - length) - 0.5
        if mode == "wrap":
            turns = np.trunc(np.abs(c) / (length - 1))
            c = np.select(
                [c < 0, c > length - 1], [c + length * (turns + 1), c - length * turns], c
            )
        if mode not in ("constant", "periodic"):
            c = np.clip(c, 0, length - 1)
        low = np.floor(c).astype(int)
        for index, weight in ((low, 1 - (c - low)), (low + 1, c - low)):
            yield index % length if mode == "periodic" else np.clip(index, -1, length), weight

    y, x = np.indices(size)
    k = matrix[6] * x + matrix[7] * y + 1
    u, v = ((a * x + b * y + c) / k for a, b, c in matrix[:6].reshape(2, 3))
    padded = np.pad(image, ((0, 1), (0, 1), (0, 0)), constant_values=fill)
    return sum(
        (down * across)[..., None] * padded[row, column]
        for row, down in taps(v, image.shape[0])
        for column, across in taps(u, image.shape[1])
    )


def _rotation(angle, height, width):
    c, s, h, w = np.cos(angle), np.sin(angle), height - 1, width - 1
    return np.array([c, -s, (w - c * w + s * h) / 2, s, c, (h - s * w - c * h) / 2, 0, 0])


GEOMETRIES = {
    "matrix": (steps.transform_matrix_gradient, MATRIX * np.float32(1.00713), lambda m, *size: m),
    "angle": (steps.rotate_angle_gradient, np.float32(0.7137), _rotation),
    "shift": (
        steps.translate_shift_gradient,
        np.float32([13.3, -1.6]),
        lambda d, *size: np.array([1, 0, -d[0], 0, 1, -d[1], 0, 0]),
    ),
}


@pytest.mark.parametrize("mode", FILL_MODES)
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_a_warps_parameter_gradient_agrees_with_finite_differences(guarded, geometry, mode):
    make_step, value, matrix_of = GEOMETRIES[geometry]
    x = noise((2, 36, 7, 3), "float64")
    size = (35, 4) if geometry == "matrix" else x.shape[1:3]
    y = noise((2, *size, 3), "float64", seed=1)

    def loss(item, parameter):
        matrix = matrix_of(parameter, *x.shape[1:3])
        return np.vdot(_projected(x[item], matrix, mode, 9, size), y[item])

    at = np.asarray(value, np.float64)
    expected = np.array([differences(functools.partial(loss, item), at, 1e-9) for item in (0, 1)])
    for dtype, tolerance in {"float64": 1e-4, "float32": 1e-4, "float16": 5e-3}.items():
        result = guarded.apply(
            x.astype(dtype), make_step(y.astype(dtype), value, "bilinear", mode, 9)
        )
        assert (result.shape, result.dtype) == (expected.shape, np.promote_types(dtype, "float32"))
        assert_allclose(result, expected, tolerance, tolerance * np.abs(expected).max())
    assert not guarded.apply(x, make_step(y, value, "nearest", mode)).any()


@pytest.mark.parametrize(("mode", "expected"), [("constant", 1), ("nearest", -30), ("periodic", 0)])
def test_no_shift_at_all_has_the_slope_towards_the_next_pixel(guarded, mode, expected):
    row = np.float64([10, 20, 40]).reshape(1, 1, 3, 1)
    step = steps.translate_shift_gradient(np.ones_like(row), [0, 0], "bilinear", mode, 9)
    assert guarded.apply(row, step)[0, 0] == expected


@pytest.mark.parametrize(
    ("forward", "backward", "count", "options"),
    [
        (steps.dense_image_warp, steps.dense_image_warp_flow_gradient, (3, 4), {}),
        (steps.interpolate_bilinear, steps.interpolate_bilinear_points_gradient, (14,), {}),
        (
            steps.interpolate_bilinear,
            steps.interpolate_bilinear_points_gradient,
            (14,),
            {"indexing": "xy"},
        ),
        (steps.resampler, steps.resampler_warp_gradient, (2, 1, 7), {}),
    ],
)
def test_a_point_gradient_agrees_with_finite_differences(
    guarded, forward, backward, count, options
):
    x = noise((1, 3, 4, 6), "float64")
    points = points_about(x.shape, count) - (1.5 if forward is steps.dense_image_warp else 0)
    y = noise((1, *count, 6), "float64", seed=1)
    expected = differences(lambda at: np.vdot(guarded.apply(x, forward(at, **options)), y), points)
    assert expected.any()
    assert_allclose(guarded.apply(x, backward(y, points, **options)), expected, 0, 1e-4)
    for dtype in ("float32", "float16", "bfloat16"):
        result = guarded.apply(
            np.float32(x), backward(np.float32(y), points.astype(dtype), **options)
        )
        wide = guarded.apply(x, backward(y, points.astype(dtype).astype(np.float64), **options))
        assert result.dtype == dtype
        assert_allclose(result.astype(np.float64), wide, 2**-8, 0.1)


@pytest.mark.parametrize(
    ("order", "weight"), [(1, 0), (2, 0), (2, 0.5), (3, 0), (4, 0.1), (5, 0.1)]
)
def test_the_spline_gradients_agree_with_finite_differences(guarded, order, weight):
    shapes = {"query_points": (1, 5, 3), "train_points": (1, 6, 3), "train_values": (1, 6, 2)}
    given = {name: rng(name).uniform(1, 5, shape) for name, shape in shapes.items()}
    y = noise((1, 5, 2), "float64") / 100

    def loss(name, value):
        queries, *train = {**given, name: value}.values()
        return np.vdot(guarded.apply(queries, steps.interpolate_spline(*train, order, weight)), y)

    queries, *train = given.values()
    step = steps.interpolate_spline_gradient(y, *train, order, weight)
    results = guarded.run(queries, [step], outputs=list(given)).outputs
    for name, result in zip(given, results, strict=True):
        expected = differences(functools.partial(loss, name), given[name], 1e-5)
        assert_allclose(result.dense(), expected, 1e-5, 1e-6)


@pytest.mark.parametrize("options", [(2, 0.0, 0), (2, 0.0, 2), (3, 0.5, 1)])
def test_the_control_point_gradients_agree_with_finite_differences(guarded, options):
    x, y = noise((1, 19, 23, 2), "float64"), noise((1, 19, 23, 2), "float64", seed=1) / 100
    dest = rng(0).uniform(2, 16, (1, 4, 2))
    source = dest + noise(dest.shape, "float64") / 70

    def loss(source, dest):
        return np.vdot(guarded.apply(x, steps.sparse_image_warp(source, dest, *options)), y)

    forward = steps.sparse_image_warp(source, dest, *options)
    flow = guarded.run(x, [forward], outputs=["flow"]).outputs[0].dense()
    expected = (
        differences(lambda at: loss(at, dest), source, 1e-7),
        differences(lambda at: loss(source, at), dest, 1e-7),
    )
    for dtype in ("float64", "float32"):
        chain = [
            steps.dense_image_warp_flow_gradient(y.astype(dtype), flow.astype(dtype)),
            steps.sparse_image_warp_points_gradient(source, dest, *options),
        ]
        results = guarded.run(x.astype(dtype), chain, outputs=["source", "dest"]).outputs
        assert_allclose([result.dense() for result in results], expected, 1e-4, 1e-2)


def test_a_complex_patch_gradient_is_that_of_its_parts(guarded):
    y = noise((1, 3, 3, 8), "float32") + 1j * noise((1, 3, 3, 8), "float32", seed=1)
    step = steps.extract_patches_gradient(4, 2)
    parts = guarded.apply(y.real, step) + 1j * guarded.apply(y.imag, step)
    assert_array_equal(guarded.apply(y, step), parts, strict=True)


def test_a_gradient_of_the_wrong_shape_is_refused(guarded):
    x, points = np.zeros((1, 4, 4, 2)), np.zeros((1, 3, 2))
    for inputs, step in [
        (x, steps.rotate_angle_gradient(x[:, :3], 0)),
        (x, steps.transform_matrix_gradient(x[..., 0], MATRIX)),
        (x, steps.transform_matrix_gradient(np.float32(x), MATRIX)),
        (x, steps.dense_image_warp_flow_gradient(x[..., :1], x)),
        (x, steps.resampler_warp_gradient(x, points)),
        (x, steps.interpolate_bilinear_gradient(points, 4)),
        (x, steps.extract_patches_gradient(4, 2)),
        (x[..., :1], steps.sparse_image_warp_points_gradient(points, points)),
        (points, steps.interpolate_spline_gradient(x[:, 0], points, points, 2)),
    ]:
        with pytest.raises(
            opwell.InvalidArgumentError, match=r"(input|gradient) is float\d+\[.*must be"
        ):
            guarded.apply(inputs, step)
