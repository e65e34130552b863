"""Pipelines in tf.data and in a DataLoader, and decoding against TensorFlow's."""

import importlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwell
from tests.support.daemons import IMAGES
from tests.support.data import noise
from tests.support.pictures import PHOTO, encoded, png_from

DECODE = opwell.Pipeline().decode_image(3)
TRAIN = DECODE.random_resized_crop(16).random_flip().normalize(127, 127, dtype="float16")
FILES = [encoded(), encoded(format="PNG"), b"not a picture", encoded(PHOTO.rotate(90))]


@pytest.fixture
def tf():
    return pytest.importorskip("tensorflow")


def test_one_map_step_that_follows_the_seed_and_drops_bad_files(tf):
    step = importlib.import_module("opwell.tf").pipeline(TRAIN, skip_errors=True)

    def batches():
        tf.random.set_seed(3)
        data = (
            tf.data.Dataset.from_tensor_slices((FILES, np.arange(4))).repeat(2).batch(4).map(step)
        )
        assert data.element_spec[0] == tf.TensorSpec([None, 16, 16, 3], tf.float16)
        return list(data.as_numpy_iterator())

    (first, labels), (second, _) = batches()
    assert (first.shape, labels.tolist()) == ((3, 16, 16, 3), [0, 1, 3])
    assert (first != second).any()
    assert_array_equal(batches()[0][0], first)


def test_dense_images_with_given_values(tf):
    turn = opwell.Pipeline().rotate(opwell.Given("angles"))
    images, angles = noise((4, 6, 6, 3)), np.float32([0, 1, 2, 3])
    step = importlib.import_module("opwell.tf").pipeline(turn)
    data = tf.data.Dataset.from_tensor_slices((images, {"angles": angles}))
    result, _ = next(iter(data.batch(4, drop_remainder=True).map(step, tf.data.AUTOTUNE)))
    assert_array_equal(result, opwell.image.rotate(images, angles))
    with pytest.raises(ValueError, match=r"call Dataset\.batch before map"):
        data.map(step)


def test_a_bad_file_is_tensorflows_error(tf):
    step = importlib.import_module("opwell.tf").pipeline(TRAIN)
    with pytest.raises(tf.errors.InvalidArgumentError, match="item 2: decode_image"):
        list(tf.data.Dataset.from_tensor_slices(FILES).batch(4).map(step))


def test_decoding_equals_tensorflows(tf):
    jpegs = [
        (IMAGES / "rocket.jpg").read_bytes(),
        encoded(progressive=True),
        encoded(PHOTO.convert("L")),
    ]
    for file, channels in [
        *((x, c) for x in jpegs for c in (0, 1, 3)),
        (encoded(PHOTO.convert("CMYK")), 3),
    ]:
        expected = tf.io.decode_jpeg(file, channels, dct_method="INTEGER_ACCURATE")
        assert_array_equal(opwell.Pipeline().decode_image(channels)([file])[0], expected)
    for file in [png_from(noise((9, 9, 4), "uint16")), encoded(PHOTO.convert("P"), "PNG")]:
        for channels in (0, 1, 3, 4):
            result = opwell.Pipeline().decode_image(channels)([file])[0]
            np.testing.assert_allclose(
                result, tf.io.decode_png(file, channels), 0, int(channels == 1)
            )


def test_a_collate_function():
    torch = pytest.importorskip("torch")
    step = importlib.import_module("opwell.torch").pipeline(TRAIN, skip_errors=True)

    def batches():
        torch.manual_seed(0)
        loader = torch.utils.data.DataLoader(
            list(zip(FILES, range(4), strict=True)),
            4,
            collate_fn=lambda rows: step([x for x, _ in rows], torch.tensor([y for _, y in rows])),
        )
        return next(iter(loader))

    images, labels = batches()
    assert (images.shape, images.dtype, labels.tolist()) == (
        (3, 16, 16, 3),
        torch.float16,
        [0, 1, 3],
    )
    assert torch.equal(batches()[0], images)
    mixed = [torch.zeros(5, 9, 3), torch.ones(7, 4, 3)]
    resized = importlib.import_module("opwell.torch").pipeline(opwell.Pipeline().resize(2))(mixed)
    assert resized.mean((1, 2, 3)).tolist() == [0, 1]
