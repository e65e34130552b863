"""Padding, the crops that are settled in the daemon, and the motion that geometric steps report."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwell
from opwell import steps
from tests.support.data import noise, rng
from tests.support.pictures import PHOTO, encoded

MODES = ["constant", "edge", "reflect", "symmetric"]


def padded(image, left, top, right, bottom, mode="constant", fill=0):
    widths = [(top, bottom), (left, right), (0, 0)]
    result = np.pad(image, widths, mode)
    if mode == "constant":
        inside = np.pad(np.ones(image.shape, bool), widths)
        result = np.where(inside, result, np.array(fill).astype(image.dtype))
    return result


def boxes(client, shape, step, count):
    """Each item's top, left, height and width."""
    images = np.zeros((count, *shape, 0), np.uint8)
    geometry = client.run(images, [step], outputs=["geometry"]).outputs[0].dense()
    return np.int64([-geometry[:, 5], -geometry[:, 2], geometry[:, 9], geometry[:, 10]])


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "int32", "float64"])
@pytest.mark.parametrize("mode", MODES)
def test_pad(guarded, mode, dtype):
    images = [noise(shape, dtype) for shape in [(5, 7, 3), (1, 1, 1), (2, 40, 5), (9, 3, 2)] * 2]
    amounts = rng(mode).randint(0, 12, (len(images), 4))
    amounts[0] = 0
    fills = np.arange(len(images))[:, None]
    results = guarded.run(images, [steps.pad(amounts, fills, mode)]).outputs[0]
    for image, amount, fill, result in zip(images, amounts, fills, results, strict=True):
        assert_array_equal(result, padded(image, *amount, mode, fill), strict=True)


@pytest.mark.parametrize(
    ("padding", "sides"), [(2, [2] * 4), ([1, 3], [1, 3, 1, 3]), ([0, 90, 400, 1], [0, 90, 400, 1])]
)
def test_the_forms_of_padding_and_a_fill_for_each_channel(guarded, padding, sides):
    image = noise((70, 50, 3))
    result = guarded.apply(image[None], steps.pad(padding, [1, 2.9, 255]))[0]
    assert_array_equal(result, padded(image, *sides, fill=[1, 2, 255]), strict=True)


def test_negative_padding_crops(guarded):
    image = noise((6, 8, 3))
    result = guarded.apply(image[None], steps.pad([-2, 1, 3, -4], 9))[0]
    assert_array_equal(result, padded(image[:2, 2:], 0, 1, 3, 0, fill=9))
    assert (guarded.apply(image[None], steps.pad([-10, 0, 5, 0], 9)) == 9).all()


def test_padding_empty_images(guarded):
    result = guarded.apply(np.zeros((1, 0, 3, 1), np.int16), steps.pad(1, -5))
    assert_array_equal(result, np.full((1, 2, 5, 1), -5, np.int16), strict=True)
    assert guarded.apply(np.zeros((1, 2, 3, 0), np.uint8), steps.pad(1)).shape == (1, 4, 5, 0)
    with pytest.raises(opwell.InvalidArgumentError, match="must be constant"):
        guarded.apply(np.zeros((1, 0, 3, 1), np.uint8), steps.pad(1, padding_mode="edge"))


@pytest.mark.parametrize(
    ("rounding", "offsets"),
    [("down", [0, 0, 1, 1, 2, 2, 3, 3]), ("even", [0, 0, 1, 2, 2, 2, 3, 4])],
)
def test_the_offsets_of_a_centre_crop(guarded, rounding, offsets):
    images = [noise((4 + margin, 5 + margin, 2)) for margin in range(8)]
    results = guarded.run(images, [steps.center_crop((4, 5), rounding=rounding)]).outputs[0]
    for image, at, result in zip(images, offsets, results, strict=True):
        assert_array_equal(result, image[at : at + 4, at : at + 5])


def test_a_centre_crop_pads_with_the_odd_pixel_after(guarded):
    image = noise((3, 10, 3))
    result = guarded.apply(image[None], steps.center_crop(6, True, 7))[0]
    assert_array_equal(result, padded(image[:, 2:8], 0, 1, 0, 2, fill=7))


@pytest.mark.parametrize("shape", [(334, 500), (427, 640)])
def test_the_evaluation_recipes_window(cpu_client, shape):
    """The longer side is 383, so the margin of 159 has an offset of 80."""
    image = noise((1, *shape, 3))
    whole = cpu_client.apply(image, steps.resize_side(256))
    assert whole.shape == (1, 256, 383, 3)
    chain = steps.resize_side(256), steps.center_crop(224, rounding="even")
    assert_array_equal(cpu_client.apply(image, *chain), whole[:, 16:240, 80:304])


@pytest.mark.parametrize("mode", MODES)
def test_a_random_crop_pads_both_sides_by_the_shortfall(guarded, mode):
    image = noise((4, 9, 3))
    canvas = padded(image, 1, 2 + 3, 0, 1 + 3, mode, 5)
    places = [(y, x) for y in range(4) for x in range(5)]
    step = steps.random_crop(
        (10, 6), (np.array(places) + 0.5) / [4, 5], [1, 2, 0, 1], True, 5, mode
    )
    results = guarded.apply(np.stack([image] * len(places)), step, steps.flip())
    assert_array_equal(results, [canvas[y : y + 10, x : x + 6][:, ::-1] for y, x in places])


