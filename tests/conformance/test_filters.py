"""The filters' corners and gradients, and where they depart from TensorFlow Addons on purpose."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwell
from opwell import image, steps
from tests.conformance.filter_cases import PADDINGS, SIGMA, gaussian_weights, windows_of
from tests.support.data import noise

LINEAR = {
    "mean": (steps.mean_filter2d, steps.mean_filter2d_gradient, {}),
    "gaussian": (steps.gaussian_filter2d, steps.gaussian_filter2d_gradient, {"sigma": SIGMA}),
}
every_padding = pytest.mark.parametrize("padding", PADDINGS)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int32", "int64"])
@pytest.mark.parametrize("window", [5, 11, (255, 254)])
def test_a_flat_integer_image_stays_flat(guarded, dtype, window):
    levels = np.arange(256).astype(dtype) if np.dtype(dtype).itemsize == 1 else noise(256, dtype)
    flat = np.tile(levels, (2, 2, 1)).reshape(2, 2, 64, 4).transpose(2, 0, 1, 3)
    for channels in (flat, flat.transpose(3, 1, 2, 0)):
        assert_array_equal(image.mean_filter2d(channels, window, client=guarded), channels)
        assert_array_equal(image.gaussian_filter2d(channels, window, 40, client=guarded), channels)


def test_a_float16_mean_does_not_overflow(guarded):
    flat = np.full((20, 20), 255, np.float16)
    assert_array_equal(image.mean_filter2d(flat, 17, client=guarded), flat)


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([200] * 4, "uint8", 200),
        ([40000] * 4, "float16", 40000),
        ([5, 6, 7, 8], "float32", 6.5),
        ([5, 6, 7, 8], "int32", 6),
        ([-5, -6, -7, -8], "int8", -6),
        ([0, 2**64 - 4, 2**64 - 1, 2**64 - 1], "uint64", 2**64 - 3),
        ([-(2**63), -(2**63), 2**63 - 1, 2**63 - 1], "int64", 0),
    ],
)
def test_the_median_of_an_even_area_is_halfway_and_cannot_overflow(
    guarded, values, dtype, expected
):
    square = np.array(values, dtype).reshape(2, 2)
    assert image.median_filter2d(square, 2, client=guarded)[0, 0].item() == expected


@pytest.mark.parametrize("side", [3, 5])
def test_the_median_networks_are_right_for_all_zeros_and_ones(guarded, side):
    # A network that is right for these is right for any values. Rows are sorted first, so it is
    # enough to try every count of ones in each row, and every order within one row.
    counts = np.array(list(itertools.product(range(side + 1), repeat=side)))
    squares = np.arange(side) < counts[..., None]
    orders = np.array(list(itertools.product([0, 1], repeat=side)))
    with_order = np.concatenate(
        [
            np.repeat(squares[::7], len(orders), 0)[:, 1:],
            np.tile(orders, (len(squares[::7]), 1))[:, None],
        ],
        axis=1,
    )
    squares = np.concatenate([squares, with_order]).astype(np.uint8)
    result = image.median_filter2d(np.concatenate(squares), side, client=guarded)
    assert_array_equal(result[side // 2 :: side, side // 2], np.median(squares, axis=(1, 2)))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "float16", "float32", "int64"])
@pytest.mark.parametrize("window", [(11, 11), (10, 13), (1, 90), (85, 1), (33, 4)], ids=str)
@pytest.mark.parametrize("kind", ["noise", "few levels", "ramp"])
def test_a_large_median_over_several_tiles(cpu_client, dtype, window, kind):
    shape = (175, 9, 2) if window[0] > 11 else (67, 365, 1)
    pixels = {
        "noise": noise(shape, dtype),
        "few levels": noise(shape) // 100 * 60,
        "ramp": np.indices(shape).sum(0) * 3 % 128,
    }[kind].astype(dtype)
    expected = np.median(windows_of(np.float64(pixels), window, "SYMMETRIC"), axis=(3, 4))
    result = image.median_filter2d(pixels, window, "SYMMETRIC", client=cpu_client)
    assert_array_equal(result, expected.astype(dtype), strict=True)


@pytest.mark.parametrize("level", [0, 255])
def test_the_largest_median_counts_every_pixel(cpu_client, level):
    flat = np.full((3, 300), level, np.uint8)
    assert_array_equal(image.median_filter2d(flat, 255, client=cpu_client), flat)


def test_sigma_may_be_zero_and_may_differ_by_image_and_axis(guarded):
    dot = np.zeros((3, 5, 5, 1), np.float32)
    dot[:, 2, 2] = 1
    dot[0, 0, 0] = np.inf
    result = image.gaussian_filter2d(dot, 3, np.float32([[0, 0], [1, 0], [0, 2]]), client=guarded)
    assert_array_equal(result[0], dot[0])
    assert_allclose(result[1, 1:4, 2, 0], [0.274069, 0.451863, 0.274069], atol=1e-6)
    assert_allclose(result[2, 2, 1:4, 0], gaussian_weights(3, 2), atol=1e-6)


def test_an_even_gaussian_is_lopsided(guarded):
    result = image.gaussian_filter2d([[0.0, 1.0, 0.0]], (1, 2), client=guarded)
    assert_allclose(result[0, :2], [0.378, 0.622], atol=1e-3)


@pytest.mark.parametrize("shape", [(0, 4, 5, 3), (2, 0, 5, 3), (2, 4, 0, 3), (2, 4, 5, 0)])
def test_nothing_to_filter(guarded, shape):
    empty = np.zeros(shape, np.float32)
    for step in (
        steps.mean_filter2d(),
        steps.gaussian_filter2d_gradient(),
        steps.median_filter2d(),
        steps.median_filter2d_gradient(empty),
    ):
        assert guarded.apply(empty, step).shape == shape


@every_padding
@pytest.mark.parametrize("op", LINEAR)
@pytest.mark.parametrize("window", [(3, 3), (2, 5), (17, 12)])
def test_a_linear_gradient_is_the_adjoint(guarded, op, window, padding):
    forward, backward, options = LINEAR[op]
    options = {"filter_shape": window, "padding": padding, **options}
    for shape in [(1, 1, 1, 1), (2, 1, 4, 3), (1, 5, 3, 2), (2, 45, 70, 3)]:
        x, y = noise(shape, "float64"), noise(shape, "float64", seed=1)
        pulled_back = guarded.apply(y, backward(**options))
        assert_allclose(
            np.vdot(x, pulled_back), np.vdot(guarded.apply(x, forward(**options)), y), 1e-11
        )
    for dtype, tolerance in {"float32": 1e-4, "float16": 0.2, "bfloat16": 1.5}.items():
        narrow = guarded.apply(y.astype(dtype), backward(**options))
        assert_allclose(narrow.astype(np.float64), pulled_back, 0, tolerance)


@every_padding
@pytest.mark.parametrize("op", [*LINEAR, "median"])
@pytest.mark.parametrize("window", [(3, 3), (2, 3), (9, 4)])
def test_a_gradient_agrees_with_finite_differences(guarded, op, window, padding):
    x, y = noise((1, 4, 5, 2), "float64"), noise((1, 4, 5, 2), "float64", seed=1)
    options = {"filter_shape": window, "padding": padding}
    if op == "median":
        forward = steps.median_filter2d(**options)
        gradient = guarded.apply(x, steps.median_filter2d_gradient(y, **options))
    else:
        make_forward, make_backward, more = LINEAR[op]
        forward = make_forward(**options, **more)
        gradient = guarded.apply(y, make_backward(**options, **more))
    nudges = 1e-5 * np.eye(x.size).reshape(-1, *x.shape[1:])
    change = guarded.apply(x + nudges, forward) - guarded.apply(x - nudges, forward)
    assert_allclose(gradient.ravel(), (change * y).sum(axis=(1, 2, 3)) / 2e-5, atol=1e-5)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_a_flat_windows_median_gradient_goes_to_its_centre(guarded, dtype):
    y = noise((2, 20, 70, 3), dtype)
    assert_array_equal(guarded.apply(np.ones_like(y), steps.median_filter2d_gradient(y)), y)


def test_a_median_gradient_must_match_the_image(guarded):
    x = noise((1, 4, 4, 1), "float32")
    with pytest.raises(opwell.InvalidArgumentError, match=r"gradient is float32\[3, 4, 1\]"):
        guarded.apply(x, steps.median_filter2d_gradient(x[:, :3]))
