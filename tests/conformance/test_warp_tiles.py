"""Cases that reach each way in which a GPU makes a tile of a warp, or a block of samples.

The CPU device has kernels of its own, which other tests hold to TensorFlow and torchvision.
"""

import numpy as np
import pytest

from opwell import steps
from tests.support.data import noise, rng

# Between them, every size of pixel that has a layout of its own.
PIXELS = [("uint8", 1), ("uint8", 3), ("uint8", 4), ("float16", 3), ("float32", 3), ("float32", 4)]
every_pixel = pytest.mark.parametrize(("dtype", "channels"), PIXELS)
every_interpolation = pytest.mark.parametrize("how", ["nearest", "bilinear"])
# Rows of the first are whole chunks. Both have tiles whose windows are inside the image.
every_width = pytest.mark.parametrize("width", [112, 107])


@pytest.fixture
def check(guarded, cpu_client):
    def both(images, *chain):
        results, on_cpu = (client.run(images, chain).outputs[0] for client in (guarded, cpu_client))
        assert [x.tobytes() for x in results] == [x.tobytes() for x in on_cpu]

    return both


@every_pixel
@every_interpolation
@every_width
def test_any_angle_and_scale(check, dtype, channels, how, width):
    # The last two shrink the image so much that a tile gets no window.
    angles, scales = [1, 14.1, -29, 45, 90, 166, 20, 0], [1, 1.3, 1, 0.8, 1, 4, 0.3, 0.01]
    images = noise((len(angles), 97, width, channels), dtype)
    check(images, steps.affine(angles, scale=scales, shear=[5, 0], interpolation=how))
    check(images[:6], steps.rotate(np.radians(angles[:6]), how))


@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 3), ("float32", 3), ("float32", 4)])
@pytest.mark.parametrize("mode", ["constant", "nearest", "reflect", "wrap", "periodic"])
@every_interpolation
def test_tiles_on_and_past_each_edge(check, dtype, channels, mode, how):
    matrices = [
        [0.9, -0.3, x, 0.3, 0.9, y, c, c]
        for x, y, c in [(-50, -70, 0), (40, 10, 0), (-9, -9, 2e-3)]
    ]
    images = noise((len(matrices), 65, 80, channels), dtype)
    check(images, steps.transform(matrices, how, mode, (97, 112), 200))


@every_pixel
def test_a_colour_for_each_channel(check, dtype, channels):
    check(noise((1, 70, 96, channels), dtype), steps.shear_x(1.5, np.arange(channels) + 1))


@pytest.mark.parametrize(("dtype", "channels"), [*PIXELS, ("float16", 4)])
@pytest.mark.parametrize("skipped", [1, 2])
def test_an_image_may_start_at_any_element(check, guarded, dtype, channels, skipped):
    picture = noise((1, 40, 48, channels), dtype)
    shifted = guarded.empty(picture.size + skipped, dtype)[skipped:].reshape(picture.shape)
    shifted[...] = picture
    check(shifted, steps.rotate(0.5, "bilinear"))


@pytest.mark.parametrize("size", [(32, 32), (33, 35)])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_items_that_share_a_plan(check, size, dtype):
    images = noise((5, *size, 3), dtype)
    normalize = steps.normalize([1, 2, 3], 50, dtype="float16", channels_first=True)
    for warp in (steps.rotate(0.5, "bilinear"), steps.affine(30), steps.elastic(7, 20, 2)):
        check(images, warp)
        check(images, warp, steps.flip(), normalize)
        # These are not evenly spaced.
        check([*images[:3], noise((9, 7, 3), dtype), *images[3:]], warp)


@pytest.mark.parametrize("size", [(40, 48), (1, 9), (9, 1), (41, 50)])
def test_an_elastic_warp_may_reach_past_its_window(check, size):
    images = noise((3, *size, 3))
    check(
        images,
        steps.elastic([1, 2, 3], [[400, 400], [30, 9], [50, 50]], [[3, 3], [0.4, 1], [9, 2]]),
    )


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5, 2100])
@pytest.mark.parametrize(
    ("dtype", "point_dtype"),
    [("float32", "float32"), ("float16", "float32"), ("float64", "float16")],
)
def test_samples_span_several_blocks(check, channels, dtype, point_dtype):
    size = (3, 2) if channels > 5 else (29, 41)
    images = noise((3, *size, channels), dtype)
    flow = rng(channels).uniform(-4, 4, (3, *size, 2)).astype(point_dtype)
    check(images, steps.dense_image_warp(flow))
    check(images, steps.dense_image_warp(flow[:, :1]))
    check(images, steps.resampler(flow * 8))
