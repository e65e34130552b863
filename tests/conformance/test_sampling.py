"""The corners of sampling at points, of the splines and of patches."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwell
from opwell import image, steps
from tests.conformance.sample_cases import spline
from tests.support.data import noise, rng

SQUARE = np.float64([[[0, 0], [0, 4], [4, 0], [4, 4]]])


@pytest.mark.parametrize(("dtype", "width"), [("float16", 2100), ("bfloat16", 513), ("float32", 9)])
def test_a_zero_flow_changes_nothing(guarded, dtype, width):
    images = noise((1, 2, width, 1), dtype)
    images[0, 0, 3] = np.inf
    result = image.dense_image_warp(images, np.zeros((1, 2, width, 2), dtype), client=guarded)
    assert_array_equal(result, images, strict=True)


def test_wild_points_stay_in_bounds(guarded):
    grid = np.float32([[1, 2], [3, 4]]).reshape(1, 2, 2, 1)
    points = np.float32([[[np.nan, 0], [np.inf, -np.inf], [-3e38, 3e38], [0, -1], [2, 0]]])
    edges = image.interpolate_bilinear(grid, points, client=guarded)
    assert_array_equal(edges.ravel(), [np.nan, 3, 2, 1, 3])
    assert not image.resampler(grid, points, client=guarded).any()
    ones = np.ones_like(edges)
    assert not guarded.apply(ones, steps.resampler_gradient(points, 2)).any()
    assert not guarded.apply(grid, steps.resampler_warp_gradient(ones, points)).any()


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_a_channel_is_sampled_alike_whatever_is_beside_it(guarded, channels):
    # Up to four channels have code of their own.
    images = noise((2, 9, 300, 5), "float32")
    images[:, ::4, ::7] = np.inf
    flow = np.round(noise((2, 9, 300, 2), "float32") / 10) / 4
    points = np.indices((9, 300), np.float32).transpose(1, 2, 0) - flow
    for step in (
        steps.dense_image_warp(flow),
        steps.dense_image_warp(flow[:, :1]),
        steps.interpolate_bilinear(points.reshape(2, -1, 2)),
        steps.resampler(points[..., ::-1]),
    ):
        expected = guarded.apply(images, step)[..., :channels]
        assert_array_equal(guarded.apply(images[..., :channels], step), expected)


def test_an_empty_image_resamples_to_zeros(guarded):
    result = image.resampler(np.ones((1, 0, 4, 2)), np.full((1, 3, 2), -0.5), client=guarded)
    assert_array_equal(result, np.zeros((1, 3, 2)), strict=True)


def test_a_warp_may_be_one_point_or_none(guarded):
    data = np.arange(8.0).reshape(2, 2, 2, 1)
    assert image.resampler(data, [[0.5, 0], [0, 1]], client=guarded).tolist() == [[0.5], [6]]
    assert image.resampler(data, np.zeros((2, 0, 2)), client=guarded).shape == (2, 0, 1)


def test_the_slope_at_a_whole_coordinate_is_that_of_the_cell_in_use(guarded):
    rows = np.float32([[0, 10, 40]] * 2).reshape(1, 2, 3, 1)
    points = np.float32([[[x, 0] for x in (-0.5, 0, 1, 2, 2.5)]])
    ones = np.ones((1, 5, 1), np.float32)
    extended = guarded.apply(rows, steps.interpolate_bilinear_points_gradient(ones, points, "xy"))
    assert extended[0, :, 0].tolist() == [0, 10, 30, 30, 0]
    over_zeros = guarded.apply(rows, steps.resampler_warp_gradient(ones, points))
    assert over_zeros[0, :, 0].tolist() == [0, 10, 30, -40, -40]
    still = steps.dense_image_warp_flow_gradient(np.ones_like(rows), np.zeros((1, 1, 1, 2)))
    assert guarded.apply(rows, still)[0, 0].tolist() == [[0, -10], [0, -30], [0, -30]]


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_a_float32_spline_over_many_pixels_is_as_good_as_float64(guarded, order):
    points, queries = np.float32(rng(order).uniform(0, 512, (2, 1, 30, 2)))
    values = noise((1, 30, 2), "float32") / 20
    queries = np.concatenate([points, queries], axis=1)
    narrow = image.interpolate_spline(points, values, queries, order, client=guarded)
    wide = image.interpolate_spline(
        *map(np.float64, (points, values, queries)), order, client=guarded
    )
    assert_array_equal(narrow, np.float32(wide), strict=True)
    assert_allclose(wide[:, :30], values, 0, 1e-7)


def test_order_1_takes_its_regularization_with_the_opposite_sign_to_scipy(guarded):
    points, values = rng(0).uniform(0, 50, (2, 9, 2))
    result = image.interpolate_spline(
        points[None], values[None], points[None] + 1, 1, 5, client=guarded
    )
    assert_allclose(result[0], spline(points, values, points + 1, 1, 5), 0, 1e-2)


def test_a_sparse_warp_takes_each_source_to_its_dest(guarded):
    picture = noise((9, 11), "float64")
    result, flow = image.sparse_image_warp(
        picture, [[[3, 4]]], [[[5, 7]]], num_boundary_points=2, client=guarded
    )
    assert (result.shape, flow.shape) == ((9, 11), (1, 9, 11, 2))
    assert_allclose(flow[0, 5, 7], [2, 3])
    assert_allclose(result[5, 7], picture[3, 4])
    assert_allclose(result[::8, ::5], picture[::8, ::5])
    assert_array_equal(
        image.dense_image_warp(picture[None, ..., None], flow, client=guarded)[0, ..., 0], result
    )


@pytest.mark.parametrize(
    ("dest", "pins", "cause"),
    [
        ([[1, 1]], 0, "there are 1, and 2 axes need 3"),
        ([[1, 1], [2, 3], [1, 1], [0, 4]], 0, "points 0 and 2 are the same"),
        ([[4, 4]], 1, "boundary points after them are singular"),
        ([[np.nan, 4]], 1, "hold a NaN"),
    ],
)
def test_singular_control_points_fail_their_own_image_alone(guarded, dest, pins, cause):
    images = noise((3, 5, 5, 1), "float32")
    good = np.float32([[1, 1], [1, 3], [3, 2]])
    points = [good, np.float32(dest), good]
    step = steps.sparse_image_warp(points, points, num_boundary_points=pins)
    result = guarded.run(images, [step], partial_results=True)
    assert list(result.errors) == [1]
    assert isinstance(result.errors[1], opwell.InvalidArgumentError)
    assert cause in str(result.errors[1])
    assert_array_equal(result.outputs[0][2], images[2])


def test_regularization_allows_repeated_points(guarded):
    twice = np.concatenate([SQUARE, SQUARE], axis=1)
    values = np.repeat([1.0, 3.0], 4).reshape(1, 8, 1)
    assert_allclose(image.interpolate_spline(twice, values, SQUARE, 2, 1e-3, client=guarded), 2)


def test_patches_may_have_gaps_and_padding(guarded):
    row = np.arange(1, 6).reshape(1, 1, 5, 1)
    result = image.extract_patches(
        row, [1, 1, 2, 1], [1, 1, 2, 1], [1, 1, 3, 1], "SAME", client=guarded
    )
    assert result[0, 0].tolist() == [[0, 3], [2, 5], [4, 0]]
    assert guarded.apply(row, steps.extract_patches((1, 6))).shape == (1, 1, 0, 6)
    far = steps.extract_patches((1, 3), 2**31 - 1, 2**31 - 1, "SAME")
    assert guarded.apply(row, far).tolist() == [[[[0, 3, 0]]]]
    nothing = np.zeros((1, 1, 0, 6), np.float32)
    assert not guarded.apply(nothing, steps.extract_patches_gradient((1, 5), (1, 6))).any()


def test_the_patch_gradient_counts_pixels_past_float32s_integers(guarded, device):
    if device == "emulated":
        pytest.skip("too many threads to emulate")
    ones = np.ones((1, 4100, 4100, 1), np.float16)
    assert (guarded.apply(ones, steps.extract_patches_gradient(4100, 1)) == 1).all()
