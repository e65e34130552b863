"""torchvision's colour ops against references in float64, and fused against separate steps."""

import colorsys
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps
from scipy import ndimage

import opwell
from opwell import InvalidArgumentError, steps
from tests.support.daemons import IMAGES
from tests.support.data import noise, rng

PHOTO = np.asarray(Image.open(IMAGES / "coffee.png").convert("RGB"))[100:167, 150:233]
DTYPES = ["uint8", "float32"]


def pictures(dtype):
    """Sizes on both sides of a GPU's tile, odd rows, grey images, and flat and empty ones."""
    items = [
        PHOTO,
        noise((64, 68, 3)),
        noise((37, 31, 1)) // 2 + 9,
        noise((1, 5, 3)),
        noise((3, 2, 1)),
        np.full((20, 16, 3), 77, np.uint8),
        np.zeros((0, 4, 3), np.uint8),
    ]
    return items if dtype == "uint8" else [np.float32(item / 255) for item in items]


def white_of(x):
    return 255 if x.dtype == np.uint8 else 1


def gray(x):
    if x.shape[2] == 1:
        return np.float64(x)
    exact = (x @ np.array([0.2989, 0.587, 0.114]))[..., None]
    return np.floor(exact) if x.dtype == np.uint8 else exact


def blended(x, other, factor):
    return np.clip(other + factor * (np.float64(x) - other), 0, white_of(x))


def hue(x, shift):
    def turned(pixel):
        h, s, v = colorsys.rgb_to_hsv(*pixel)
        return colorsys.hsv_to_rgb((h + shift) % 1, s, v)

    if x.shape[2] == 1:
        return x
    pixels = [turned(pixel) for pixel in np.float64(x).reshape(-1, 3).tolist()]
    return np.reshape(pixels, x.shape) * (255.999 / 255 if x.dtype == np.uint8 else 1)


def gamma(x, power, gain):
    unit = np.clip(gain * (np.float64(x) / white_of(x)) ** power, 0, 1)
    return unit * (255.999 if x.dtype == np.uint8 else 1)


def autocontrast(x):
    low, span = x.min((0, 1)), np.float64(np.ptp(x, (0, 1)))
    return np.where(span > 0, (x - low) * (white_of(x) / np.where(span > 0, span, 1)), x)


def equalize(x):
    levels = x if x.dtype == np.uint8 else np.uint8(x * np.float32(255.999))
    planes = [ImageOps.equalize(Image.fromarray(plane)) for plane in np.moveaxis(levels, 2, 0)]
    return np.stack(planes, 2) / (255 / white_of(x))


def sharpness(x, factor):
    kernel = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]])[..., None] / 13
    blur, result = ndimage.correlate(np.float64(x), kernel), np.float64(x)
    blur = np.rint(blur) if x.dtype == np.uint8 else blur
    result[1:-1, 1:-1] = blended(x, blur, factor)[1:-1, 1:-1]
    return result


def blur(x, radii, sigma):
    result = ndimage.gaussian_filter(np.float64(x), sigma, mode="mirror", radius=radii, axes=(0, 1))
    return np.rint(result) if x.dtype == np.uint8 else result


def posterize(x, bits):
    if x.dtype == np.uint8:
        return x >> (8 - bits) << (8 - bits) if bits else np.zeros_like(x)
    return np.minimum(np.floor(x * 2**bits), 2**bits - 1) / 2**bits


