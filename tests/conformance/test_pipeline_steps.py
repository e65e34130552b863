"""crop, flip and normalize against NumPy, and fused chains against their steps one by one."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import opwell
from opwell import steps
from tests.support.daemons import Daemon
from tests.support.data import noise, rng


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "int32", "int64"])
@pytest.mark.parametrize("channels", [1, 3, 5])
def test_crop_and_flip(guarded, dtype, channels):
    images = noise((2, 9, 11, channels), dtype)
    first, second = guarded.run(images, [steps.crop([[1, 2, 3, 4], [0, 10, 9, 1]])]).outputs[0]
    assert_array_equal(first, images[0, 1:4, 2:6], strict=True)
    assert_array_equal(second, images[1, :, 10:], strict=True)
    flipped = guarded.apply(images, steps.flip([True, False], [False, True]))
    assert_array_equal(flipped, [images[0, :, ::-1], images[1, ::-1]], strict=True)


@pytest.mark.parametrize("channels", [1, 2, 3, 5, 7, 8, 15, 16, 17])
def test_flipping_pixels_of_any_size(guarded, channels):
    images = [noise((2, width, channels)) for width in (1, 2, 5, 6, 16, 17, 50)]
    for result, image in zip(guarded.run(images, [steps.flip()]).outputs[0], images, strict=True):
        assert_array_equal(result, image[:, ::-1])
    chain = [steps.flip(), steps.normalize(dtype="float16", channels_first=True)]
    for result, image in zip(guarded.run(images, chain).outputs[0], images, strict=True):
        assert_array_equal(result, np.moveaxis(image[:, ::-1], 2, 0))


@pytest.mark.parametrize(
    ("box", "units", "rows", "columns"),
    [
        ([0.25, 0, 0.5, 1], "fractions", (5, 15), (0, 40)),
        ([0.999, 0, 0.001, 0.001], "fractions", (19, 20), (0, 1)),
        ([0.5, 0.5, 10, 9], "placed", (5, 15), (15, 24)),
        ([1, 0, 10, 40], "placed", (10, 20), (0, 40)),
        ([0.999, 0.001, 19, 39], "placed", (1, 20), (0, 39)),
        ([0, 1, 1 / 8, 1], "area", (0, 10), (30, 40)),
        ([0, 0, 1, 0.5], "area", (0, 20), (0, 10)),
    ],
)
def test_boxes_that_do_not_know_the_size(cpu_client, box, units, rows, columns):
    image = noise((1, 20, 40, 1))
    expected = image[:, slice(*rows), slice(*columns)]
    assert_array_equal(cpu_client.apply(image, steps.crop(box, units)), expected)


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "uint16", "int32", "float16", "float32", "float64"]
)
@pytest.mark.parametrize("to", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("channels", [1, 3, 6])
def test_normalize(guarded, dtype, to, channels):
    images, mean = noise((2, 5, 77, channels), dtype), np.arange(channels, dtype=np.float32)
    with np.errstate(over="ignore"):
        expected = ((np.float32(images) * np.float32(1 / 255) - mean) / np.float32(0.3)).astype(to)
    for first in (False, True):
        result = guarded.apply(images, steps.normalize(mean, 0.3, 1 / 255, to, first))
        assert_array_equal(result, np.moveaxis(expected, 3, 1) if first else expected, strict=True)


@pytest.mark.parametrize(
    ("method", "pillows"), [("bilinear", Image.BILINEAR), ("bicubic", Image.BICUBIC)]
)
def test_an_antialiased_resize_is_pillows(guarded, method, pillows):
    image = noise((301, 203), "float32") + 128
    expected = np.array(Image.fromarray(image).resize((260, 37), pillows))
    batch, step = image[None, ..., None], steps.resize((37, 260), method, antialias=True)
    np.testing.assert_allclose(guarded.apply(batch, step)[0, ..., 0], expected, atol=0.02)
    step = steps.resize((37, 260), method, antialias=True, dtype="uint8")
    assert np.abs(guarded.apply(batch, step)[0, ..., 0] - expected).max() < 0.52


def test_cover_keeps_the_aspect_ratio(cpu_client):
    step = steps.resize(20, preserve_aspect_ratio="cover")
    assert cpu_client.apply(noise((1, 30, 45, 3)), step).shape == (1, 20, 30, 3)


def random_step(random):
    def one(*options):
        return options[random.randint(len(options))]

    return one(
        lambda: steps.crop([*random.uniform(0, 0.3, 2), *random.uniform(0.4, 0.7, 2)], "fractions"),
        lambda: steps.resize(
            random.randint(3, 50, 2),
            one("nearest", "bilinear", "bicubic"),
            antialias=one(False, True),
            dtype=one(None, "uint8", "float16", "bfloat16"),
        ),
        lambda: steps.flip(random.randint(0, 2, 3), one(0, 1)),
        lambda: steps.normalize([1, 2, 3], one(7, [2, 3, 5]), dtype=one("float32", "float16")),
        lambda: steps.adjust_hsv_in_yiq(random.uniform(-1, 1, 3), 1.3, 0.9),
        lambda: steps.rotate(
            random.uniform(-1, 1, 3), one("nearest", "bilinear"), one("constant", "reflect")
        ),
        lambda: steps.shear_x(0.2, [1, 2, 3]),
    )()


@pytest.mark.parametrize("seed", range(40))
def test_a_fused_chain_equals_its_steps_one_by_one(guarded, seed):
    random = rng(seed)
    dtype = ("uint8", "uint8", "float32", "int32")[seed % 4]
    for _ in range(5):
        images = [noise((*random.randint(1, 70, 2), 3)).astype(dtype) for _ in range(3)]
        chain = [random_step(random) for _ in range(random.randint(2, 6))]
        if random.rand() < 0.5:
            chain.append(steps.normalize(3, 2, dtype="bfloat16", channels_first=True))
        results = guarded.run(images, chain).outputs[0]
        middle = guarded.run(images, chain, outputs=[(0, ""), ""]).outputs
        expected = images
        for step in chain:
            expected = list(guarded.run(expected, [step]).outputs[0])
            if step is chain[0]:
                assert [x.tobytes() for x in middle[0]] == [x.tobytes() for x in expected]
        for found in (results, middle[1]):
            for result, want in zip(found, expected, strict=True):
                assert_array_equal(result, want, strict=True)


def test_fused_steps_need_no_memory_between_them(device):
    image = noise((1, 250, 250, 3))
    small = steps.crop([0, 0, 4, 4])
    with (
        Daemon("--device-memory=1MiB", device=device) as daemon,
        opwell.Client(daemon.address) as client,
    ):
        assert client.apply(image, steps.resize(4000), steps.flip(), small).shape == (1, 4, 4, 3)
        turn, to_floats = steps.rotate(0.1), steps.normalize()
        assert client.apply(image, turn, steps.flip(), to_floats).dtype == np.float32
        with pytest.raises(opwell.InvalidArgumentError, match="device memory"):
            client.run(image, [turn, to_floats], outputs=[(0, ""), ""])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (steps.crop([0, 0, 6, 2]), r"box is \[0, 0, 6, 2\]; .* inside the image of \[5, 7\]"),
        (steps.crop([0.5, 0, 1, 1]), "whole pixels"),
        (steps.crop([0, 0, np.nan, 1], "fractions"), "box is"),
        (steps.crop([2, 0, 1, 1], "placed"), "box is"),
        (steps.crop([0, 0, 9, 1], "placed"), "box is"),
        (steps.crop([0, 0, 0, 1], "area"), "must be positive"),
        (steps.crop([0, 0, np.inf, np.inf], "area"), "box is"),
        (steps.resize(0), r"size is \[0, 0\]"),
        (steps.resize(2**24), "over the limit|too large"),
        (steps.resize(4, "lanczos3"), "nearest, bilinear, bicubic"),
        (steps.normalize([1, 2]), "mean has 2 values"),
        (steps.normalize(0, [1, 0, 1]), "std has a 0"),
        (steps.normalize(dtype="uint8"), 'dtype is "uint8"'),
    ],
)
def test_bad_input(cpu_client, step, message):
    with pytest.raises(opwell.InvalidArgumentError, match=message):
        cpu_client.apply(noise((1, 5, 7, 3)), step)
