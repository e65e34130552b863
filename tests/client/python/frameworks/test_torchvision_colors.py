"""The converted colour, filter and erasing transforms, against torchvision itself."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import stats

from opwell import InvalidArgumentError, Pipeline, default_client, steps
from opwell._torchvision import convert
from tests.client.python.frameworks.torchvision_reference import (
    as_tensor,
    assert_same_distribution,
    reference,
    v1,
    v2,
)
from tests.support.daemons import IMAGES
from tests.support.data import noise

PHOTO = np.asarray(Image.open(IMAGES / "coffee.png").convert("RGB"))[60:180, 150:290]
PICTURES = [PHOTO, noise((64, 65, 3)), noise((40, 33, 1)) // 2 + 9]
# Its pixels tell a jitter's amounts and order apart.
SWATCH = np.uint8([[[120, 60, 30], [20, 90, 140]], [[100, 110, 40], [200, 180, 190]]])
VERSIONS = pytest.mark.parametrize("version", [v1, v2], ids=["v1", "v2"])
DRAWS = 600


@pytest.fixture
def client():
    """One transport is enough here."""
    return default_client()


def converted(client, transform, images):
    """Channels-first, as torchvision's."""
    outputs = convert(transform).run(images, seed=0, client=client).outputs[0]
    return [np.moveaxis(image, 2, 0) for image in outputs]


def both(client, transform, image, count=DRAWS):
    images = image[None].repeat(count, 0)
    return np.array(converted(client, transform, images)), np.array(reference(transform, images))


# A class, arguments that leave nothing to chance, and the levels by which it may differ from v2.
PINNED = [
    ("ColorJitter", {"brightness": (1.37, 1.37)}, 0),
    ("ColorJitter", {"contrast": (0.625, 0.625)}, 0),
    ("ColorJitter", {"saturation": (1.8125, 1.8125)}, 0),
    ("ColorJitter", {"hue": (-0.11, -0.11)}, 0),
    ("ColorJitter", {}, 0),
    ("Grayscale", {}, 0),
    ("Grayscale", {"num_output_channels": 3}, 0),
    ("RandomGrayscale", {"p": 1}, 0),
    ("RGB", {}, 0),
    ("RandomInvert", {"p": 1}, 0),
    ("RandomPosterize", {"bits": 3, "p": 1}, 0),
    ("RandomSolarize", {"threshold": 0.6, "p": 1}, 0),
    ("RandomAutocontrast", {"p": 1}, 0),
    ("RandomEqualize", {"p": 1}, 0),
    ("RandomAdjustSharpness", {"sharpness_factor": 1.9, "p": 1}, 0),
    ("RandomAdjustSharpness", {"sharpness_factor": 0.1, "p": 1}, 0),
    ("GaussianBlur", {"kernel_size": (5, 9), "sigma": 1.4}, 1),
    ("GaussianBlur", {"kernel_size": 23, "sigma": 1.9}, 1),
    ("GaussianNoise", {"mean": -0.2, "sigma": 0}, 0),
    ("GaussianNoise", {"mean": 0.3, "sigma": 0, "clip": False}, 0),
]


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize(
    ("version", "name", "options", "levels"),
    [
        pytest.param(version, *case, id=f"{label}-{case[0]}-{case[1]}")
        for (label, version), case in itertools.product([("v1", v1), ("v2", v2)], PINNED)
        if hasattr(version, case[0])
    ],
)
def test_values(client, version, name, options, levels, dtype):
    transform, is_integer_op = getattr(version, name)(**options), "ize" in name or "Invert" in name
    images = PICTURES if dtype == "uint8" else [np.float32(image / 255) for image in PICTURES]
    # On tensors, v1 cannot posterize or equalize floats, or give a grey image three channels.
    needs_v2 = "num_output_channels" in options or (is_integer_op and dtype == "float32")
    judge = getattr(v2, name)(**options) if needs_v2 else transform
    levels = levels if version is v2 or is_integer_op else 1
    for ours, theirs in zip(
        converted(client, transform, images), reference(judge, images), strict=True
    ):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert_allclose(np.float32(ours), theirs, 0, levels if dtype == "uint8" else 2e-6)


