"""Pipeline's padding and letterbox methods, with masks and boxes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from opwell import Pipeline, Uniform
from tests.support.data import noise


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_letterbox(client, dtype):
    images = [np.full(shape, 9, dtype) for shape in ((50, 100, 3), (30, 9, 3))]
    masks = [np.ones(image.shape[:2], np.int64) for image in images]
    boxes = [np.float32([[0, 0, *image.shape[1::-1]]]) for image in images]
    pipeline = Pipeline().letterbox((17, 20)).with_mask_fill(255)
    sample = pipeline.augment(images, masks=masks, boxes=boxes, client=client)
    for i, (left, top, right, bottom) in enumerate([(0, 3, 20, 13), (7, 0, 12, 17)]):
        inside = np.zeros((17, 20), bool)
        inside[top:bottom, left:right] = True
        assert sample.images.dtype == dtype
        assert_allclose(sample.images[i], np.dstack([np.where(inside, 9, 114)] * 3), rtol=1e-6)
        assert_array_equal(sample.masks[i], np.where(inside, 1, 255), strict=True)
        assert_allclose(sample.boxes[i], [[left, top, right, bottom]], atol=1e-4)


def test_a_padded_random_crop_takes_every_place(client):
    image = noise((4, 4, 3))
    canvas = np.pad(image, [(1, 1), (1, 1), (0, 0)], constant_values=7)
    crops = Pipeline().random_crop(4, padding=1, fill=7)([image] * 100, seed=0, client=client)
    places = {canvas[y : y + 4, x : x + 4].tobytes() for y in range(3) for x in range(3)}
    assert {crop.tobytes() for crop in crops} == places


@pytest.mark.parametrize("count", [1, 2, 4, 22])
def test_each_image_has_its_own_padding_and_box(client, count):
    """A row of that many values could be mistaken for one image's."""
    images = np.ones((count, 5, 6, 3), np.uint8)
    results = Pipeline().pad(Uniform(1, 30)).run(images, seed=0, client=client).outputs[0]
    assert all(result.shape[1] - result.shape[0] == 1 for result in results)
    assert len({result.shape for result in results}) > count // 2
    resized = Pipeline().random_resized_crop(4).augment(images, seed=0, client=client)
    assert len({matrix.tobytes() for matrix in resized.matrices}) > count // 2


def test_the_shapes_that_a_trace_knows():
    def shape(pipeline):
        return pipeline.item_spec(np.dtype(np.uint8), (10, 20, 3)).shape

    assert shape(Pipeline().pad([1, 2, 3, 4])) == (16, 24, 3)
    assert shape(Pipeline().pad(Uniform(0, 9))) == (None, None, 3)
    assert shape(Pipeline().letterbox(8).channels_first()) == (3, 8, 8)
    assert shape(Pipeline().resize_side(8).random_crop((4, 6))) == (4, 6, 3)


def test_a_bool_mask_is_padded_with_true_for_any_other_fill_than_zero(client):
    pipeline = Pipeline().pad([1, 0, 0, 0], (1, 2, 3)).with_mask_fill(255)
    sample = pipeline.augment([noise((5, 5, 3))], masks=[np.zeros((5, 5), bool)], client=client)
    assert_array_equal(sample.masks[0], np.tile(np.arange(6) == 0, (5, 1)), strict=True)
