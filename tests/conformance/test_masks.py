"""Corners of the distance transform and of connected components."""

import numpy as np
import pytest

from opwell import image, steps
from tests.conformance.mask_cases import distances


@pytest.mark.parametrize(
    ("dtype", "far"), [("float16", 255.875), ("float32", 1.8446743e19), ("float64", 1.3407808e154)]
)
def test_with_no_zero_the_distance_is_as_in_tensorflow_addons(guarded, dtype, far):
    result = image.euclidean_dist_transform(np.ones((3, 4), np.uint8), dtype, client=guarded)
    np.testing.assert_allclose(result.astype(np.float64), far, rtol=1e-7)


def test_float16_distances_are_rounded_once(guarded):
    row = np.arange(3000)[None]
    result = image.euclidean_dist_transform(np.uint8(row != 0), np.float16, client=guarded)
    np.testing.assert_array_equal(result, row.astype(np.float16))


@pytest.mark.parametrize("side", [90, 91, 127, 128, 129])
@pytest.mark.parametrize("corner", [(0, 0), (0, -1), (-1, 0), (-1, -1)])
def test_distances_around_127_where_the_cpu_changes_its_search(guarded, side, corner):
    masks = [np.ones((*size, 2), np.uint8) for size in [(1, side), (side, 1), (side, side)]]
    for mask in masks:
        mask[(*corner, 0)] = mask[len(mask) // 2, :, 1] = 0
    results = guarded.run(masks, [steps.euclidean_dist_transform()]).outputs[0]
    for mask, result in zip(masks, results, strict=True):
        np.testing.assert_array_equal(result, distances(mask, np.float32))


def test_regions_are_of_equal_values_and_numbered_in_raster_order(guarded):
    labels = image.connected_components([[0, 5, 0, 3], [2, 0, 0, 3], [2, 2, 7, 7]], client=guarded)
    assert labels.tolist() == [[0, 1, 0, 2], [3, 0, 0, 2], [3, 3, 4, 4]]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_negative_zero_is_zero_and_each_nan_is_alone(guarded, dtype):
    rows = np.tile([-0.0, np.nan, np.nan, np.inf, np.inf, -np.inf], (40, 1)).astype(dtype)
    labels = image.connected_components(rows, client=guarded)
    assert labels[0].tolist() == [0, 1, 2, 3, 3, 4]
    assert labels[-1].tolist() == [0, 81, 82, 3, 3, 4]


def test_labels_count_on_through_a_batch_that_several_threads_join(guarded):
    stripes = np.zeros((24, 512, 512), np.uint8)
    stripes[:, ::2] = 1
    expected = np.zeros(stripes.shape, np.int32)
    expected[:, ::2] = 1 + np.arange(24 * 256).reshape(24, 256, 1)
    np.testing.assert_array_equal(image.connected_components(stripes, client=guarded), expected)


def test_a_third_axis_is_never_channels(guarded):
    labels = image.connected_components(np.ones((3, 2, 1), bool), client=guarded)
    assert labels[..., 0].tolist() == [[1, 1], [2, 2], [3, 3]]


@pytest.mark.parametrize("shape", [(0, 4, 5), (2, 0, 5), (2, 4, 0), (1, 2**28, 0)])
def test_nothing_to_measure_or_label(guarded, shape):
    empty = np.zeros(shape, np.uint8)
    labels, counts = guarded.run(
        empty, [steps.connected_components()], outputs=["labels", "count"]
    ).outputs
    assert (labels.dense().shape, counts.dense().tolist()) == (shape, [0] * shape[0])
    assert image.euclidean_dist_transform(empty[..., None], client=guarded).shape == (*shape, 1)
