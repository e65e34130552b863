"""What holds for every op, on seeded random requests."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from opwell import steps
from tests.support.data import noise, rng


class Draw:
    """A ragged batch, and parameters for each of its items."""

    def __init__(self, seed, dtype, channels=None):
        self.random = rng(seed)
        self.shapes = [
            (*self.random.randint(3, 40, 2), channels or self.random.randint(1, 6))
            for _ in range(5)
        ]
        self.images = [noise(shape, dtype) for shape in self.shapes]

    def numbers(self, low, high, *shape):
        return self.random.uniform(low, high, (len(self.shapes), *shape))

    def like_images(self):
        return [noise(x.shape, x.dtype, seed=1) for x in self.images]

    def flows(self):
        return [noise((*shape[:2], 2), "float32") / 30 for shape in self.shapes]

    def points(self):
        return [self.random.uniform(0, 2, (self.random.randint(3, 9), 2)) for _ in self.shapes]

    def window(self):
        sides = self.random.randint(1, 8, 2)
        return tuple(sides if self.random.rand() < 0.5 else [sides[0]] * 2)


def _sparse(draw):
    dest = draw.points()
    return steps.sparse_image_warp([points * 1.1 for points in dest], dest, 2, 0.01)


ANY_DTYPE = {
    "rotate": lambda d: steps.rotate(d.numbers(-3, 3), "bilinear", "reflect"),
    "mean": lambda d: steps.mean_filter2d(d.window()),
    "gaussian": lambda d: steps.gaussian_filter2d(d.window(), d.numbers(0, 3, 2), "SYMMETRIC"),
    "median": lambda d: steps.median_filter2d(d.window()),
    "hsv": lambda d: steps.adjust_hsv_in_yiq(d.numbers(-3, 3), d.numbers(0, 2), d.numbers(0, 2)),
    "blend": lambda d: steps.blend(d.like_images(), d.numbers(-1, 2)),
    "sharpness": lambda d: steps.sharpness(d.numbers(0, 3), quantize=d.images[0].dtype == "uint8"),
    "equalize": lambda d: steps.equalize(),
    "cutout": lambda d: steps.cutout(6, np.round(d.numbers(0, 9, 2)), d.numbers(0, 99, 1)),
    "patches": lambda d: steps.extract_patches(d.window(), d.window(), 2, "SAME"),
}
FLOATS_ONLY = {
    "dense": lambda d: steps.dense_image_warp(d.flows()),
    "bilinear": lambda d: steps.interpolate_bilinear(d.points()),
    "resampler": lambda d: steps.resampler(d.points()),
    "sparse": _sparse,
    "angle_gradient": lambda d: steps.rotate_angle_gradient(
        d.like_images(), d.numbers(-3, 3), "bilinear"
    ),
    "flow_gradient": lambda d: steps.dense_image_warp_flow_gradient(d.like_images(), d.flows()),
    "sharpness_gradient": lambda d: steps.sharpness_gradient(d.numbers(0, 3)),
    "gaussian_gradient": lambda d: steps.gaussian_filter2d_gradient(d.window(), d.numbers(0, 3, 1)),
    "median_gradient": lambda d: steps.median_filter2d_gradient(d.like_images(), d.window()),
}
ADDED_IN_NO_ORDER = {
    "rotate_gradient": lambda d: steps.rotate_gradient(d.numbers(-3, 3), "bilinear"),
    "dense_gradient": lambda d: steps.dense_image_warp_gradient(d.flows()),
}
OPS = {**ANY_DTYPE, **FLOATS_ONLY, **ADDED_IN_NO_ORDER}
REQUESTS = [*((op, "uint8") for op in ANY_DTYPE), *((op, "float32") for op in OPS)]


def _draw(op, dtype, seed):
    draw = Draw((op, dtype, seed), dtype, 3 if op == "hsv" else None)
    return draw, OPS[op](draw)


@pytest.mark.parametrize(("op", "dtype"), REQUESTS)
def test_an_item_in_a_batch_equals_that_item_alone(guarded, op, dtype):
    for seed in range(3):
        draw, step = _draw(op, dtype, seed)
        together = guarded.run(draw.images, [step]).outputs[0]
        for i, image in enumerate(draw.images):
            own = {name: value[i % len(value) :][:1] for name, value in step.args.items()}
            alone = guarded.apply(image[None], type(step)(step.op, step.attrs, own))[0]
            assert_allclose(together[i], alone, 0, 1e-3 if op in ADDED_IN_NO_ORDER else 0)


@pytest.mark.parametrize(("op", "dtype"), REQUESTS)
def test_every_device_gives_the_cpus_result(guarded, cpu_client, op, dtype):
    for seed in range(3):
        draw, step = _draw(op, dtype, seed)
        results = (client.run(draw.images, [step]).outputs[0] for client in (guarded, cpu_client))
        for ours, cpus in zip(*results, strict=True):
            assert_allclose(ours, cpus, 0, 1e-3 if op in ADDED_IN_NO_ORDER else 0)


@pytest.mark.parametrize(
    "shape",
    [
        (3, 61, 272, 3),
        (2, 9, 3, 3),
        (2, 131, 67, 3),
        (1, 99, 80, 1),
        (1, 20, 333, 2),
        (2, 70, 96, 4),
    ],
)
def test_the_kernels_for_bytes_give_what_the_general_ones_do(guarded, shape):
    images = noise(shape) // np.uint8([[[[1]]], [[[3]]], [[[200]]]])[: len(noise(shape))]
    for step in (
        steps.equalize(),
        steps.sharpness(0.3),
        steps.sharpness(2.6),
        steps.sharpness(1.4, quantize=False),
    ):
        expected = guarded.apply(images.astype(np.int16), step).clip(0, 255)
        assert_array_equal(guarded.apply(images, step), expected)
    if shape[-1] == 3:
        step = steps.adjust_hsv_in_yiq(1, 1.5, 1.1)
        expected = guarded.apply(np.float32(images), step) * 255.5 / 255
        assert_allclose(guarded.apply(images, step), expected.clip(0, 255) - 0.5, 0, 0.501)


@pytest.mark.parametrize(
    "op", ["rotate", "mean", "gaussian", "median", "sharpness", "dense", "sparse"]
)
def test_a_flat_image_stays_flat(guarded, op):
    for seed in range(3):
        draw, step = _draw(op, "float32", seed)
        level = draw.random.uniform(1, 255)
        flat = [np.full_like(image, level) for image in draw.images]
        for result in guarded.run(flat, [step]).outputs[0]:
            assert_allclose(result, level, 1e-6)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("shape", [(0, 4, 5, 3), (5, 4, 5, 0)])
def test_nothing_in_gives_nothing_out(guarded, op, shape):
    if op == "hsv" and shape[-1] == 0:
        shape = (5, 0, 5, 3)
    draw = Draw(op, "float32")
    draw.shapes = [shape[1:]] * len(draw.shapes)
    draw.images = [np.zeros(shape[1:], np.float32)] * len(draw.shapes)
    step = OPS[op](draw)
    shared = type(step)(step.op, step.attrs, {name: value[:1] for name, value in step.args.items()})
    result = guarded.apply(np.zeros(shape, np.float32), shared)
    assert len(result) == shape[0]
    assert not result.any()