def test_zoom_out(guarded):
    image = noise((10, 7, 3))
    result = guarded.apply(image[None], steps.zoom_out(2.5, [0.25, 0.99], [1, 2, 3]))[0]
    assert_array_equal(result, padded(image, 9, 3, 1, 12, fill=[1, 2, 3]))


@pytest.mark.parametrize("draws", [1, 22])
def test_the_distribution_of_area_crops(cpu_client, draws):
    """Shrinking a box that does not fit gives a mean area of 0.5, and 27% that span a side."""
    step = steps.random_area_crop(rng(draws).rand(10_000, draws))
    top, left, height, width = boxes(cpu_client, (375, 500), step, 10_000)
    assert abs(np.mean(height * width) / (375 * 500) - 0.43) < 0.01
    assert np.mean((height == 375) | (width == 500)) < 0.01
    for start, slack in ((top, 375 - height), (left, 500 - width)):
        share = (start + 0.5) / (slack + 1)
        assert abs(share.mean() - 0.5) < 0.015
        assert abs(np.corrcoef(share, height * width)[0, 1]) < 0.04


@pytest.mark.parametrize(
    ("shape", "misses", "box"),
    [
        ((20, 80), 0, (0, 70, 10, 10)),
        ((20, 80), 9, (0, 70, 10, 10)),
        ((20, 81), 10, (0, 20, 20, 40)),
        ((81, 20), 10, (20, 0, 40, 20)),
        ((20, 30), 10, (0, 0, 20, 30)),
    ],
)
def test_ten_tries_and_then_the_middle(cpu_client, shape, misses, box):
    draws = [0, 1] + [1, 0.5] * misses + [0, 0.5]
    step = steps.random_area_crop(draws, (1 / 16, 2), (0.5, 2))
    assert tuple(boxes(cpu_client, shape, step, 1)[:, 0]) == box


def test_an_area_crop_keeps_a_pixel_of_any_image(cpu_client):
    step = steps.random_area_crop(0.5, (0, 0), (1e9, 1e9))
    assert tuple(boxes(cpu_client, (5, 3), step, 1)[:, 0]) == (2, 0, 1, 3)


@pytest.mark.parametrize(
    "step",
    [
        steps.crop([3, 5, 30, 40]),
        steps.flip(1, 0),
        steps.flip(0, 1),
        steps.resize((80, 150)),
        steps.resize(100, "bicubic", True, convention="torchvision"),
        steps.resize_side(57),
        steps.resize_by(1.7),
        steps.center_crop((31, 70), True),
        steps.random_crop(36, [0.3, 0.8], 4),
        steps.random_area_crop(0.7, (0.7, 0.8)),
        steps.pad([1, 2, 3, 4]),
        steps.zoom_out(2, [0.2, 0.9]),
    ],
    ids=lambda step: step.op,
)
def test_the_motion_says_where_a_marked_pixel_lands(cpu_client, step):
    image = np.zeros((1, 40, 50, 1), np.float32)
    image[0, 17:20, 22:25] = 1
    results, geometry = cpu_client.run(image, [step], outputs=["", "geometry"]).outputs
    result = results[0][..., 0]
    y, x = ((np.indices(result.shape) + 0.5) * result).sum((1, 2)) / result.sum()
    assert_allclose(geometry[0][:9].reshape(3, 3) @ [23.5, 18.5, 1], [x, y, 1], atol=0.1)
    assert tuple(geometry[0][9:]) == result.shape


def test_a_reduced_decoding_reports_its_scale(cpu_client):
    file, step = encoded(PHOTO.resize((83, 64)), "JPEG"), steps.decode_image(min_size=16)
    geometry = cpu_client.run([file], [step], outputs=["geometry"]).outputs[0][0]
    assert_allclose(geometry, [21 / 83, 0, 0, 0, 1 / 4, 0, 0, 0, 1, 16, 21])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (steps.pad([1, 2, 3]), "padding has 3 values"),
        (steps.pad(0.5), "must be whole"),
        (steps.pad(np.nan), "must be whole"),
        (steps.pad(np.inf), "padding has inf"),
        (steps.pad(-3), r"would be \[-1, 1\]"),
        (steps.pad(2**24), "over the limit"),
        (steps.pad(1, [1, 2]), "fill has 2 values"),
        (steps.pad(1, 256), "fill has 256, which the input's dtype uint8 cannot hold"),
        (steps.pad(0, np.nan), "fill has nan"),
        (steps.pad(1, padding_mode="wrap"), "constant, edge, reflect, symmetric"),
        (steps.center_crop(6), r"size is \[6, 6\]; .* image of \[5, 7\] unless pad_if_needed"),
        (steps.random_crop(8, [0, 0], 1), r"image of \[7, 9\] unless pad_if_needed"),
        (steps.random_crop(2, [0, 1.5]), "place has 1.5"),
        (steps.random_crop(2, [np.nan, 0]), "place has nan"),
        (steps.random_area_crop([]), "draws is empty"),
        (steps.random_area_crop(-1), "draws has -1"),
        (steps.random_area_crop(0, (-1, 1)), "scale is"),
        (steps.random_area_crop(0, (0, np.inf)), "scale is"),
        (steps.random_area_crop(0, ratio=(0, 1)), "ratio is"),
        (steps.zoom_out(0.5), "factor is 0.5"),
        (steps.zoom_out(2**24), "over the limit|too large"),
        (steps.zoom_out(2, [2, 0]), "place has 2"),
    ],
)
def test_bad_input(cpu_client, step, message):
    with pytest.raises(opwell.InvalidArgumentError, match=message):
        cpu_client.apply(noise((1, 5, 7, 3)), step)