@pytest.mark.parametrize(
    ("name", "amounts"),
    [
        ("adjust_brightness", np.linspace(0.01, 1.99, 31)),
        ("adjust_contrast", np.linspace(0.01, 1.99, 31)),
        ("adjust_saturation", np.linspace(0.01, 1.99, 31)),
        ("adjust_sharpness", np.linspace(0.01, 1.99, 31)),
        ("adjust_hue", np.linspace(-0.5, 0.5, 31)),
        ("adjust_gamma", np.linspace(0, 3, 31)),
        ("solarize", np.linspace(255, 0, 31)),
        ("posterize", np.arange(9)),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_every_magnitude_gives_torchvisions_levels(client, name, amounts):
    for image in PICTURES:
        ours = client.apply(image[None].repeat(len(amounts), 0), getattr(steps, name)(amounts))
        theirs = [getattr(v2.functional, name)(as_tensor(image), x) for x in amounts.tolist()]
        assert_array_equal(np.moveaxis(ours, 3, 1), np.stack(theirs))


@VERSIONS
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("RandomGrayscale", {}),
        ("RandomInvert", {}),
        ("RandomPosterize", {"bits": 2}),
        ("RandomSolarize", {"threshold": 100}),
        ("RandomAutocontrast", {}),
        ("RandomEqualize", {}),
        ("RandomAdjustSharpness", {"sharpness_factor": 2}),
    ],
    ids=str,
)
def test_each_image_is_changed_with_probability_p(client, version, name, options):
    image = noise((20, 20, 3)) // 2
    ours = converted(client, getattr(version, name)(p=0.3, **options), image[None].repeat(DRAWS, 0))
    changed = (np.array(ours) != np.moveaxis(image, 2, 0)).any((1, 2, 3))
    assert stats.binomtest(int(changed.sum()), DRAWS, 0.3).pvalue > 1e-3


def assert_alike_in_a_few_pixels(ours, theirs):
    for index in (0, 1, 6, 11):
        assert_same_distribution(
            ours.reshape(len(ours), -1)[:, index], theirs.reshape(len(ours), -1)[:, index]
        )


@VERSIONS
def test_color_jitter_draws_as_torchvision(client, version):
    assert_alike_in_a_few_pixels(
        *both(client, version.ColorJitter(1.2, (0.5, 1), 0.8, 0.2), SWATCH)
    )


def assert_same_outcomes(ours, theirs, at_least):
    """For a transform with few possible results: the same ones, about as often."""
    kinds, indices = np.unique(np.concatenate([ours, theirs]), axis=0, return_inverse=True)
    counts = np.array([np.bincount(x, minlength=len(kinds)) for x in indices.reshape(2, -1)])
    assert len(kinds) >= at_least
    assert counts.all()
    assert stats.chi2_contingency(counts).pvalue > 1e-3


def test_color_jitter_shuffles_its_order(client):
    pinned = [(x, x) for x in (1.75, 0.5, 1.5, 0.125)]
    assert_same_outcomes(*both(client, v2.ColorJitter(*pinned), SWATCH), at_least=20)


def test_photometric_distort(client):
    assert_alike_in_a_few_pixels(*both(client, v2.RandomPhotometricDistort(), SWATCH))
    pinned = [(x, x) for x in (1.75, 0.5, 1.5, 0.125)]
    ours, theirs = both(client, v2.RandomPhotometricDistort(*pinned, p=1), SWATCH, 300)
    assert_same_outcomes(ours, theirs, at_least=12)


def test_channel_permutation(client):
    assert_same_outcomes(*both(client, v2.RandomChannelPermutation(), SWATCH), at_least=6)
    assert_array_equal(*both(client, v2.RandomChannelPermutation(), SWATCH[..., :1], 2))


