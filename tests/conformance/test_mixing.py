"""Erasing, noise, MixUp and CutMix, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from opwell import InvalidArgumentError, steps
from tests.support.data import noise
from tests.support.schemas import DTYPES

# An image's shape, and a box in it.
BOXES = [
    ((23, 37, 3), (3, 5, 11, 29)),
    ((16, 32, 3), (0, 0, 16, 32)),
    ((9, 2, 3), (4, 1, 5, 1)),
    ((5, 7, 3), (9, -4, 0, 3)),
    ((0, 7, 3), (0, 0, 0, 0)),
    ((300, 1, 3), (7, 0, 290, 1)),
]


def in_layout(items, channels_first):
    return [np.moveaxis(item, 2, 0) if channels_first else item for item in items]


def inside(box):
    top, left, height, width = box
    return np.s_[top : top + height, left : left + width]


@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize("dtype", DTYPES["cutmix"])
def test_erase_and_cutmix_change_only_the_box(guarded, dtype, channels_first):
    items, partners = ([noise(shape, dtype, seed) for shape, _ in BOXES] for seed in (0, 1))
    boxes = [box for _, box in BOXES]
    cases = [
        (steps.erase(boxes, 7, channels_first=channels_first), lambda *_: 7),
        (steps.erase(boxes, [1, 2, 3], channels_first=channels_first), lambda *_: [1, 2, 3]),
        (
            steps.cutmix(in_layout(partners, channels_first), boxes, channels_first),
            lambda partner, box: partner[inside(box)],
        ),
    ]
    for step, fill in cases:
        expected = [item.copy() for item in items]
        for item, partner, box in zip(expected, partners, boxes, strict=True):
            item[inside(box)] = fill(partner, box)
        actual = guarded.run(in_layout(items, channels_first), [step]).outputs[0]
        for ours, theirs in zip(actual, in_layout(expected, channels_first), strict=True):
            assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("dtype", DTYPES["mixup"])
def test_mixup_rounds_each_product_to_the_dtype(guarded, dtype):
    images, partners = noise((4, 19, 23, 3), dtype), noise((4, 19, 23, 3), dtype, 1)
    weights = np.array([0, 0.3, 0.85, 1])
    shares = np.float32([weights, 1 - weights]).reshape(2, -1, 1, 1, 1)
    products = np.float32([images, partners]) * shares
    total = (
        np.rint(products.sum(0)) if dtype == "uint8" else np.float32(products.astype(dtype)).sum(0)
    )
    actual = guarded.apply(images, steps.mixup(partners, weights))
    assert_array_equal(actual, total.astype(dtype), strict=True)


def philox(seed, count):
    """Philox-4x32-10 of the counters from 0, keyed by the bits of a float64."""
    keys = np.array([seed], np.float64).view(np.uint32).tolist()
    a, (b, c, d) = np.arange(count, dtype=np.uint64), np.zeros((3, count), np.uint64)
    for _ in range(10):
        high, low = np.divmod(
            [a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)], np.uint64(2**32)
        )
        a, b, c, d = (
            high[1] ^ b ^ np.uint64(keys[0]),
            low[1],
            high[0] ^ d ^ np.uint64(keys[1]),
            low[0],
        )
        keys = [(keys[0] + 0x9E3779B9) % 2**32, (keys[1] + 0xBB67AE85) % 2**32]
    return np.stack([a, b, c, d], 1).ravel()


def normals(seed, shape):
    count = int(np.prod(shape))
    for_radius, for_angle = np.int64(philox(seed, -(-count // 4))).reshape(-1, 2).T
    radius = np.sqrt(-2 * np.log(np.float32(for_radius // 2 + 1) / np.float64(2**31)))
    quarters = for_angle // 2**30 + ((for_angle + 2**29) % 2**30 - 2**29) / 2**30
    return (radius * np.exp(0.5j * np.pi * quarters)).view(np.float64)[:count].reshape(shape)


def test_the_reference_generator_gives_philoxs_published_answer():
    assert philox(0, 1).tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


def test_noise_is_normal_and_independent(guarded):
    seeds = [0, 1, 2**24 + 1, 2**24]
    actual = guarded.apply(np.zeros((4, 101, 99, 3), "f"), steps.gaussian_noise(seeds, 0, 1, False))
    assert_allclose(actual, [normals(seed, (101, 99, 3)) for seed in seeds], 0, 2e-5)
    assert stats.kstest(actual.ravel(), "norm").pvalue > 1e-3
    rows = [*actual.reshape(4, -1), *(np.roll(actual[0], lag).ravel() for lag in (1, 2, 4))]
    assert np.abs(np.corrcoef(rows) - np.eye(len(rows))).max() < 0.02


@pytest.mark.parametrize("clip", [True, False])
@pytest.mark.parametrize("dtype", DTYPES["gaussian_noise"])
def test_gaussian_noise_in_each_dtype(guarded, cpu_client, dtype, clip):
    levels = noise((1, 31, 33, 5))
    image = levels if dtype == "uint8" else np.float32(levels / 255).astype(dtype)
    step, added = steps.gaussian_noise(0.25, 0.1, 0.3, clip), 0.1 + 0.3 * normals(0.25, image.shape)
    actual = guarded.apply(image, step)
    assert actual.tobytes() == cpu_client.apply(image, step).tobytes()
    if dtype == "uint8":
        total = image + np.trunc(255 * added)
        assert np.mean(actual != (total.clip(0, 255) if clip else total % 256)) < 1e-3
    else:
        total = np.float32(image) + added
        tolerance = {"float32": 1e-6, "float16": 1e-3, "bfloat16": 8e-3}[dtype]
        assert_allclose(np.float32(actual), total.clip(0, 1) if clip else total, tolerance, 1e-5)


@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize("dtype", DTYPES["gaussian_noise"])
def test_erasing_with_noise(guarded, cpu_client, dtype, channels_first):
    images = noise((1, 3, 23, 37) if channels_first else (1, 23, 37, 3), dtype)
    box = np.s_[0, :, 3:14, 5:34] if channels_first else np.s_[0, 3:14, 5:34]
    step = steps.erase((3, 5, 11, 29), seed=5, noise=True, channels_first=channels_first)
    actual = guarded.apply(images, step).copy()
    assert actual.tobytes() == cpu_client.apply(images, step).tobytes()
    expected = normals(5, actual[box].shape)
    expected = np.trunc(expected) % 256 if dtype == "uint8" else expected
    assert_allclose(np.float32(actual[box]), expected, 8e-3, 1e-5)
    actual[box] = images[box]
    assert_array_equal(actual, images)


def test_a_random_box_keeps_to_its_bounds_in_either_layout(guarded):
    images, seeds = np.ones((200, 40, 60, 2), np.uint8), np.arange(200)
    erased = guarded.apply(images, steps.erase_random_box(seeds, (0.1, 0.2), (0.5, 1))) == 0
    heights, widths = erased.any((2, 3)).sum(1), erased.any((1, 3)).sum(1)
    assert_array_equal(erased.sum((1, 2, 3)), 2 * heights * widths)
    assert ((heights + 0.5) * (widths + 0.5) >= 240).all()
    assert ((heights - 0.5) * (widths - 0.5) <= 480).all()
    assert ((heights <= widths) & (heights + 0.5 >= (widths - 0.5) / 2)).all()
    assert erased.any(0)[[0, -1]].any(1).all(), "boxes reach the top and the bottom"
    step = steps.erase_random_box(seeds, (0.1, 0.2), (0.5, 1), channels_first=True)
    assert_array_equal(
        guarded.apply(np.moveaxis(images, 3, 1), step) == 0, np.moveaxis(erased, 3, 1)
    )
    assert guarded.apply(images, steps.erase_random_box(seeds, (1, 1))).all()


IMAGE = noise((1, 8, 9, 3))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (steps.erase([0, 0, 9, 1]), r"box is \[0, 0, 9, 1\]; it must be empty, or lie inside"),
        (steps.erase([-1, 0, 2, 2]), r"inside the image of \[8, 9\]"),
        (steps.erase([0, 0, -1, 0]), "it must be empty"),
        (steps.erase([0, 0, np.inf, 1]), "it must be empty"),
        (steps.erase([0, np.nan, 1, 1]), "must be whole"),
        (steps.erase([0, 0, 1, 1], [1, 2]), "value has 2 values"),
        (steps.erase_random_box(np.nan), "seed is nan"),
        (steps.erase_random_box(0, scale=(0.5, 0.2)), r"scale is \[0.5, 0.2\]"),
        (steps.erase_random_box(0, ratio=(0, 2)), r"ratio is \[0, 2\]"),
        (steps.gaussian_noise(0, sigma=-1), "sigma is -1"),
        (steps.gaussian_noise(0, mean=np.inf), "mean is inf"),
        (steps.mixup(IMAGE, 1.5), "weight is 1.5; it must be from 0 to 1"),
        (steps.mixup(np.float32(IMAGE), 0.5), "partner is float32"),
        (steps.cutmix(IMAGE[:, 1:], [0, 0, 1, 1]), r"partner is uint8\[7, 9, 3\]"),
        (steps.cutmix(IMAGE, [0, 0, 8, 9], True), r"inside the image of \[9, 3\]"),
    ],
)
def test_a_bad_argument_is_refused(guarded, step, message):
    with pytest.raises(InvalidArgumentError, match=message):
        guarded.apply(IMAGE, step)


def test_noise_needs_a_dtype_that_can_hold_it(guarded):
    with pytest.raises(InvalidArgumentError, match="int32; for noise it must be one of"):
        guarded.apply(np.int32(IMAGE), steps.erase([0, 0, 1, 1], noise=True))
