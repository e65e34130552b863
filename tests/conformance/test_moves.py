"""Flips, crops, padding, layouts and conversions against NumPy, for every way to share out rows."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from opwell import steps
from tests.support.data import noise

# Rows of whole vectors, odd rows, a row longer than a block, a column, and a single pixel.
SIZES = [(9, 12), (11, 7), (3, 701), (150, 1), (1, 1)]


def batches(dtype, channels):
    """Batches of like images, which a GPU takes as one stack, and a list of mixed sizes."""
    for size in SIZES:
        yield noise((5, *size, channels), dtype)
    yield [noise((*size, channels), dtype) for size in SIZES + SIZES[:1] * 2]


def check(client, images, chain, reference):
    for result, image in zip(client.run(images, chain).outputs[0], images, strict=True):
        expected = reference(image)
        assert result.dtype == expected.dtype
        assert_array_equal(result, expected, f"{image.shape}")


@pytest.fixture(params=["in-place", "guarded"])
def either(request, client, guarded):
    """Only the first leaves a batch evenly spaced in memory."""
    return guarded if request.param == "guarded" else client


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 6])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "int64"])
def test_moving_pixels(either, dtype, channels):
    fill = np.arange(1, channels + 1)

    def filled(image):
        padded = np.tile(fill.astype(dtype), (image.shape[0] + 5, image.shape[1] + 8, 1))
        padded[2:-3, 1:-7] = image
        return padded

    margins = [(2, 3), (1, 7), (0, 0)]
    cases = [
        ([steps.flip()], lambda x: x[:, ::-1]),
        ([steps.flip(1, 1), steps.channels_first()], lambda x: x[::-1, ::-1].transpose(2, 0, 1)),
        ([steps.pad([1, 2, 7, 3], fill)], filled),
        ([steps.pad([1, 2, 7, 3], 9)], lambda x: np.pad(x, margins, constant_values=9)),
        ([steps.pad([1, 2, 7, 3], 0, "symmetric")], lambda x: np.pad(x, margins, "symmetric")),
        ([steps.resize_by(2, "nearest")], lambda x: x.repeat(2, 0).repeat(2, 1)),
    ]
    for images in batches(dtype, channels):
        for chain, reference in cases:
            check(either, images, chain, reference)


@pytest.mark.parametrize("channels", [1, 3, 5])
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_changing_values(either, dtype, channels):
    mean, std = np.arange(2 * channels, dtype=np.float32).reshape(2, channels) - 0.25

    def normalized(image):
        return (image.astype(np.float32) * np.float32(0.3) - mean) / std

    to_planes = [steps.flip(), steps.normalize(mean, std, 0.3, "float16", channels_first=True)]
    for images in batches(dtype, channels):
        check(either, images, [steps.normalize(mean, std, 0.3)], normalized)
        check(
            either,
            images,
            to_planes,
            lambda x: np.float16(normalized(x).T.swapaxes(1, 2))[..., ::-1],
        )


@pytest.mark.parametrize("to", ["uint8", "uint16"])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_floats_become_narrow_integers(either, dtype, to):
    values = [np.nan, -np.inf, np.inf, -3, -0.0, 0.99, 1, 254.9, 255, 256, 60000, 7.5]
    images = np.resize(np.array(values, dtype), (3, 5, 7, 3))
    most = np.iinfo(to).max
    check(
        either,
        images,
        [steps.to_dtype(to)],
        lambda x: np.nan_to_num(np.float32(x)).clip(0, most).astype(to),
    )


def test_a_crop_of_long_rows(either):
    images = noise((2, 21, 803, 3))
    check(either, images, [steps.crop((2, 5, 17, 700))], lambda x: x[2:19, 5:705])


def test_a_batch_whose_stacks_are_broken_by_other_arguments(client):
    images, flips = noise((9, 6, 8, 3)), np.array([0, 0, 0, 1, 1, 0, 1, 1, 1])
    expected = np.where(flips[:, None, None, None], images[:, :, ::-1], images)
    assert_array_equal(client.apply(images, steps.flip(flips)), expected)
