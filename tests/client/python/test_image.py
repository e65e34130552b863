"""The conventions of opwell.image. Its results are the conformance suite's business."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwell
from opwell import image
from opwell._arrays import dtype_name
from tests.support.data import noise
from tests.support.schemas import DTYPES, PIPELINE_OPS

IDENTITY = [1, 0, 0, 0, 1, 0, 0, 0]
PICTURE = noise((5, 6, 3))
BATCH = noise((2, 5, 6, 3), "float32")
PAIRS = BATCH[..., :2]
ONES = [1, 1, 1, 1]


@pytest.fixture(autouse=True)
def _default_daemon(cpu_daemon, monkeypatch):
    monkeypatch.setenv("OPWELL_ADDRESS", cpu_daemon.address)


def test_every_op_has_a_function_a_step_and_the_daemons_dtypes():
    for name, schema in opwell.default_client().list_ops().items():
        assert name in opwell.steps.__all__
        assert tuple(map(dtype_name, schema.dtypes)) == DTYPES[name]
        if not name.endswith("_gradient"):
            assert hasattr(opwell.Pipeline, name)
            assert name in (*image.__all__, *opwell.signal.__all__, *PIPELINE_OPS)


@pytest.mark.parametrize("shape", [(5, 6), (5, 6, 1), (5, 6, 3), (1, 5, 6, 3), (2, 5, 6, 1)])
def test_the_result_has_the_inputs_rank(shape):
    assert_array_equal(image.transform(noise(shape), IDENTITY), noise(shape), strict=True)


@pytest.mark.parametrize(
    ("nested", "dtype"),
    [
        ([[1, 2]], "int32"),
        ([[1.5, 2]], "float32"),
        ([[2**40, 2]], "int64"),
        ([np.ones(2)], "float64"),
    ],
)
def test_python_numbers_get_tensorflows_dtypes(nested, dtype):
    assert_array_equal(image.rotate(nested, 0), np.array(nested, dtype), strict=True)


def test_name_comes_before_fill_value_and_modes_have_any_case():
    assert (image.translate(PICTURE, [9, 9], "Bilinear", "CONSTANT", "a name", 7) == 7).all()
    assert (
        image.transform(PICTURE, [0, 0, -9, 0, 0, 0, 0, 0], "nearest", "constant", (2, 2), "", 7)
        == 7
    ).all()
    assert (
        image.rotate(np.zeros((1, 9)), np.pi / 2, "nearest", "constant", "", 7)[0, :4] == 7
    ).all()


def test_parameters_of_any_real_dtype_are_converted():
    expected = image.translate(PICTURE, [1, 0])
    for dtype in (np.float64, np.int64, np.uint8, np.float16):
        assert_array_equal(image.translate(PICTURE, np.array([1, 0], dtype)), expected)
        assert_array_equal(image.compose_transforms([np.array(IDENTITY, dtype)] * 2), [IDENTITY])
    assert image.transform(PICTURE, IDENTITY, output_shape=np.int32([2, 3])).shape == (2, 3, 3)


def test_composing_applies_the_first_and_then_the_second():
    square = noise((9, 9))
    move = image.translations_to_projective_transforms([2, 0])
    turn = image.angles_to_projective_transforms(np.pi / 2, 9, 9)
    composed = image.transform(square, image.compose_transforms([move, turn]))
    assert_array_equal(composed, np.rot90(image.transform(square, move)))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: image.rotate(np.zeros(4, np.uint8), 0), ValueError, r"shape \[4\]; the rank must"),
        (lambda: image.rotate(np.zeros([1] * 5, np.uint8), 0), ValueError, "the rank must"),
        (lambda: image.rotate([[1], [2, 3]], 0), ValueError, "not a regular array"),
        (lambda: image.rotate(PICTURE.astype(np.complex64), 0), TypeError, "dtype is complex64"),
        (lambda: image.rotate(PICTURE, [[0.5]]), ValueError, r"angles has shape \[1, 1\]"),
        (lambda: image.rotate(PICTURE, [1, 2]), ValueError, "angles has values for 2 items"),
        (lambda: image.rotate(PICTURE, "ninety"), TypeError, "angles is of dtype <U6"),
        (lambda: image.rotate(PICTURE, 0, "bicubic"), ValueError, 'interpolation is "bicubic"'),
        (lambda: image.rotate(PICTURE, 0, fill_mode="mirror"), ValueError, 'fill_mode is "mirror"'),
        (lambda: image.rotate(PICTURE, 0, fill_value=[1, 2]), ValueError, "must be a scalar"),
        (lambda: image.transform(PICTURE, [1, 0, 0]), ValueError, r"must be \[8\] or \[N, 8\]"),
        (lambda: image.transform(PICTURE, IDENTITY, output_shape=[3]), ValueError, "2 values"),
        (lambda: image.transform(PICTURE, IDENTITY, output_shape=[3, -1]), ValueError, "from 1"),
        (lambda: image.transform(PICTURE, IDENTITY, output_shape=[2.5, 1]), TypeError, "2.5"),
        (lambda: image.translate(PICTURE, 1), TypeError, r"translations has shape \[\]"),
        (lambda: image.shear_x(PICTURE, 1, [1, 2]), ValueError, "replace has 2 values"),
        (lambda: image.euclidean_dist_transform(PICTURE > 0), TypeError, "dtype is bool"),
        (lambda: image.euclidean_dist_transform(PICTURE, np.int32), TypeError, "must be float16"),
        (lambda: image.connected_components([["a"]]), TypeError, "dtype is <U1"),
        (lambda: image.connected_components(PICTURE[None]), TypeError, "the rank must be 2"),
        (lambda: image.mean_filter2d(PICTURE, 0), ValueError, r"filter_shape is \[0, 0\]"),
        (lambda: image.mean_filter2d(PICTURE, (3, 256)), ValueError, "from 1 to 255"),
        (lambda: image.mean_filter2d(PICTURE, (3, 3, 3)), ValueError, "must have 2 values"),
        (lambda: image.mean_filter2d(PICTURE, 2.5), TypeError, "filter_shape is 2.5"),
        (lambda: image.mean_filter2d(PICTURE, padding="wrap"), ValueError, 'padding is "wrap"'),
        (lambda: image.gaussian_filter2d(PICTURE, sigma=-1), ValueError, "sigma is -1"),
        (lambda: image.gaussian_filter2d(PICTURE, sigma=np.nan), ValueError, "sigma is nan"),
        (lambda: image.gaussian_filter2d(PICTURE, sigma=[1, 2, 3]), ValueError, "sigma has 3"),
        (lambda: image.median_filter2d(PICTURE, constant_values=0.5), TypeError, "must be whole"),
        (lambda: image.adjust_hsv_in_yiq(PICTURE[..., :2]), ValueError, "has 2 channels"),
        (lambda: image.adjust_hsv_in_yiq(PICTURE[0]), ValueError, "rank must be 3 or more"),
        (lambda: image.random_hsv_in_yiq(PICTURE, -1), ValueError, "max_delta_hue is -1"),
        (lambda: image.random_hsv_in_yiq(PICTURE, 0, 2, 1), ValueError, "lower_saturation is 2"),
        (lambda: image.blend(PICTURE, PICTURE[:2], 0.5), ValueError, "do not broadcast"),
        (lambda: image.sharpness(PICTURE[:2], 2), ValueError, "must be at least 3"),
        (lambda: image.equalize(PICTURE, 1), ValueError, "bins is 1"),
        (lambda: image.cutout(PICTURE, 2), ValueError, "rank must be 4"),
        (lambda: image.cutout(PICTURE[None], 3), ValueError, "it must be even"),
        (lambda: image.random_cutout(PICTURE[None], -2), ValueError, "must be from 0"),
        (lambda: image.cutout(PICTURE[None], 2, (np.nan, 0)), ValueError, "offset has nan"),
        (lambda: image.cutout(PICTURE[None], 2, (1, 1), [1, 2]), ValueError, "has 2 values"),
        (lambda: image.dense_image_warp(PICTURE[None], PAIRS), TypeError, "dtype is uint8"),
        (lambda: image.dense_image_warp(BATCH[0], PAIRS), ValueError, "rank must be 4"),
        (lambda: image.dense_image_warp(BATCH, PAIRS[:, :3]), ValueError, "or 1 along either"),
        (lambda: image.dense_image_warp(BATCH, PAIRS[[0] * 3]), ValueError, "values for 3 items"),
        (lambda: image.dense_image_warp(BATCH[:, :1], PAIRS[:, :1]), ValueError, "at least 2"),
        (lambda: image.interpolate_bilinear(BATCH, PAIRS[:, 0], "yx"), ValueError, "ij, xy"),
        (lambda: image.interpolate_bilinear(BATCH, BATCH[:, 0]), ValueError, "2 along its last"),
        (lambda: image.resampler(BATCH, [1.0, 2.0]), ValueError, r"\[N, ..., 2\]"),
        (
            lambda: image.interpolate_spline(PAIRS[0], PAIRS[0], BATCH[0], 2),
            ValueError,
            "must be \\[n, d",
        ),
        (lambda: image.interpolate_spline(*[PAIRS[0]] * 3, 99), ValueError, "order is 99"),
        (
            lambda: image.sparse_image_warp(BATCH, PAIRS[:, 0], PAIRS[:, 0, :3]),
            ValueError,
            "has 6 points",
        ),
        (
            lambda: image.sparse_image_warp(BATCH, *[np.ones((1, 5000, 2))] * 2),
            ValueError,
            "limit is 4096",
        ),
        (
            lambda: image.extract_patches(BATCH, [2, 2], ONES, ONES, "SAME"),
            ValueError,
            "1, rows, columns",
        ),
        (
            lambda: image.extract_patches(BATCH, ONES, [1, 0, 1, 1], ONES, "SAME"),
            ValueError,
            "strides is",
        ),
        (
            lambda: image.extract_patches(BATCH, [1, 9, 1, 1], ONES, ONES, "VALID"),
            ValueError,
            "spans 9 rows",
        ),
        (
            lambda: image.extract_patches(BATCH, [1, 2**30, 2**30, 1], ONES, ONES, "SAME"),
            ValueError,
            "over the limit",
        ),
        (lambda: image.equalize(np.zeros((2**16, 2**16, 0))), ValueError, "over the limit"),
        (lambda: image.compose_transforms([]), ValueError, "at least one"),
        (lambda: image.compose_transforms([[IDENTITY] * 2, [IDENTITY] * 3]), ValueError, "agree"),
        (lambda: image.utils.from_4D_image(noise((2, 3, 3, 1)), 3), ValueError, "4-D form"),
    ],
)
def test_a_bad_argument(call, error, message):
    with pytest.raises(error, match=message) as caught:
        call()
    assert isinstance(caught.value, opwell.Error)