@VERSIONS
def test_gaussian_blur_draws_one_sigma_for_both_axes(client, version):
    dot = np.pad(np.ones((1, 1, 1), np.float32), [(4, 4), (4, 4), (0, 0)])
    ours, theirs = both(client, version.GaussianBlur(7, (0.3, 2)), dot)
    assert_same_distribution(ours[:, 0, 4, 4], theirs[:, 0, 4, 4])
    assert_allclose(ours, ours.swapaxes(2, 3), 0, 1e-7)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_gaussian_noise(client, dtype):
    image = np.full((30, 30, 3), 200 if dtype == "uint8" else 0.8, dtype)
    ours, theirs = both(client, v2.GaussianNoise(0.05, 0.2), image, 8)
    assert_same_distribution(ours, theirs)
    assert (ours[0] != ours[1]).mean() > 0.5


def boxes_of(erased):
    """Each image's top, left, height and width."""
    rows, columns = erased.any((1, 3)), erased.any((1, 2))
    return rows.argmax(1), columns.argmax(1), rows.sum(1), columns.sum(1)


@VERSIONS
@pytest.mark.parametrize(
    ("shape", "options"),
    [((40, 56, 3), {"value": (1, 2, 3)}), ((12, 70, 1), {"p": 0.9, "scale": (0.1, 0.6)})],
    ids=["defaults", "most tries fail"],
)
def test_random_erasing_samples_as_torchvision(client, version, shape, options):
    ours, theirs = both(client, version.RandomErasing(**options), np.full(shape, 9, np.uint8))
    for own, other in zip(boxes_of(ours != 9), boxes_of(theirs != 9), strict=True):
        assert_same_distribution(own, other)
    assert_array_equal(ours.min((0, 2, 3)), theirs.min((0, 2, 3)))


@VERSIONS
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_random_erasing_with_noise(client, version, dtype):
    transform = version.RandomErasing(1, value="random")
    ours, theirs = both(client, transform, np.full((20, 20, 3), 99, dtype), 40)
    assert_same_distribution(ours[ours != 99], theirs[theirs != 99])


def test_random_erasing_follows_an_earlier_change_of_layout(client):
    images, erasing = noise((6, 30, 40, 3)), Pipeline().random_erasing(1, value=(1, 2, 3))
    expected = Pipeline().normalize().then(erasing)(images, seed=1, client=client)
    planar = Pipeline().normalize(channels_first=True)
    for pipeline in (planar.then(erasing), planar.random_erasing(1, value=(1, 2, 3))):
        assert_array_equal(pipeline(images, seed=1, client=client), np.moveaxis(expected, 3, 1))
    assert (expected != images).any((1, 2, 3)).all()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Pipeline().color_jitter(-0.1), "brightness is -0.1; a single number must be"),
        (lambda: Pipeline().color_jitter(contrast=(2, 1)), r"contrast has the bounds \[2.0, 1.0\]"),
        (lambda: Pipeline().color_jitter(saturation=np.inf), "finite and at least 0"),
        (lambda: Pipeline().color_jitter(hue=0.6), "from -0.5 to 0.5"),
        (lambda: Pipeline().random_erasing(1.5), "p is 1.5"),
        (lambda: Pipeline().random_erasing(scale=(0, 2)), "scale has the bounds"),
        (lambda: Pipeline().random_erasing(ratio=(0, 2)), "it must be positive"),
        (lambda: Pipeline().random_erasing(value="noise"), 'numbers or "random"'),
        (lambda: convert(v2.Grayscale(2)), "Grayscale: num_output_channels is 2"),
        (lambda: convert(v2.RandomPosterize(9)), "RandomPosterize: bits is 9"),
    ],
)
def test_a_mistake_is_refused_where_it_is_made(build, message):
    with pytest.raises(InvalidArgumentError, match=message):
        build()
