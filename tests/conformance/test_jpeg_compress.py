"""jpeg_compress, against Pillow's libjpeg-turbo."""

import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import opwell
from opwell import steps
from tests.support.daemons import ROOT
from tests.support.data import noise


def round_trip(image, quality):
    file = io.BytesIO()
    options = {"subsampling": "4:2:0"} if image.shape[2] == 3 else {}
    picture = Image.fromarray(image if image.shape[2] == 3 else image[..., 0])
    picture.save(file, "JPEG", quality=int(quality), **options)
    return np.asarray(Image.open(file)).reshape(image.shape)


def check(client, images, qualities):
    results = client.run(images, [steps.jpeg_compress(qualities)]).outputs[0]
    for result, image, quality in zip(results, images, qualities, strict=True):
        assert_array_equal(result, round_trip(image, quality), f"{image.shape} at {quality}")


@pytest.mark.parametrize("channels", [1, 3])
def test_every_kind_of_edge(guarded, channels):
    sides = [1, 2, 3, 4, 5, 6, 8, 9, 15, 16, 17, 18, 34]
    images = [noise((height, width, channels)) for height in sides for width in sides]
    check(guarded, images, np.resize([30, 75, 95], len(images)))


@pytest.mark.parametrize("shape", [(16, 32, 3), (21, 43, 3), (35, 9, 1)])
def test_a_batch_whose_images_share_blocks_of_threads(client, shape):
    check(client, noise((19, *shape)), [40] * 12 + [90] * 7)


def test_every_quality_on_extreme_pixels(guarded):
    images = np.uint8(255 * (noise((100, 16, 24, 3)) > 127))
    images[:, :8, :8] = 255 * (np.indices((8, 8, 3)).sum(0) % 2)
    images[:, 8:, 8:16] = images[:, 8:9, 8:9, :1]
    check(guarded, images, np.arange(1, 101))


def test_a_photograph(guarded):
    photo = np.asarray(Image.open(ROOT / "examples/images/coffee.png").convert("RGB"))[:201, :303]
    check(guarded, [photo, photo[..., 1:2].copy()], [10, 60])


@pytest.mark.parametrize("shape", [(0, 5, 7, 3), (2, 0, 7, 3), (2, 5, 0, 1)])
def test_no_pixels(guarded, shape):
    assert guarded.apply(np.zeros(shape, np.uint8), steps.jpeg_compress(50)).shape == shape


@pytest.mark.parametrize(
    ("shape", "quality", "message"),
    [
        ((4, 4, 3), 0, "quality is 0; it must be from 1 to 100"),
        ((4, 4, 3), 101, "quality is 101"),
        ((4, 4, 3), np.nan, "quality"),
        ((4, 4, 3), 50.5, "quality"),
        ((4, 4, 4), 50, "it must have 1 or 3 channels"),
        ((1, 65501, 1), 50, "must be at most 65500"),
    ],
)
def test_bad_input(cpu_client, shape, quality, message):
    with pytest.raises(opwell.InvalidArgumentError, match=message):
        cpu_client.apply(np.zeros((1, *shape), np.uint8), steps.jpeg_compress(quality))
