"""However an array is laid out, the result is that of a clean one."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwell
from tests.support.data import noise, shift, shifted


def misaligned_and_read_only(array):
    return np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


DISGUISES = {
    "fortran": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
    "misaligned and read-only": misaligned_and_read_only,
    "nested lists": np.ndarray.tolist,
    "list of arrays": list,
}


@pytest.fixture(params=DISGUISES)
def disguise(request):
    return DISGUISES[request.param]


# A small list of tensors travels in the message, even when there is shared memory.
@pytest.mark.parametrize("width", [4, 2000])
def test_inputs_and_arguments(client, disguise, width):
    images = noise((3, 2, width, 3), "float32")
    moves = np.array([[1, 0], [2, 0], [3, 0]], np.float32)
    step = opwell.Step("translate", args={"translations": disguise(moves)})
    result = client.apply(disguise(images), step)
    expected = np.stack([shifted(image, dx) for dx, image in enumerate(images, 1)])
    assert_array_equal(result, expected, strict=True)
    assert result.flags.writeable


def test_an_argument_that_goes_to_the_device(client, disguise):
    images, gradient = (noise((3, 30, 50, 2), "float32", seed) for seed in (0, 1))
    step = opwell.steps.median_filter2d_gradient
    assert_array_equal(
        client.apply(images, step(disguise(gradient))),
        client.apply(images, step(gradient)),
        strict=True,
    )


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        ("rotate", [[0.5, 1]]),
        ("translate", [[[1, 2], [3, 4]]]),
        ("transform", [[[1, 0.25, 0, 0, 1, 0, 0, 0]]]),
        ("gaussian_filter2d", []),
        ("mean_filter2d", []),
        ("median_filter2d", []),
    ],
)
def test_the_image_functions(local, disguise, function, arguments):
    arrays = [noise((2, 20, 30, 3), "float32"), *(np.float32(each) for each in arguments)]
    call = getattr(opwell.image, function)
    assert_array_equal(
        call(*map(disguise, arrays), client=local), call(*arrays, client=local), strict=True
    )


def test_a_batch_that_is_cut_into_pieces(client):
    images = noise((6, 500, 500, 1), "float32")
    odd = DISGUISES["big-endian"](images)[:, ::-1].transpose(0, 2, 1, 3)
    assert_array_equal(client.apply(odd, shift(2)), shifted(odd, 2))


@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_views_of_an_array_in_shared_memory(local, dtype):
    images = local.empty((4, 60, 60, 3), dtype)
    images[:] = noise(images.shape, "float32")
    for view in (images, images[::2], images[::-1], np.broadcast_to(images[0], images.shape)):
        assert_array_equal(local.apply(view, shift(2)), shifted(view, 2))


def test_lists_of_whole_and_fractional_numbers_get_one_dtype(local):
    images = [[[[1], [2]]], [[[0.5], [3]]]]
    assert_array_equal(local.apply(images, shift(1)), shifted(np.float32(images), 1), strict=True)


def test_attributes_may_be_arrays(local):
    attrs = {"fill_value": np.array(7.0, ">f8"), "output_shape": np.array([3, 9, 2], ">i4")[::2]}
    step = opwell.Step("transform", attrs, {"transforms": [[1, 0, 99, 0, 1, 0, 0, 0]]})
    assert_array_equal(local.apply(noise((1, 5, 5, 1)), step), np.full((1, 3, 2, 1), 7))
