"""Gradients, against finite differences of `opwell.image`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwell
from tests.client.python.frameworks.samples import BATCH, DIFFERENTIABLE, GREY, uniform
from tests.support.data import rng

# Most parameters are rounded to float32, so a step cannot be much smaller.
STEP = 2**-14
ROW = np.float32([[10, 20, 30, 40]])


def assert_is_gradient(gradients, function, arrays, flat=()):
    for index, (gradient, array) in enumerate(zip(gradients, arrays, strict=True)):
        assert (gradient.dtype, gradient.shape) == (array.dtype, array.shape)
        direction = rng(index).choice([-1.0, 1.0], array.shape)
        ahead, behind = (
            function(*arrays[:index], array + step * direction, *arrays[index + 1 :])
            for step in (STEP, -STEP)
        )
        slope = (ahead - behind) / (2 * STEP)
        assert (abs(slope) > 1e-3) == (index not in flat)
        assert_allclose((gradient * direction).sum(), slope, rtol=0.01, atol=0.01)


def weighted_sum(sample, module, total, weights):
    def function(*values):
        return sum(total(x * w) for x, w in zip(sample.call(module, *values), weights, strict=True))

    return function


def weights_for(sample):
    return [uniform(*result.shape) for result in sample.call(opwell.image)]


@pytest.mark.parametrize("sample", DIFFERENTIABLE, ids=str)
def test_gradients(framework, sample):
    count, weights = len(sample.arrays), weights_for(sample)

    def gradients(*tensors):
        loss = weighted_sum(sample, framework.image, framework.total, tensors[count:])
        return framework.gradients(loss, *tensors[:count])

    reference = weighted_sum(sample, opwell.image, np.sum, weights)
    assert_is_gradient(framework.run(gradients, *sample.arrays, *weights), reference, sample.arrays)


LINEAR = [
    sample
    for sample in DIFFERENTIABLE
    if sample.function not in ("median_filter2d", "dilate", "erode") and not sample.variant
]


@pytest.mark.parametrize("sample", LINEAR, ids=str)
def test_a_penalty_on_the_images_gradient_has_gradients(framework, sample):
    def penalty(*values):
        def loss(image):
            return sample.call(framework.image, image, *values[1:])[0] ** 2

        return framework.total(framework.gradients(loss, values[0])[0] ** 2)

    gradients = framework.run(lambda *x: framework.gradients(penalty, *x), *sample.arrays)
    # The first derivatives in this reference are those that the test above checks.
    # A fill that no pixel is mixed with has no bearing on the image's gradient.
    flat = [1] if sample.function in ("translate_xy", "shear_x", "shear_y", "cutout") else []
    assert_is_gradient(gradients, lambda *x: framework.run(penalty, *x), sample.arrays, flat)


def test_other_second_derivatives_raise(framework):
    def slope(angle):
        return framework.gradients(lambda x: framework.image.rotate(GREY, x, "bilinear"), angle)[0]

    with pytest.raises(framework.unimplemented, match="angles cannot be differentiated again"):
        framework.run(lambda angle: framework.gradients(slope, angle), 0.3)


@pytest.mark.parametrize("wanted", ["images", "angles", "fill_value"])
def test_only_the_wanted_gradient_is_computed(framework, messages, wanted):
    def gradient(*tensors):
        given = dict(zip(("images", "angles", "fill_value"), tensors, strict=True))

        def turn(tensor):
            return framework.image.rotate(**given | {wanted: tensor}, interpolation="bilinear") ** 2

        return framework.gradients(turn, given[wanted])

    framework.run(gradient, BATCH, 0.3, 0.5)
    assert messages() == 2


@pytest.mark.parametrize(
    ("matrix", "options", "expected"),
    [
        ([0.5, 0, 0, 0, 1, 0, 0, 0], ("bilinear",), [1.5, 2, 0.5, 0]),
        ([2, 0, 0, 0, 1, 0, 0, 0], ("nearest",), [1, 0, 1, 0]),
        ([1, 0, -1, 0, 1, 0, 0, 0], ("nearest", "nearest"), [2, 1, 1, 0]),
        ([0, 0, 1, 0, 0, 0, 0, 0], ("bilinear",), [0, 4, 0, 0]),
    ],
)
def test_a_transforms_gradient_is_the_adjoint(framework, matrix, options, expected):
    def gradient(row):
        return framework.gradients(lambda x: framework.image.transform(x, matrix, *options), row)

    assert_array_equal(framework.run(gradient, ROW)[0], [expected])


def test_a_zero_flow_has_a_gradient(framework):
    def gradient(image, flow):
        return framework.gradients(lambda x: framework.image.dense_image_warp(image, x), flow)

    image = np.float32([[0, 10, 40]] * 2).reshape(1, 2, 3, 1)
    (for_flow,) = framework.run(gradient, image, np.zeros((1, 2, 3, 2), np.float32))
    assert_array_equal(for_flow[0, 0, :, 1], [-10, -30, -30])


def test_the_matrix_helpers_pass_gradients_on(framework):
    def gradients(angle):
        def by_matrix(x):
            turn = framework.image.angles_to_projective_transforms(x, *GREY.shape)
            still = framework.image.translations_to_projective_transforms([0, 0])
            matrix = framework.image.compose_transforms([turn, still])
            return framework.image.transform(GREY, matrix, "bilinear")

        def directly(x):
            return framework.image.rotate(GREY, x, "bilinear")

        return framework.gradients(by_matrix, angle) + framework.gradients(directly, angle)

    assert_allclose(*framework.run(gradients, 0.3), rtol=1e-4)


def test_rounding_leaves_a_gradient_only_at_factors_0_and_1(framework):
    def gradients(images, factors):
        def of(function):
            return framework.gradients(function, images)[0]

        return [
            of(lambda x: framework.image.blend(x, GREY[0, 0], 0.5)),
            of(lambda x: framework.image.sharpness(x, 0.5)),
            of(lambda x: framework.image.blend(x, GREY[0, 0], factors[0] - 1)),
            of(lambda x: framework.image.sharpness(x, factors)),
            of(framework.image.equalize),
        ]

    *rounded, blended, sharpened, equalized = framework.run(gradients, BATCH, np.float32([1, 0.5]))
    if framework.xp.__name__ == "jax.numpy":
        # JAX has zeros where the others have no gradient.
        assert not np.any(rounded)
    else:
        assert rounded == [None, None]
    assert (blended == 1).all()
    assert (sharpened[0] == 1).all()
    assert not sharpened[1].any()
    assert_array_equal(equalized, np.zeros_like(BATCH), strict=True)


def test_an_array_may_change_between_the_passes(framework):
    def shift(row):
        shifts = np.array([1.0, 0.0])
        moved = framework.image.translate(row, shifts)
        shifts[0] = 3
        return moved

    (gradient,) = framework.run(lambda row: framework.gradients(shift, row), ROW)
    assert_array_equal(gradient, [[1, 1, 1, 0]])