# Each has a step, its reference, and whether uint8 must equal that exactly.
CASES = {
    "brightness": (steps.adjust_brightness(1.375), lambda x: blended(x, 0, 1.375), True),
    "contrast": (steps.adjust_contrast(1.6), lambda x: blended(x, gray(x).mean(), 1.6), False),
    "saturation": (steps.adjust_saturation(0.3), lambda x: blended(x, gray(x), 0.3), False),
    "hue": (steps.adjust_hue(0.13), lambda x: hue(x, 0.13), False),
    "hue backwards": (steps.adjust_hue(-0.5), lambda x: hue(x, -0.5), False),
    "gamma": (steps.adjust_gamma(2.2), lambda x: gamma(x, 2.2, 1), True),
    "gamma with gain": (steps.adjust_gamma(0.4, 1.3), lambda x: gamma(x, 0.4, 1.3), True),
    "invert": (steps.invert(), lambda x: white_of(x) - x, True),
    "posterize": (steps.posterize(3), lambda x: posterize(x, 3), True),
    "posterize to nothing": (steps.posterize(0), lambda x: posterize(x, 0), True),
    "solarize": (
        steps.solarize(0.41, units="fractions"),
        lambda x: np.where(x >= 0.41 * white_of(x), white_of(x) - x, x),
        True,
    ),
    "autocontrast": (steps.autocontrast(), autocontrast, False),
    "equalize": (steps.equalize_histogram(), equalize, True),
    "grayscale": (steps.grayscale(), gray, False),
    "grayscale in 3": (steps.grayscale(3), lambda x: gray(x).repeat(3, 2), False),
    "grayscale in as many": (steps.grayscale(0), lambda x: gray(x).repeat(x.shape[2], 2), False),
    "to rgb": (steps.grayscale_to_rgb(), lambda x: x.repeat(3 // x.shape[2], 2), True),
    "permute": (
        steps.permute_channels([2, 0, 1]),
        lambda x: x[..., [2, 0, 1]] if x.shape[2] == 3 else x,
        True,
    ),
    "sharpen": (steps.adjust_sharpness(1.75), lambda x: sharpness(x, 1.75), True),
    "soften": (steps.adjust_sharpness(0.25), lambda x: sharpness(x, 0.25), True),
    "blur": (steps.gaussian_blur(9, 1.7), lambda x: blur(x, (4, 4), 1.7), False),
    "narrow blur": (steps.gaussian_blur(23, 0.45), lambda x: blur(x, (11, 11), 0.45), False),
    "wide blur": (steps.gaussian_blur(23, 2), lambda x: blur(x, (11, 11), 2), False),
    "oblong blur": (steps.gaussian_blur((3, 13), (1, 3)), lambda x: blur(x, (1, 6), (1, 3)), False),
}


def results(client, items, *chain):
    return list(client.run(items, chain).outputs[0])


def assert_same_bits(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert_array_equal(ours.view(f"u{ours.itemsize}"), theirs.view(f"u{ours.itemsize}"))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("case", CASES)
def test_each_op_follows_its_reference_and_the_cpu(guarded, cpu_client, case, dtype):
    step, reference, is_exact = CASES[case]
    items = pictures(dtype)
    actual = results(guarded, items, step)
    assert_same_bits(actual, results(cpu_client, items, step))
    for item, result in zip(items[:-1], actual, strict=False):
        expected = reference(item)
        assert (result.dtype, result.shape) == (item.dtype, expected.shape)
        if dtype == "float32":
            assert_allclose(result, expected, 0, 2e-6)
            continue
        errors = np.abs(result - np.floor(np.float64(expected)))
        assert errors.max() <= (0 if is_exact else 1)
        # A level differs only where float32 and float64 round to opposite sides of a whole number.
        assert item is not PHOTO or errors.mean() < 0.1


def test_grey_of_white_is_254_and_solarize_includes_its_threshold(guarded):
    assert guarded.apply(np.full((1, 1, 1, 3), 255, np.uint8), steps.grayscale()).item() == 254
    levels = np.uint8([99, 100, 101]).reshape(1, 1, 3, 1).repeat(2, 0)
    result = guarded.apply(levels, steps.solarize([100, 100.5]))
    assert result.reshape(2, 3).tolist() == [[99, 155, 154], [99, 100, 154]]


def test_gamma_of_floats_is_correctly_rounded_nearly_everywhere(guarded):
    values = np.float32(np.exp(rng("gamma").uniform(-100, 5, 3000)))
    values = np.append(values, np.float32([0, 1, np.inf, np.nan, -0.5])).reshape(1, 1, -1, 1)
    for power in np.float32([0, 0.3, 1, 2, 3, 7.7]):
        with np.errstate(all="ignore"):
            expected = np.float32(np.float64(values) ** np.float64(power))
        assert_allclose(guarded.apply(values, steps.adjust_gamma(power)), expected, 1.2e-7, 2e-45)


@pytest.mark.parametrize("dtype", DTYPES)
def test_color_jitter_runs_its_adjustments_in_each_items_order(guarded, dtype):
    single = [
        steps.adjust_brightness(1.3),
        steps.adjust_contrast(0.6),
        steps.adjust_saturation(1.7),
        steps.adjust_hue(0.1),
    ]
    orders = np.array(list(itertools.permutations(range(4))))
    images = pictures(dtype)[0][None, :9, :20].repeat(len(orders), 0)
    jittered = guarded.apply(images, steps.color_jitter(1.3, 0.6, 1.7, 0.1, orders))
    for order, result in zip(orders, jittered, strict=True):
        expected = images[:1]
        for index in order:
            expected = guarded.apply(expected, single[index])
        assert_array_equal(result, expected[0])
    by_rank = guarded.apply(images, steps.color_jitter(1.3, 0.6, 1.7, 0.1, orders**2 / 11 + 0.05))
    assert_array_equal(by_rank, jittered)


ENDINGS = [
    [],
    [steps.flip()],
    [steps.flip(1, 1), steps.invert()],
    [steps.normalize(0.4, 0.2, scale=0.5)],
    [steps.normalize(0.4, 0.2, dtype="float16", channels_first=True)],
    [steps.flip(0, 1), steps.normalize(0.4, 0.2, dtype="bfloat16"), steps.flip()],
    [steps.flip(), steps.normalize(0.4, 0.2, channels_first=True)],
    [steps.grayscale_to_rgb(), steps.normalize([1, 2, 3], [4, 5, 6], dtype="float16")],
    [steps.grayscale_to_rgb(), steps.normalize([1, 2, 3], [4, 5, 6], channels_first=True)],
    [steps.grayscale_to_rgb(), steps.adjust_hsv_in_yiq(0.3)],
    [steps.flip(), steps.channels_first()],
    [steps.to_dtype("float32", scale=True), steps.normalize(0.4, 0.2), steps.channels_first()],
    [steps.to_dtype("float16", scale=True)],
    [steps.normalize(0.1, 2), steps.adjust_contrast(0.5)],
]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("seed", range(2 * len(ENDINGS)))
def test_fused_steps_give_the_bits_of_separate_ones(guarded, cpu_client, seed, dtype):
    random = rng(("chains", seed))
    names = [name for name in CASES if "blur" not in name]
    chosen = random.choice(names, random.choice([1, 2, 3, 5, 12]))
    chain = [CASES[name][0] for name in chosen] + ENDINGS[seed % len(ENDINGS)]
    expected = items = pictures(dtype)
    for step in chain:
        expected = results(cpu_client, expected, step)
    assert_same_bits(results(guarded, items, *chain), expected)


def test_a_program_that_is_full_continues_in_another_launch(guarded):
    image = PHOTO[None, :8, :8]
    result = guarded.apply(image, *[steps.permute_channels([1, 2, 0])] * 19)
    assert_array_equal(result, image[..., [1, 2, 0]])


@pytest.mark.parametrize("dtype", DTYPES)
def test_items_of_one_batch_take_different_ops(guarded, dtype):
    chain = [CASES[name][0] for name in ("brightness", "hue", "contrast", "equalize", "sharpen")]
    images = pictures(dtype)[0][None].repeat(len(chain) + 1, 0)
    chosen = np.eye(len(images))
    skipping = [
        opwell.Step(step.op, step.attrs, {**step.args, "when": when})
        for step, when in zip(chain, chosen, strict=False)
    ]
    expected = [guarded.apply(images[:1], step)[0] for step in chain]
    assert_array_equal(guarded.apply(images, *skipping), [*expected, images[0]])


def test_statistics_cover_an_image_of_many_bands(guarded):
    image = np.full((1, 300, 301, 3), 100, np.uint8)
    image[0, 0, 0], image[0, -1, -1], image[0, 150:, :150] = 50, 152, 120
    assert_allclose(guarded.apply(image, steps.autocontrast())[0], autocontrast(image[0]), 0, 1)
    assert_array_equal(guarded.apply(image, steps.equalize_histogram())[0], equalize(image[0]))
    assert (guarded.apply(image, steps.adjust_contrast(0)) == int(gray(image[0]).mean())).all()


def test_nan_spreads_as_in_torchvision_and_wild_floats_do_no_harm(guarded):
    image = pictures("float32")[0][None, :6, :6].copy()
    image[0, 2, 2, 1] = np.nan
    assert np.isnan(guarded.apply(image, steps.adjust_brightness(2))).sum() == 1
    assert np.isnan(guarded.apply(image, steps.adjust_contrast(0.5))).all()
    spoiled = np.isnan(guarded.apply(image, steps.autocontrast()))
    assert spoiled[..., 1].all()
    assert not spoiled[..., ::2].any()
    image[0, 0, :4, 0] = np.inf, -np.inf, 1e38, -1e38
    for step, _, _ in CASES.values():
        assert guarded.apply(image, step).shape[:3] == image.shape[:3]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (steps.adjust_brightness(-1), "factor is -1; it must be finite, and 0 or more"),
        (steps.adjust_contrast(np.nan), "factor is nan"),
        (steps.adjust_saturation(1e300), "factor is 1e.300"),
        (steps.adjust_sharpness(np.inf), "factor is inf"),
        (steps.adjust_hue(0.75), "shift is 0.75; it must be from -0.5 to 0.5"),
        (steps.adjust_gamma(-2), "gamma is -2"),
        (steps.adjust_gamma(1, np.nan), "gain is nan; it must be finite"),
        (steps.posterize(9), "bits is 9; it must be from 0 to 8"),
        (steps.posterize(2.5), "bits has 2.5; it must be whole"),
        (steps.solarize(256), "threshold is 256; it must be at most 255"),
        (steps.solarize(128, units="fractions"), "threshold is 128; it must be at most 1"),
        (steps.grayscale(2), "channels is 2"),
        (steps.color_jitter(hue=1), "hue is 1"),
        (steps.color_jitter(order=[0, 1, 1, 3]), "each number from 0 to 3 once"),
        (steps.permute_channels([1, 2, 3]), "each number from 0 to 2 once"),
        (steps.permute_channels([0.5, np.nan, 0]), "permutation is nan"),
        (steps.gaussian_blur(4), r"kernel_size is \[4, 4\]; it must be odd"),
        (steps.gaussian_blur(3, np.nan), "sigma is nan"),
    ],
)
def test_a_bad_argument_is_refused(guarded, step, message):
    with pytest.raises(InvalidArgumentError, match=message):
        guarded.apply(PHOTO[None], step)


@pytest.mark.parametrize("step", [steps.invert(), steps.adjust_sharpness(2)], ids=lambda x: x.op)
def test_a_bad_image_is_refused(guarded, step):
    with pytest.raises(InvalidArgumentError, match="4 channels; it must have 1 or 3"):
        guarded.apply(noise((1, 5, 5, 4)), step)
    with pytest.raises(InvalidArgumentError, match="dtype is int16"):
        guarded.apply(noise((1, 5, 5, 3), "int16"), step)
