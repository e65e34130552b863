"""affine, perspective and elastic. The framework tests hold them to torchvision's bits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwell
from opwell import steps
from tests.conformance import grid_reference as reference
from tests.support.data import noise, rng
from tests.support.schemas import DTYPES

# Half a step of the dtype, and what float32 coordinates cost at the steepest slope.
TOLERANCES = {"uint8": 0.53, "uint16": 8, "float16": 0.06, "bfloat16": 0.28, "float32": 0.02}
# The last is more than one tile each way, and more than one run of a row.
SIZES = [(2, 2), (3, 37), (37, 3), (13, 17), (19, 261)]
every_op = pytest.mark.parametrize("op", ["affine", "perspective", "elastic"])
every_interpolation = pytest.mark.parametrize("how", ["nearest", "bilinear"])


def random_warp(op, how, fill):
    """A step for images of SIZES, where each is sampled, and the motions."""
    random, count = rng(op), len(SIZES)
    if op == "elastic":
        seeds = [0, 1, 2**24 + 1, 2**40, 2**53 - 1]
        alphas, sigmas = random.uniform(5, 40, (count, 2)), random.uniform(0.3, 4, (count, 2))
        sigmas[1, 0] = sigmas[3] = 0
        points = map(reference.elastic_sources, seeds, alphas, sigmas, SIZES)
        motions = np.full((count, 3, 3), np.nan)
        return steps.elastic(seeds, alphas, sigmas, how, fill), list(points), motions
    if op == "affine":
        angles, scales = np.float32(random.uniform([-180, 0.6], [180, 1.6], (count, 2))).T
        shifts, shears = random.uniform(-2, 2, (count, 2)), random.uniform(-25, 25, (count, 2))
        centers = random.uniform(0.3, 0.7, (count, 2))
        step = steps.affine(angles, shifts, scales, shears, centers, how, fill)
        pixels = centers * np.flip(SIZES, 1)
        parts = np.float64(angles), shifts, np.float64(scales), shears, pixels
        motions = list(map(reference.affine_motion, *parts))
    else:
        insets = random.uniform(-0.05, 0.12, (count, 8)) * np.tile(np.flip(SIZES, 1), 4)
        step = steps.perspective(insets, how, fill)
        motions = list(map(reference.perspective_motion, SIZES, insets))
    return step, list(map(reference.sources, motions, SIZES)), motions


def run_on_both(guarded, cpu_client, images, step):
    results, on_cpu = (client.run(images, [step]).outputs[0] for client in (guarded, cpu_client))
    assert [x.tobytes() for x in results] == [x.tobytes() for x in on_cpu]
    return results


@every_op
@pytest.mark.parametrize("dtype", DTYPES["affine"])
def test_nearest(guarded, cpu_client, op, dtype):
    for channels, fill in ((1, 7), (3, None), (3, [1, 2, 3]), (4, [1, 0, 3, 4])):
        images = [noise((*size, channels), dtype) for size in SIZES]
        step, points, _ = random_warp(op, "nearest", fill)
        results = run_on_both(guarded, cpu_client, images, step)
        for result, image, sources in zip(results, images, points, strict=True):
            expected, is_tie = reference.nearest(image, sources, fill)
            assert is_tie.mean() < 0.05
            assert result[~is_tie].tobytes() == expected[~is_tie].tobytes()


@every_op
@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_bilinear(guarded, cpu_client, op, dtype, channels):
    images = [noise((*size, channels), dtype) for size in SIZES]
    for fill in (None, 7, np.arange(channels) + 1):
        step, points, _ = random_warp(op, "bilinear", fill)
        results = run_on_both(guarded, cpu_client, images, step)
        for result, image, sources in zip(results, images, points, strict=True):
            expected = reference.bilinear(image, sources, fill)
            assert_allclose(np.float64(result), expected, 0, TOLERANCES[dtype])


@every_op
def test_motions(cpu_client, op):
    step, _, motions = random_warp(op, "nearest", None)
    images = [noise((*size, 1)) for size in SIZES]
    geometry = cpu_client.run(images, [step], outputs=["geometry"]).outputs[0].dense()
    assert_allclose(geometry[:, :9].reshape(-1, 3, 3), motions, 1e-9, 1e-9)
    assert_array_equal(geometry[:, 9:], SIZES)


@every_op
@every_interpolation
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_fusing_changes_no_bits(guarded, op, how, dtype):
    images = [noise((*size, 3), dtype) for size in SIZES]
    warp = random_warp(op, how, [9, 8.5, 7])[0]
    warped = list(guarded.run(images, [warp]).outputs[0])
    normalize = steps.normalize([1, 2, 3], 50, dtype="float16", channels_first=True)
    for tail in ([steps.flip(True, True)], [steps.flip(), normalize], [steps.adjust_hsv_in_yiq(1)]):
        fused, apart = guarded.run(images, [warp, *tail]), guarded.run(warped, tail)
        assert [x.tobytes() for x in fused.outputs[0]] == [x.tobytes() for x in apart.outputs[0]]


@pytest.mark.parametrize("shape", [(1, 1, 1, 3), (1, 1, 2, 3), (1, 1, 1, 1)])
def test_bilinear_on_the_smallest_images(guarded, shape):
    step = steps.affine(interpolation="bilinear", fill=9)
    assert_array_equal(guarded.apply(noise(shape), step), noise(shape))


def test_a_positive_angle_is_clockwise_and_expand_holds_a_quarter_turn_exactly(guarded):
    image = noise((6, 9, 3))
    turns = steps.affine(90 * np.arange(-4, 5), expand=True)
    for count, result in enumerate(guarded.run(9 * [image], [turns]).outputs[0], -4):
        assert_array_equal(result, np.rot90(image, -count))


@pytest.mark.parametrize("options", [{}, {"scale": 1.7}, {"scale": 0.4, "shear": (30, -10)}])
def test_expand_just_holds_the_corners(cpu_client, options):
    step = steps.affine(33, expand=True, **options)
    geometry = cpu_client.run(noise((1, 40, 70, 1)), [step], outputs=["geometry"]).outputs[0][0]
    moved = geometry[:6].reshape(2, 3) @ [[0, 70, 70, 0], [0, 0, 40, 40], [1, 1, 1, 1]]
    margins = np.array([moved.min(1), geometry[:8:-1] - moved.max(1)])
    assert (margins >= 0).all()
    assert (margins < 1).all()


@pytest.mark.parametrize(
    ("units", "shift"),
    [("pixels", (0.29, -0.39)), ("fractions", (5, -3)), ("rounded_fractions", (6, -4))],
)
def test_translate_units(cpu_client, units, shift):
    step = steps.affine(translate=(0.29, -0.39), translate_units=units)
    geometry = cpu_client.run(noise((1, 10, 20, 1)), [step], outputs=["geometry"]).outputs[0][0]
    assert_allclose(geometry[[2, 5]], shift)


def test_quantiles_pick_whole_pixels_up_to_the_limit(cpu_client):
    image = noise((1, 21, 41, 3))
    drawn = steps.perspective([0, 0.16, 0.17, 0.17, 1, 1, 0.999, 0.5], units="quantiles")
    given = steps.perspective([0, 0, 1, 1, 10, 5, 10, 3])
    assert_array_equal(cpu_client.apply(image, drawn), cpu_client.apply(image, given))


@pytest.mark.parametrize("shape", [(1, 1, 9, 3), (1, 5, 5, 3)])
def test_quantiles_that_flatten_the_image_leave_it_as_it_is(cpu_client, shape):
    step = steps.perspective(np.ones(8), units="quantiles", distortion_scale=1)
    assert_array_equal(cpu_client.apply(noise(shape), step), noise(shape))


def test_nearest_rounds_ties_to_even(guarded):
    row = np.uint8([10, 20, 30, 40]).reshape(1, 1, 4, 1)
    assert guarded.apply(row, steps.affine(translate=(-0.5, 0))).ravel().tolist() == [10, 30, 30, 0]


@pytest.mark.parametrize(
    ("dtype", "fill", "expected"),
    [("uint8", 300, 255), ("uint8", -1, 0), ("uint8", 2.5, 2), ("uint16", 3.5, 4)],
)
@every_interpolation
def test_a_fill_is_rounded_and_clamped(guarded, how, dtype, fill, expected):
    step = steps.affine(translate=(9, 9), interpolation=how, fill=fill)
    assert (guarded.apply(np.ones((1, 2, 2, 3), dtype), step) == expected).all()


@every_interpolation
@pytest.mark.parametrize("channels", [1, 3])
def test_wild_coordinates_stay_in_bounds(guarded, how, channels):
    wild = np.array([3e38, -3e38, 2.0**22, -(2.0**23), -3 * 2.0**22, 2.0**31, -(2.0**32)])
    sevens = np.full((len(wild), 5, 19, channels), 7, np.uint8)
    sampling = {"interpolation": how, "fill": 3}
    for step in (
        steps.affine(translate=np.outer(wild, [1, 0]), **sampling),
        steps.affine(translate=np.outer(wild, [0, 1]), scale=1e-30, **sampling),
        steps.elastic(1, np.outer(np.abs(wild), [1, 1]), **sampling),
    ):
        assert (guarded.apply(sevens, step) == 3).all()
    # The horizon crosses the image.
    crossed = guarded.apply(sevens, steps.perspective([0, 0, 20, 0, 0, 0, 0, 0], "nearest", 3))
    assert set(crossed.ravel()) == {3, 7}


@every_interpolation
@pytest.mark.parametrize("shape", [(0, 5, 7, 3), (2, 0, 7, 3), (2, 5, 0, 1), (2, 5, 7, 0)])
def test_no_pixels(guarded, shape, how):
    for step in (
        steps.affine(30, interpolation=how),
        steps.perspective(np.zeros(8), how, units="quantiles"),
        steps.elastic(1, interpolation=how),
    ):
        assert guarded.apply(np.zeros(shape, np.uint8), step).shape == shape


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (steps.affine(np.nan), "angle has the value nan"),
        (steps.affine(translate=(np.inf, 0)), "translate has the value inf"),
        (steps.affine(center=(1e300, 0)), "center has the value 1e"),
        (steps.affine(scale=0), "scale is 0; it must be positive"),
        (steps.affine(scale=1e7, expand=True), "expand gives a height of"),
        (steps.affine(scale=1e5, expand=True), "limit"),
        (steps.affine(fill=[1, 2]), "fill has 2 values"),
        (steps.affine(fill=np.nan), "fill has the value nan"),
        (steps.perspective([4, 0, 4, 0, 0, 0, 0, 0]), "lie on a line"),
        (steps.perspective(8 * [2], units="quantiles"), "a quantile must be from 0 to 1"),
        (steps.perspective(8 * [0], distortion_scale=1.5), "distortion_scale is 1.5"),
        (steps.elastic(-1), "seed is -1"),
        (steps.elastic(0.5), "seed"),
        (steps.elastic(1, sigma=-1), "sigma has the value -1"),
        (steps.elastic(1, sigma=257), "it must be from 0 to 256"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arguments(cpu_client, step, message):
    with pytest.raises(opwell.Error, match=message):
        cpu_client.apply(noise((1, 7, 9, 3)), step)


def test_bad_images(cpu_client):
    with pytest.raises(opwell.InvalidArgumentError, match="int32; bilinear interpolation takes"):
        cpu_client.apply(noise((1, 2, 2, 1), "int32"), steps.affine(interpolation="bilinear"))
    with pytest.raises(opwell.InvalidArgumentError, match="must be at most 4194303"):
        cpu_client.apply(np.zeros((1, 1, 2**22, 1), np.uint8), steps.affine())
