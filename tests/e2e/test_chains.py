"""Requests through the real lanes, on every device and transport."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwell
from opwell import steps
from tests.conformance.mask_cases import label_batch
from tests.support.data import noise, probe, shift, shifted


def harmless(shape, seed=0):
    """Without the 255 that fails the probe's kernel."""
    return noise(shape, seed=seed) % 200


def test_a_batch_of_many_pieces_keeps_its_order_and_its_parameters(client):
    images = noise((150, 224, 224, 3))
    amounts = np.arange(150)
    result = client.apply(images, steps.translate(np.stack([amounts, 0 * amounts], axis=1)))
    assert_array_equal(result, [shifted(image, dx) for dx, image in enumerate(images)])


def test_items_of_every_size_and_dtype_share_a_request(client):
    dtypes = ["uint8", "float16", "float64", "int32"]
    images = [noise((1 + i % 23, 2 + i * 7 % 61, 1 + i % 5), dtypes[i % 4]) for i in range(300)]
    images.insert(100, noise((2100, 2900, 3)))
    results = client.run(images, [shift(1)]).outputs[0]
    assert len(results) == len(images)
    for result, image in zip(results, images, strict=True):
        assert_array_equal(result, shifted(image, 1), strict=True)


def test_more_tiny_items_than_one_message_or_batch_takes(client):
    images = noise((20000, 1, 3, 1))
    assert_array_equal(client.apply(images, shift(1)), shifted(images, 1))


def test_an_output_larger_than_its_input(client):
    images = noise((3, 8, 8, 3))
    zoom = steps.transform(
        [1 / 64, 0, -63 / 128, 0, 1 / 64, -63 / 128, 0, 0], output_shape=(512, 512)
    )
    assert_array_equal(client.apply(images, zoom), images.repeat(64, axis=1).repeat(64, axis=2))


def test_a_chain_equals_its_steps_one_by_one(client):
    images = noise((5, 61, 47, 3))
    chain = [
        steps.rotate([0.1, 0.2, 0.3, 0.4, 0.5], "bilinear", "reflect"),
        steps.transform([0.5, 0, 0, 0, 0.5, 0, 0, 0], output_shape=(90, 70)),
        steps.shear_x(0.3, [1, 2, 3]),
    ]
    expected = images
    for step in chain:
        expected = client.apply(expected, step)
    assert_array_equal(client.apply(images, *chain), expected)


@pytest.mark.parametrize("addends", [1, 4])
def test_any_output_of_any_step_can_be_had(client, addends):
    images, addend = harmless((4, 50, 70, 3)), noise((addends, 50, 70, 3), seed=1)
    gains = np.uint8([1, 2, 3, 4])
    result = client.run(
        images,
        [shift(2), probe(addend, gains), shift(3)],
        outputs=[(1, "total"), "images", (0, "images")],
    )
    totals, last, first = (output.dense() for output in result.outputs)
    assert_array_equal(first, shifted(images, 2))
    assert_array_equal(totals, first.sum(axis=(1, 2, 3), dtype=np.int32), strict=True)
    assert_array_equal(last, shifted(first * gains[:, None, None, None] + addend, 3))
    assert result.batch_size >= 4
    assert 0 < result.run_seconds < 60
    assert 0 < result.queue_seconds < 60


def test_an_item_can_fail_alone_in_each_phase(client):
    images, zero = harmless((5, 40, 40, 3)), np.zeros((1, 40, 40, 3), np.uint8)
    images[3, 7, 7, 1] = 255
    chain = [probe(zero, [1, 101, -1, 1, 1]), shift(1)]
    # Leaves pixels in the buffers that the failed items are about to get.
    client.apply(noise((5, 40, 40, 3)), shift(0))
    result = client.run(images, chain, outputs=["images", (0, "total")], partial_results=True)

    assert {item: str(error) for item, error in result.errors.items()} == {
        1: "probe: gain is 101; the limit is 100",
        2: "probe: the host stage cannot take a gain of -1",
        3: "probe: the input holds 255",
    }
    assert all(isinstance(error, opwell.InvalidArgumentError) for error in result.errors.values())
    pictures, totals = result.outputs
    for item in (0, 4):
        assert_array_equal(pictures[item], shifted(images[item], 1))
        assert totals[item] == images[item].sum()
    assert pictures[1].shape == (0,)
    for item in (2, 3):
        assert_array_equal(pictures[item], zero[0], strict=True)
        assert totals[item] == 0


@pytest.mark.parametrize(("gain", "pixel"), [(101, 0), (-1, 0), (1, 255)])
def test_a_failed_item_fails_the_call_and_is_named_by_its_place_in_the_whole_batch(
    client, gain, pixel
):
    images, gains = np.zeros((10, 1000, 1000), np.uint8), np.ones(10)
    images[9, 0, 0], gains[9] = pixel, gain
    with pytest.raises(opwell.InvalidArgumentError, match=r"^item 9: probe: "):
        client.apply(images, probe(images[:1], gains))


def test_labels_count_on_through_a_split_batch_and_never_across_callers(client):
    masks = noise((40, 500, 500)) % 2
    expected, counts = label_batch(masks)
    calls = [
        client.submit(masks, [steps.connected_components()], outputs=["count", "labels"])
        for _ in range(3)
    ]
    for call in calls:
        got_counts, labels = call.result().outputs
        assert_array_equal(labels.dense(), expected)
        assert_array_equal(got_counts.dense(), counts)


def test_labels_pass_over_a_failed_item_and_cannot_feed_a_step(client):
    items = [np.uint8([[1, 0, 1]]), noise((2, 2, 3)), np.uint8([[[5]]])]
    result = client.run(items, [steps.connected_components()], partial_results=True)
    assert [labels.tolist() for labels in result.outputs[0]] == [[[1, 0, 2]], [], [[[3]]]]
    assert "shape [2, 2, 3] for each item" in str(result.errors[1])
    with pytest.raises(opwell.InvalidArgumentError, match="must be the last step"):
        client.run(items[2:], [steps.connected_components(), shift(1)])


def test_callers_that_share_batches_get_their_own_results(daemon):
    def call_repeatedly(caller):
        with opwell.Client(daemon.address, shared_memory=caller % 2 == 0) as client:
            for call in range(25):
                images = harmless((1 + call % 3, 20 + caller, 31 + call, 3), seed=caller)
                if caller == 0:
                    with pytest.raises(opwell.InvalidArgumentError, match="holds 255"):
                        client.apply(images | 255, probe(images))
                elif caller < 4:
                    assert_array_equal(client.apply(images, probe(images, 2)), images * 3)
                else:
                    assert_array_equal(client.apply(images, shift(caller)), shifted(images, caller))

    with ThreadPoolExecutor(8) as callers:
        list(callers.map(call_repeatedly, range(8)))
