"""A pipeline's random warps, and the masks that follow warps."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwell
from opwell import Pipeline, Uniform
from tests.support.data import noise

WARPS = {
    "random_affine": lambda how: Pipeline().random_affine(40, (0.2, 0.2), (0.5, 0.8), 9, how),
    "random_rotation": lambda how: Pipeline().random_rotation((20, 70), how),
    "random_perspective": lambda how: Pipeline().random_perspective(0.8, 1, how),
    "random_elastic": lambda how: Pipeline().random_elastic(60, 2, how),
    "transform": lambda how: Pipeline().transform([1, 0.2, 3, 0, 1, -4, 0.001, 0], how),
    "rotate": lambda how: Pipeline().rotate(Uniform(0.3, 0.9), how),
    "translate": lambda how: Pipeline().translate([2.3, -4.6], how),
    "translate_xy": lambda _: Pipeline().translate_xy([2, -4], 0),
    "shear_x": lambda _: Pipeline().shear_x(0.4, [0, 0, 0]),
    "shear_y": lambda _: Pipeline().shear_y(0.4, 0),
}


@pytest.mark.parametrize("name", WARPS)
@pytest.mark.parametrize("dtype", ["int64", "uint16", "bool"])
def test_masks_keep_their_ids_and_get_their_own_fill(client, name, dtype):
    masks = noise((4, 20, 30), dtype)
    numbers = np.tile(np.arange(1.0, 601, dtype=np.float32).reshape(20, 30, 1), (4, 1, 1, 3))
    sources = WARPS[name]("nearest")(numbers, seed=3, client=client)[..., 0].astype(int)
    padded = np.column_stack([np.full(4, 255).astype(dtype), masks.reshape(4, -1)])
    expected = np.take_along_axis(padded, sources.reshape(4, -1), 1).reshape(masks.shape)

    warp = WARPS[name]("bilinear").with_mask_fill(255)
    moved = warp.augment(numbers, masks=masks, seed=3, client=client).masks
    assert moved.dtype == dtype
    assert 0 < (sources == 0).mean() < 0.9
    assert_array_equal(moved, expected)


@pytest.mark.parametrize("name", [name for name in WARPS if name.startswith("random")])
def test_each_image_has_its_own_draw(client, name):
    results = WARPS[name]("bilinear")(6 * [noise((20, 30, 3))], seed=0, client=client)
    assert len({result.tobytes() for result in results}) == 6


def test_boxes_cannot_follow_elastic(client):
    with pytest.raises(opwell.InvalidArgumentError, match="elastic"):
        Pipeline().random_elastic().augment(
            noise((1, 9, 9, 3)), boxes=[[[1, 1, 5, 5]]], client=client
        )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda p: p.random_rotation(-5), "degrees is -5.0; it must be a range"),
        (lambda p: p.random_rotation((9, 1)), "from least to most"),
        (lambda p: p.random_rotation(np.nan), "it must be 2 finite numbers"),
        (lambda p: p.random_rotation(5, center=(1, 2, 3)), "center is"),
        (lambda p: p.random_affine(translate=(0.1, 1.5)), "each must be from 0 to 1"),
        (lambda p: p.random_affine(scale=(0, 1)), "each must be positive"),
        (lambda p: p.random_affine(shear=(1, 2, 3)), "it must be 2 or 4 finite numbers"),
        (lambda p: p.random_perspective(1.5), "distortion_scale is 1.5"),
        (lambda p: p.random_perspective(p=2), "p is 2"),
    ],
)
def test_bad_arguments_are_refused_when_the_step_is_added(build, message):
    with pytest.raises(opwell.InvalidArgumentError, match=message):
        build(Pipeline())
