"""Each path through the colour ops' GPU kernels gives the bits of the CPU, which shares none."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from opwell import steps
from tests.support.data import noise, rng

# An item of a dense batch starts anywhere, and one between two steps is aligned.
COPY = steps.cutout(0)
HALF_PLANES = steps.normalize(0.4, 0.2, dtype="float16", channels_first=True)

PROGRAMS = {
    "a table": [steps.solarize(0.4, units="fractions")],
    "pixels": [steps.adjust_saturation(1.4)],
    "a mean": [steps.adjust_brightness(1.2), steps.adjust_contrast(1.4), steps.adjust_hue(0.1)],
    "a range": [steps.adjust_brightness(0.7), steps.autocontrast()],
    "a histogram": [steps.equalize_histogram()],
    "grey": [steps.grayscale()],
    "planes": [steps.adjust_contrast(0.6), HALF_PLANES],
    "flipped floats": [steps.autocontrast(), steps.flip(1, 1), steps.normalize(0.4, 0.2)],
}
LONE = [
    steps.invert(),
    steps.adjust_gamma(0.7),
    steps.adjust_saturation(1.4),
    steps.adjust_hue(0.2),
    steps.grayscale(),
    steps.grayscale(3),
]


def images_of(shape, dtype, seed=0):
    """Each image has a brightness of its own, so that none fits another's statistics."""
    levels = noise(shape, "uint8", seed) // (1 + np.arange(shape[0]) % 3).reshape(-1, 1, 1, 1)
    return np.uint8(levels) if dtype == "uint8" else (levels / 255).astype(dtype)


@pytest.fixture
def check(guarded, cpu_client):
    def compare(items, *chain):
        expected, actual = (each.run(items, chain).outputs[0] for each in (cpu_client, guarded))
        for ours, theirs in zip(actual, expected, strict=True):
            assert_array_equal(ours, theirs, strict=True)

    return compare


@pytest.fixture
def check_alignments(check):
    def compare(images, *chain):
        for before, after in ([], []), ([COPY], []), ([], [COPY]):
            check(images, *before, *chain, *after)

    return compare


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_at_every_alignment(check_alignments, name, dtype, channels):
    check_alignments(images_of((4, 23, 49, channels), dtype), *PROGRAMS[name])


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("name", ["a table", "a mean", "a range", "a histogram"])
def test_programs_on_images_of_many_slices(check, name, dtype):
    side = 112 if dtype == "uint8" else 56
    check(images_of((3, 2 * side, side, 3), dtype), *PROGRAMS[name])
    shapes = (side + 1, side, 3), (3, 5, 3), (3 * side, side - 1, 1), (2 * side, side + 1, 3)
    check([images_of((1, *shape), dtype)[0] for shape in shapes], *PROGRAMS[name])


@pytest.mark.parametrize("step", [steps.autocontrast(), steps.equalize()], ids=lambda x: x.op)
def test_a_block_measures_a_whole_image_of_a_large_batch(check, step):
    check(images_of((64, 112, 112, 3), "uint8"), step)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("step", LONE, ids=lambda x: x.op)
def test_a_lone_op_alone_and_as_part_of_one_run(check_alignments, client, cpu_client, step, dtype):
    images = images_of((5, 37, 31, 3), dtype)
    check_alignments(images, step)
    assert_array_equal(client.apply(images, step), cpu_client.apply(images, step), strict=True)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize(
    "step", [steps.autocontrast(), steps.adjust_contrast(1.4)], ids=lambda x: x.op
)
def test_a_lone_op_measures_large_images_in_a_kernel_of_its_own(check, step, dtype):
    side = 841 if dtype == "uint8" else 421
    first, second = images_of((2, side + 30, side, 3), dtype)
    # Each channel has its own range.
    check([(first[:side] / [1, 2, 3]).astype(dtype), second], step)


def test_gamma_of_floats_is_the_same_on_both_sides_of_its_quick_path(check):
    edges = np.float32([2**-30, 2**30])
    bases = [*np.nextafter(edges, np.float32(1)), *edges, 0, -0.0, 1e-42, np.inf, -1, 0.5]
    image = np.repeat(np.float32(bases), 12).reshape(1, -1, 4, 3)
    for gamma in 0, 0.01, 2, 6, 6.5:
        check(image, steps.adjust_gamma(gamma))


def test_more_slices_than_the_lag_between_measuring_and_applying(check):
    shapes = [(170, 128, 3)] + [(25, 128, 3)] * 62
    items = [images_of((1, *shape), "float32", seed)[0] for seed, shape in enumerate(shapes)]
    check([item / (1 + i % 3) for i, item in enumerate(items)], steps.autocontrast())


@pytest.mark.parametrize("shift", [0, 0.1, -0.0731, 1 / 6, 0.2917, -0.4123, 0.5, -0.5])
def test_the_hue_of_bytes(check, shift):
    colours = noise((1, 256, 256, 3), "uint8", 1)
    colours[0, :32] = rng("extremes").choice([0, 1, 127, 254, 255], (32, 256, 3))
    check(colours, steps.adjust_hue(shift))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_equalize_at_every_alignment_and_size(check, check_alignments, channels):
    check_alignments(images_of((4, 23, 49, channels), "uint8"), steps.equalize())
    check(images_of((2, 161, 163, channels), "uint8"), steps.equalize())


@pytest.mark.parametrize(
    ("step", "channels"),
    [(steps.sharpness(1.7), n) for n in (1, 2, 3, 4)]
    + [(steps.sharpness(0.4, quantize=False), 3), (steps.sharpness(np.inf), 3)]
    + [(steps.adjust_sharpness(1.4), n) for n in (1, 3)],
)
def test_sharpening_bytes_of_any_width(check, check_alignments, step, channels):
    widths = [*range(3, 19), 32, 165, 176, 530]
    check([noise((3 + width % 7, width, channels)) for width in widths], step)
    check_alignments(noise((3, 67, 13, channels)), step)
    check(noise((3, 9, 16, channels)), step)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_sharpening_images_that_are_all_frame(check, dtype):
    shapes = (1, 1, 1), (40, 1, 1), (9, 2, 3), (1, 40, 3), (2, 17, 1)
    check([images_of((1, *shape), dtype)[0] for shape in shapes], steps.adjust_sharpness(2))


@pytest.mark.parametrize("shape", [(5, 23, 49, 3), (5, 16, 48, 3)], ids=["odd", "alike"])
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_other_ops_at_every_alignment(check_alignments, dtype, shape):
    images, others, box = images_of(shape, dtype), images_of(shape, dtype, 1), (3, 5, 11, 29)
    for step in (
        steps.adjust_hsv_in_yiq(0.5, 1.2, 0.9),
        steps.sharpness(1.7, quantize=False),
        steps.blend(others, 0.3, quantize=False),
        steps.mixup(others, 0.3),
        steps.cutmix(others, box),
        steps.erase(box, [1, 2, 3]),
        steps.erase(box, seed=1, noise=True),
        steps.gaussian_noise(1),
    ):
        check_alignments(images, step)
