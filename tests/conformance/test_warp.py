"""The warp family's corners, and where it departs from TensorFlow Addons on purpose."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from opwell import image, steps
from tests.conformance import warp_reference
from tests.conformance.warp_cases import (
    ANGLES,
    INTERPOLATIONS,
    MATRICES,
    TENSORFLOW_MODES,
    TOLERANCES,
)
from tests.support.data import noise

IDENTITY = [1, 0, 0, 0, 1, 0, 0, 0]
MODES = (*TENSORFLOW_MODES, "periodic")
every_dtype = pytest.mark.parametrize("dtype", TOLERANCES)
every_interpolation = pytest.mark.parametrize("how", INTERPOLATIONS)


def sample_row(client, xs, how, mode):
    rows = np.broadcast_to(np.float32([10, 20, 30, 40])[:, None], (len(xs), 1, 4, 1))
    matrices = [[0, 0, x, 0, 0, 0, 0, 0] for x in xs]
    return image.transform(rows, matrices, how, mode, (1, 1), client=client).ravel().tolist()


@every_dtype
@every_interpolation
def test_rotate_is_transform_with_the_rotation_matrix(guarded, dtype, how):
    images = noise((len(ANGLES), 35, 67, 3), dtype)
    matrices = image.angles_to_projective_transforms(ANGLES, 35, 67)
    assert_array_equal(
        image.rotate(images, ANGLES, how, "reflect", client=guarded),
        image.transform(images, matrices, how, "reflect", client=guarded),
    )


def test_a_quarter_turn_is_counter_clockwise(guarded):
    square = noise((33, 33, 3))
    assert_array_equal(image.rotate(square, np.pi / 2, client=guarded), np.rot90(square))


@every_dtype
@pytest.mark.parametrize(
    "step",
    [
        steps.transform(np.zeros((0, 8))),
        steps.rotate(0.5, "bilinear"),
        steps.translate([1, 2]),
        steps.translate_xy([1, 2], 0),
        steps.shear_x(1, [1, 2, 3]),
        steps.shear_y(1, 0),
    ],
    ids=lambda step: step.op,
)
def test_an_empty_batch_keeps_its_shape(guarded, dtype, step):
    result = guarded.apply(np.zeros((0, 5, 7, 3), dtype), step)
    assert (result.shape, result.dtype) == ((0, 5, 7, 3), dtype)


@every_interpolation
@pytest.mark.parametrize("shape", [(2, 0, 7, 3), (2, 5, 0, 3), (2, 5, 7, 0)])
def test_an_image_without_pixels_is_all_fill(guarded, shape, how):
    empty = np.zeros(shape, np.float32)
    assert image.rotate(empty, 1, how, client=guarded).shape == shape
    for mode in MODES:
        result = image.transform(empty, IDENTITY, how, mode, (4, 6), fill_value=5, client=guarded)
        assert_array_equal(result, np.full((2, 4, 6, shape[3]), 5))


@every_interpolation
def test_wrap_drifts_as_in_tensorflow_and_periodic_does_not(guarded, how):
    assert sample_row(guarded, [-3, 6, 7], how, "wrap") == [40, 10, 10]
    assert sample_row(guarded, [-3, 6, 7], how, "periodic") == [20, 30, 40]


@pytest.mark.parametrize(("how", "periodic"), [("nearest", [10, 40]), ("bilinear", [17.5, 32.5])])
def test_wrap_has_a_seam_and_periodic_does_not(guarded, how, periodic):
    assert sample_row(guarded, [-0.25, 3.25], how, "wrap") == [40, 10]
    assert sample_row(guarded, [-0.25, 3.25], how, "periodic") == periodic


def test_nearest_rounds_ties_away_from_zero(guarded):
    xs = [0.5, 2.5, -0.5, np.nextafter(np.float32(0.5), np.float32(0))]
    assert sample_row(guarded, xs, "nearest", "constant") == [20, 40, 0, 10]


def test_periodic_rounds_every_tie_the_same_way(guarded):
    assert sample_row(guarded, [-4.5, -0.5, 3.5, 7.5], "nearest", "periodic") == [10] * 4


def test_bilinear_truncates_integers(guarded):
    assert image.translate(np.uint8([[0, 255]]), [-0.5, 0], "bilinear", client=guarded)[0, 0] == 127
    nine = np.uint8([[1, 2, 3], [4, 5, 6], [7, 8, 9]])
    turned = image.rotate(nine, np.pi, "bilinear", client=guarded)
    assert turned.tolist() == [[9, 7, 6], [6, 5, 3], [2, 2, 0]]


@pytest.mark.parametrize("value", [np.float64(0.1), np.int32(16777217), np.int64(2**62 + 1)])
def test_bilinear_keeps_the_precision_of_wide_dtypes(guarded, value):
    flat = np.full((3, 3), value)
    assert_array_equal(image.transform(flat, IDENTITY, "bilinear", client=guarded), flat)


@pytest.mark.parametrize(
    ("dtype", "fill", "expected"),
    [
        ("uint8", 300, 255),
        ("uint8", -1, 0),
        ("uint8", 1.9, 1),
        ("uint8", np.nan, 0),
        ("int32", -1e20, -(2**31)),
        ("int64", np.inf, 2**63 - 1),
    ],
)
def test_a_fill_out_of_range_saturates(guarded, dtype, fill, expected):
    ones = np.ones((2, 2), dtype)
    assert image.translate(ones, [5, 5], fill_value=fill, client=guarded)[0, 0] == expected
    assert image.translate_xy(ones, [5, 5], fill, client=guarded)[0, 0] == expected


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("channels", [1, 3, 4, 5])
def test_a_tap_of_no_weight_does_not_spread_nan(guarded, dtype, channels):
    picture = noise((9, 41, channels), dtype)
    picture[2, 3], picture[5, 20], picture[8, 40] = np.inf, np.nan, -np.inf
    result = image.transform(picture, IDENTITY, "bilinear", fill_value=np.nan, client=guarded)
    assert_array_equal(result.astype(np.float64), picture.astype(np.float64))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_16_bit_value_survives_bilinear(guarded, dtype):
    picture = np.arange(2**16, dtype=np.uint16).view(dtype).reshape(128, 128, 4)
    result = image.transform(picture, IDENTITY, "bilinear", client=guarded)
    with np.errstate(invalid="ignore"):
        assert_array_equal(result.astype(np.float32), picture.astype(np.float32))


@every_dtype
@every_interpolation
@pytest.mark.parametrize("mode", MODES)
def test_wild_coordinates_stay_in_bounds(guarded, dtype, how, mode):
    wild = [np.nan, np.inf, -np.inf, 3e38, -3e38, 2.0**31, -(2.0**31), 2.0**63, 1e-45]
    matrices = np.tile(np.float32(IDENTITY), (len(wild), 8, 1))
    for i, value in enumerate(wild):
        np.fill_diagonal(matrices[i], value)
    matrices = matrices.reshape(-1, 8)
    sevens = np.full((len(matrices), 5, 19, 3), 7, dtype)
    result = image.transform(sevens, matrices, how, mode, fill_value=7, client=guarded)
    # Past 2^24 the weights sum to 0, 1 or 2 along each axis. Anything else is a stray read.
    assert set(np.nan_to_num(result.astype(np.float64)).round().ravel()) <= {0, 6, 7, 14, 28}


@pytest.mark.parametrize("shape", [(4, 6), (4, 6, 1), (4, 6, 5), (3, 4, 6, 2)])
def test_shear_takes_any_rank_and_channel_count(guarded, shape):
    picture = noise(shape)
    result = image.utils.to_4D_image(image.shear_x(picture, 1, [5], client=guarded))
    source = image.utils.to_4D_image(picture)
    for y in range(4):
        assert_array_equal(result[:, y, : 6 - y], source[:, y, y:])
        assert (result[:, y, 6 - y :] == 5).all()


def test_each_image_may_have_its_own_colour(guarded):
    colours = np.uint8([[1, 2, 3], [4, 5, 6]])
    result = image.translate_xy(noise((2, 3, 3, 3)), [9, 9], colours, client=guarded)
    assert_array_equal(result, np.broadcast_to(colours[:, None, None], result.shape))


@pytest.mark.parametrize("dtype", ["uint16", "bool"])
@every_interpolation
def test_rotate_takes_16_bit_images_and_masks(guarded, dtype, how):
    square = noise((33, 33, 3), dtype)
    result = image.rotate(square, np.pi / 2, how, client=guarded)
    assert result.dtype == dtype
    # Bilinear sampling truncates, at coordinates that are a few millionths off.
    allowed = 1 if (dtype, how) == ("uint16", "bilinear") else 0
    assert np.abs(np.int32(result) - np.rot90(square)).max() <= allowed


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int16", "uint32", "uint64", "bool"])
@every_interpolation
@pytest.mark.parametrize("channels", [1, 3])
def test_the_dtypes_that_tensorflow_lacks(guarded, dtype, how, channels):
    images = noise((len(MATRICES), 35, 67, channels), dtype)
    results = image.transform(images, MATRICES, how, fill_value=1, client=guarded)
    allowed = 0 if how == "nearest" else 0.5001 if dtype == "bool" else 1.02
    for result, picture, matrix in zip(results, images, MATRICES, strict=True):
        expected = warp_reference.transform(picture, matrix, how, "constant", 1)
        assert np.abs(result - expected).max() <= allowed


@pytest.mark.parametrize(
    "step",
    [
        steps.transform(MATRICES[4], output_shape=(50, 80)),
        steps.rotate(0.6),
        steps.translate([2.25, -3]),
        steps.translate_xy([4, -2], 0),
        steps.shear_x(0.3, 0),
        steps.shear_y(-0.4, 0),
    ],
    ids=lambda step: step.op,
)
def test_each_pixel_lands_where_the_motion_says(cpu_client, step):
    centres = np.float32(np.indices((40, 60))[::-1].transpose(1, 2, 0) + 0.5)
    result = cpu_client.run(centres[None], [step], outputs=["images", "geometry"])
    moved, geometry = (output[0] for output in result.outputs)
    assert tuple(geometry[9:]) == moved.shape[:2]
    rows, columns = np.nonzero(moved[..., 0])
    x, y, k = np.linalg.solve(geometry[:9].reshape(3, 3), [columns + 0.5, rows + 0.5, 1 + 0 * rows])
    assert len(rows) > 1000
    assert np.abs(np.transpose([x / k, y / k]) - moved[rows, columns]).max() <= 0.5001


@pytest.mark.parametrize(
    "step",
    [
        steps.transform([1, 2, 0, 2, 4, 0, 0, 0]),
        steps.dense_image_warp(np.zeros((1, 4, 4, 2), np.float32)),
        steps.sparse_image_warp([[[1, 1]]], [[[2, 2]]], num_boundary_points=1),
        steps.resampler(np.zeros((1, 4, 4, 2), np.float32)),
        steps.interpolate_bilinear(np.zeros((1, 4, 2), np.float32)),
        steps.extract_patches(2),
    ],
    ids=lambda step: step.op,
)
def test_a_move_that_no_matrix_describes_reports_nan(cpu_client, step):
    result = cpu_client.run(noise((1, 4, 4, 1), "float32"), [step], outputs=["geometry"])
    assert np.isnan(result.outputs[0][0][:9]).all()
