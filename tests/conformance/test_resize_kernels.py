"""A GPU's tuned resize kernels give the CPU's bits, whatever the tiles, alignments and results."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from opwell import steps
from tests.support.data import noise, rng

FILTERS = [("bilinear", False), ("bilinear", True), ("bicubic", False), ("bicubic", True)]


def assert_equal_the_cpus(client, cpu_client, images, *chain):
    results, expected = (x.run(images, chain).outputs[0] for x in (client, cpu_client))
    for result, wanted in zip(results, expected, strict=True):
        assert result.dtype == wanted.dtype
        assert_array_equal(result.astype(np.float32), wanted.astype(np.float32))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "uint16"])
@pytest.mark.parametrize(("method", "antialias"), FILTERS)
def test_mixed_sizes_and_crops(guarded, cpu_client, method, antialias, dtype):
    random = rng("sizes")
    shapes = [(*random.randint(1, [40, 900]), c) for c in (3, 3, 3, 3, 3, 3, 1, 2, 4, 7)]
    shapes += [(9, 500, 3), (700, 8, 3), (5, 1, 3), (1, 2, 3), (2, 9000, 3), (3000, 2, 1)]
    images = [noise(shape, dtype) for shape in shapes]
    boxes = random.uniform([0, 0, 0.3, 0.2], [1, 1, 1, 20], (len(images), 4))
    for size in ((13, 300), (6, 36), (1, 1)):
        for out in ("uint8", "float32"):
            resize = steps.resize(size, method, antialias=antialias, dtype=out)
            assert_equal_the_cpus(guarded, cpu_client, images, resize)
            assert_equal_the_cpus(guarded, cpu_client, images, steps.crop(boxes, "area"), resize)


@pytest.mark.parametrize("resized", ["uint8", "uint16", "float16", "float32"])
@pytest.mark.parametrize(("method", "antialias"), FILTERS[::3])
def test_every_kind_of_result(guarded, cpu_client, method, antialias, resized):
    images = noise((4, 37, 51, 3))
    start = [
        steps.resize((22, 36), method, antialias=antialias, dtype=resized),
        steps.flip([0, 1, 0, 1], [0, 0, 1, 1]),
    ]
    ends = [[], [steps.crop([1, 2, 19, 28])], [steps.normalize(3, 7, channels_first=True)]]
    ends += [[steps.normalize([1, 2, 3], [4, 5, 6], 0.1, x)] for x in ("float16", "bfloat16")]
    ends += [[steps.adjust_hsv_in_yiq(0.3), steps.normalize(1, 2)]] * (resized != "uint16")
    for end in ends:
        assert_equal_the_cpus(guarded, cpu_client, images, *start, *end)


@pytest.mark.parametrize("convention", ["tensorflow", "torchvision"])
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "uint16"])
@pytest.mark.parametrize(("method", "antialias"), FILTERS[::3])
def test_a_stack_of_like_images(client, cpu_client, method, antialias, dtype, convention):
    images = noise((5, 37, 51, 3), dtype)
    for boxes in ([3, 2, 30, 41], [[3, 2, 30, 41]] * 4 + [[3, 1, 30, 41]]):
        for size in ((13, 17), (70, 72)):
            resize = steps.resize(size, method, False, antialias, dtype, convention)
            assert_equal_the_cpus(client, cpu_client, images, steps.crop(boxes), resize)


@pytest.mark.parametrize(("method", "antialias"), [*FILTERS, ("lanczos", True)])
def test_tiles_of_the_fixed_point_resize(guarded, cpu_client, method, antialias):
    """Several tiles each way, filters of every length, and some too long for a tile."""
    shapes = [(150, 411, 3), (330, 90, 1), (70, 301, 4), (9, 11, 3), (7, 9000, 3), (3000, 5, 2)]
    images = [noise(shape) for shape in [*shapes, (20, 30, 70)]]
    ends = [[], [steps.flip(1, 1), steps.normalize(3, 7, 0.5, "float16", channels_first=True)]]
    for size in ((77, 100), (5, 3)):
        resize = steps.resize(size, method, False, antialias, convention="torchvision")
        for end in ends:
            assert_equal_the_cpus(guarded, cpu_client, images, resize, *end)
        assert_equal_the_cpus(guarded, cpu_client, images[:1], resize, steps.adjust_hsv_in_yiq(0.3))


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("width", [3, 17, 90, 400])
def test_bytes_interpolate_as_their_floats_do(guarded, channels, width):
    images = noise((2, 9, 90, channels))
    for dtype in ("uint8", "float32"):
        chain = [steps.crop([1, 2, 7, 88]), steps.resize((11, width), dtype=dtype)]
        assert_array_equal(guarded.apply(images, *chain), guarded.apply(np.float32(images), *chain))


def test_an_infinity_reaches_only_the_rows_that_have_it_as_a_tap(guarded, cpu_client):
    images = noise((1, 40, 9, 3), "float32")
    images[0, 17, 4] = np.inf
    assert_equal_the_cpus(guarded, cpu_client, images, steps.resize((16, 9), antialias=True))


@pytest.mark.parametrize("method", ["bilinear", "bicubic"])
@pytest.mark.parametrize("shape", [(1, 300_000, 1), (300_000, 1, 1)])
def test_turning_a_line_on_its_side_takes_linear_time(client, method, shape):
    """In the wrong order it takes 10^11 operations."""
    line = np.full((1, *shape), 8, np.uint8)
    resize = steps.resize(shape[1::-1], method, antialias=True)
    result = client.run(line, [resize], timeout=20).outputs[0].dense()
    assert result.shape == (1, *shape[1::-1], 1)
    np.testing.assert_allclose(result, 8, rtol=1e-2)


@pytest.mark.parametrize("dtype", ["uint8", "float32", "uint16"])
@pytest.mark.parametrize(("method", "antialias"), FILTERS[1:])
def test_shrinking_one_axis_and_stretching_the_other(guarded, cpu_client, method, antialias, dtype):
    def resize(*size):
        return steps.resize(size, method, antialias=antialias)

    for shape, size in (((4, 400, 3), (300, 3)), ((400, 4, 2), (3, 300))):
        images = noise((2, *shape), dtype)
        whole = guarded.apply(images, resize(*size))
        # A resize to the same length leaves an axis as it is.
        by_axis = cpu_client.apply(images, resize(shape[0], size[1]), resize(*size))
        np.testing.assert_allclose(whole, by_axis, atol=1e-5 * float(images.max()))
        assert_equal_the_cpus(guarded, cpu_client, images, resize(*size))
        box = [size[0] // 2, size[1] // 2, 2, 2]
        cropped = guarded.apply(images, resize(*size), steps.crop(box))
        assert_array_equal(cropped, whole[:, box[0] : box[0] + 2, box[1] : box[1] + 2])
