"""A GPU filters bytes four at a time, with code that the CPU does not share."""

import pytest
from numpy.testing import assert_array_equal

import opwell
from opwell import steps
from tests.conformance.filter_cases import PADDINGS, SIGMA
from tests.support.data import noise

# Rows and images that start at each place in a word, and rows that end about the edge of a tile.
SHAPES = [
    (4, 3, 7, 1),
    (4, 5, 75, 3),
    (1, 67, 113, 2),
    (2, 17, 56, 4),
    (1, 2, 385, 1),
    (1, 3, 3, 9),
]


@pytest.fixture
def check(guarded, device, cpu_daemon):
    if device == "cpu":
        pytest.skip("the CPU is the reference")

    def compare(step, dtype="uint8"):
        for shape in SHAPES:
            images = noise(shape, dtype)
            # Flat at both ends of the range.
            images[0, : shape[1] // 3], images[-1, :, : shape[2] // 3] = 0, ~images.dtype.type(0)
            assert_array_equal(guarded.apply(images, step), cpu.apply(images, step), str(shape))

    with opwell.Client(cpu_daemon.address) as cpu:
        yield compare


@pytest.mark.parametrize("side", [3, 5, 7, 9])
@pytest.mark.parametrize(
    ("padding", "constant"),
    [*((padding, 255) for padding in PADDINGS), *(("CONSTANT", value) for value in (0.5, -9, 900))],
)
def test_a_linear_filter_equals_the_cpus(check, side, padding, constant):
    check(steps.gaussian_filter2d(side, SIGMA, padding, constant))
    check(steps.mean_filter2d(side, padding, constant))


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("window", [3, 5, 9, 4, (6, 5), (1, 40)], ids=str)
@pytest.mark.parametrize("padding", PADDINGS)
def test_a_median_equals_the_cpus(check, dtype, window, padding):
    check(steps.median_filter2d(window, padding, 100), dtype)
