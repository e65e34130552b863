"""The paths of the filters' kernels: tiles, strips, unaligned rows, long windows and epilogues."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from opwell import steps
from tests.conformance.filter_cases import PADDINGS, windows_of
from tests.support.data import noise, rng

# Rows and images that start at each place in a word, blocks with one strip and with several, rows
# that end about the edge of a tile, and more channels than a tile holds.
SHAPES = [
    (4, 3, 7, 1),
    (3, 5, 75, 3),
    (1, 67, 113, 2),
    (2, 17, 56, 4),
    (1, 2, 769, 1),
    (1, 9, 257, 3),
    (1, 300, 5, 1),
    (1, 3, 3, 9),
    (1, 2, 2, 100),
]
TUNED = ["uint8", "float16", "bfloat16", "float32"]


def assert_same_bits(result, expected, message=""):
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    bits = f"u{result.itemsize}"
    assert_array_equal(result.view(bits), expected.view(bits), message)


@pytest.fixture
def check(guarded, device, cpu_client):
    """A GPU's kernels share little code with the CPU's, which other tests compare with SciPy."""
    if device == "cpu":
        pytest.skip("the CPU is the reference")

    def compare(step, dtype="uint8", shapes=SHAPES):
        for shape in shapes:
            images = noise(shape, dtype)
            if images.itemsize == 1:
                # Flat at both ends of the range.
                images[0, : shape[1] // 3] = 0
                images[-1, :, : shape[2] // 3] = ~images.dtype.type(0)
            assert_same_bits(
                guarded.apply(images, step), cpu_client.apply(images, step), str(shape)
            )

    return compare


@pytest.mark.parametrize("side", [3, 5, 7, 9])
@pytest.mark.parametrize(
    ("padding", "constant"),
    [*((padding, 255) for padding in PADDINGS), *(("CONSTANT", value) for value in (0.5, -9, 900))],
)
def test_a_small_linear_filter_of_bytes_equals_the_cpus(check, side, padding, constant):
    check(steps.gaussian_filter2d(side, (1.5, 0.75), padding, constant), shapes=SHAPES[:6])
    check(steps.mean_filter2d(side, padding, constant), shapes=SHAPES[:6])


@pytest.mark.parametrize("dtype", [*TUNED, "int16"])
@pytest.mark.parametrize(
    ("window", "padding"),
    [((2, 14), "REFLECT"), ((15, 3), "SYMMETRIC"), ((23, 18), "CONSTANT"), ((30, 64), "REFLECT")],
    ids=str,
)
def test_a_large_linear_filter_equals_the_cpus(check, dtype, window, padding):
    check(steps.gaussian_filter2d(window, (5, 9), padding, 0.3), dtype)
    check(steps.mean_filter2d(window, padding, 0.3), dtype)


def test_a_strip_of_several_steps_equals_the_cpus(check):
    """Strips are longer than one run of rows only in a large launch."""
    check(steps.mean_filter2d((20, 3)), shapes=[(1, 11000, 96, 4)])


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(("side", "padding"), [(3, "CONSTANT"), (9, "REFLECT")])
def test_a_small_linear_filter_of_floats_equals_the_cpus(check, dtype, side, padding):
    check(steps.gaussian_filter2d(side, 2, padding, 0.3), dtype)
    check(steps.mean_filter2d(side, padding, 0.3), dtype)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("window", [3, 5, 9, 4, (6, 5), (1, 40), (1, 3)], ids=str)
@pytest.mark.parametrize("padding", PADDINGS)
def test_a_median_of_bytes_equals_the_cpus(check, dtype, window, padding):
    check(steps.median_filter2d(window, padding, 100), dtype, SHAPES[:5])


@pytest.mark.parametrize("dtype", ["uint8", "float16", "int32"])
@pytest.mark.parametrize("window", [(21, 20), (40, 47), (76, 75), (244, 3), (90, 80)], ids=str)
def test_a_large_median_equals_the_cpus(check, dtype, window):
    shape = (1, 3, 4, 1) if window[0] == 90 and dtype != "uint8" else (1, 45, 38, 1)
    check(steps.median_filter2d(window, "SYMMETRIC"), dtype, [shape])


@pytest.mark.parametrize("dtype", ["uint8", "uint32"])
@pytest.mark.parametrize("side", [3, 7])
def test_a_median_of_the_greatest_values(guarded, dtype, side):
    """A block's spare keys are the greatest too."""
    image = np.iinfo(dtype).max - (noise((30, 41, 3)) // 150).astype(dtype)
    expected = ndimage.median_filter(image, (side, side, 1), mode="mirror")
    assert_array_equal(guarded.apply(image[None], steps.median_filter2d(side))[0], expected)


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize(
    "window", [(1, 1), (2, 1), (5, 5), (11, 11), (8, 16), (31, 22), (255, 40)], ids=str
)
def test_a_mean_of_bytes_is_exact(guarded, window, padding):
    for shape in [(40, 150, 1), (9, 50, 2), (21, 33, 3), (5, 9, 7)]:
        image = noise(shape)
        image[:12, :12] = 255
        columns = windows_of(image, (window[0], 1), padding, 200).sum(axis=(3, 4), dtype=int)
        sums = windows_of(columns, (1, window[1]), padding, 200 * window[0]).sum(axis=(3, 4))
        means = sums / np.prod(window) + 2.0**-7
        result = guarded.apply(image[None], steps.mean_filter2d(window, padding, 200))[0]
        # Within float32's rounding of a whole number, either neighbour is right.
        assert np.all((np.floor(means - 4e-5) <= result) & (result <= np.floor(means + 4e-5)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("window", [(5, 5), (15, 16), (33, 22), (3, 47)], ids=str)
@pytest.mark.parametrize("outlier", [np.nan, np.inf, -3e38])
def test_an_outlier_changes_only_the_means_of_its_windows(guarded, dtype, window, outlier):
    image = noise((70, 90, 2), dtype)
    step = steps.mean_filter2d(window)
    clean = guarded.apply(image[None], step)[0]
    assert_allclose(clean, windows_of(np.float64(image), window, "REFLECT").mean((3, 4)), atol=4e-5)
    spot = np.zeros(image.shape, bool)
    spot[30, 41, 1] = True
    touched = windows_of(spot, window, "REFLECT").any(axis=(3, 4))
    result = guarded.apply(np.where(spot, outlier, image).astype(dtype)[None], step)[0]
    assert_array_equal(result[~touched], clean[~touched])
    assert_allclose(result[touched], outlier / np.prod(window), 1e-5)


@pytest.mark.parametrize("side", [3, 31])
def test_a_mean_of_huge_floats_does_not_overflow(guarded, side):
    flat = np.full((1, 9, 9, 1), 3e38, np.float32)
    assert_allclose(guarded.apply(flat, steps.mean_filter2d(side)), flat, 1e-6)


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("window", [(5, 5), (17, 23)], ids=str)
def test_a_filter_that_is_its_own_adjoint(guarded, cpu_client, window, padding):
    """float64 gathers each pixel's uses instead, and other tests check that it is the adjoint."""
    gradients = [
        steps.mean_filter2d_gradient(window, padding),
        steps.gaussian_filter2d_gradient(window, 6, padding),
    ]
    for shape, step in itertools.product([(2, 1, 1, 1), (1, 2, 9, 2), (1, 33, 270, 3)], gradients):
        for dtype, tolerance in {"float32": 1e-4, "float16": 0.1}.items():
            images = noise(shape, dtype)
            result = guarded.apply(images, step)
            assert_same_bits(result, cpu_client.apply(images, step), str(shape))
            assert_allclose(result, cpu_client.apply(np.float64(images), step), 0, tolerance)


@pytest.mark.parametrize("window", [3, 7, (2, 4)], ids=str)
def test_a_median_gradient_equals_the_cpus(guarded, cpu_client, device, window):
    if device == "cpu":
        pytest.skip("the CPU is the reference")
    images = np.float32(noise((2, 19, 30, 3)) % 7)
    step = steps.median_filter2d_gradient(noise(images.shape, "float32"), window)
    assert_same_bits(guarded.apply(images, step), cpu_client.apply(images, step))


FILTERS = {
    "small": steps.gaussian_blur(5, 2),
    "blur": steps.gaussian_blur((5, 11), 2),
    "mean": steps.mean_filter2d((17, 4)),
    "erode": steps.erode((3, 8)),
    "small dilate": steps.dilate(3),
    "median": steps.median_filter2d(5),
}
HSV = steps.adjust_hsv_in_yiq(0.2, 1.5, 1.2)
EPILOGUES = {
    "flip": [steps.flip(True, True)],
    "planes": [steps.channels_first()],
    "normalize": [steps.normalize(3, 7, scale=0.1, dtype="bfloat16")],
    "matrix": [HSV, steps.flip(False, True)],
    "all": [
        steps.flip(True, False),
        HSV,
        steps.normalize([1, 2, 3], [4, 5, 6], dtype="float16"),
        steps.channels_first(),
    ],
}


@pytest.mark.parametrize("dtype", TUNED)
@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("epilogue", EPILOGUES)
def test_fusing_an_epilogue_changes_no_bits(guarded, dtype, name, epilogue):
    chain = [FILTERS[name], *EPILOGUES[epilogue]]
    shapes = [(2, 21, 13, 3), (1, 10, 290, 3)]
    if HSV not in chain:
        shapes += [(2, 9, 30, 1), (1, 3, 5, 4)]
    for shape in shapes:
        images = expected = noise(shape, dtype)
        for step in chain:
            expected = guarded.apply(expected, step)
        assert_same_bits(guarded.run(images, chain).outputs[0].dense(), expected, str(shape))


def test_a_fused_normalization_of_bytes_divides_exactly(guarded):
    levels = np.tile(np.arange(256, dtype=np.uint8).reshape(1, 8, 32, 1), (100, 1, 1, 3))
    mean, std = np.float32(np.exp(rng("moments").uniform(-25, 25, (2, 100, 3))))
    mean[::2], std[::5] = 0, np.nextafter(np.float32(2), np.float32(0))
    chain = [steps.mean_filter2d(1), steps.normalize(mean, std, scale=1 / 255)]
    expected = (levels * np.float32(1 / 255) - mean[:, None, None]) / std[:, None, None]
    assert_same_bits(guarded.run(levels, chain).outputs[0].dense(), expected)
