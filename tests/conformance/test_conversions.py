"""to_dtype and channels_first against NumPy, alone and fused."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwell
from opwell import steps
from tests.support.data import noise, rng

INTEGERS = [f"{kind}{bits}" for kind in ("uint", "int") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "bfloat16", "float32", "float64"]


def whole_range(dtype):
    if dtype == "bool":
        return noise((1, 3, 70, 3), dtype)
    info = np.iinfo(dtype)
    values = rng(dtype).randint(info.min, info.max, (1, 3, 70, 3), dtype)
    values[0, 0, 0] = info.min, info.max, 0
    return values


def largest(dtype):
    return 1 if dtype == "bool" else int(np.iinfo(dtype).max)


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS])
def test_integers_to_integers(guarded, dtype):
    images = whole_range(dtype)
    assert_array_equal(guarded.apply(images, steps.to_dtype(bool)), images != 0, strict=True)
    for to in INTEGERS:
        result = guarded.apply(images, steps.to_dtype(to))
        assert_array_equal(result, images.astype(to), strict=True)
        scaled = images.astype(object) * (largest(to) + 1) // (largest(dtype) + 1)
        expected = (scaled % 2**64).astype(np.uint64).astype(to)
        assert_array_equal(guarded.apply(images, steps.to_dtype(to, True)), expected, strict=True)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "uint16", "int32", "int64"])
@pytest.mark.parametrize("scale", [False, True])
def test_integers_to_floats(guarded, dtype, scale):
    images = whole_range(dtype)
    for to in FLOATS:
        real = np.float64 if to == "float64" else np.float32
        with np.errstate(over="ignore"):
            expected = (real(images) * real(1 / largest(dtype) if scale else 1)).astype(to)
        result = guarded.apply(images, steps.to_dtype(to, scale))
        assert result.dtype == to
        assert result.tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats(guarded, dtype):
    images = np.array([0, -0.0, 0.5, 1, 0.75, 2.75, -2.75, 300, np.inf, -np.inf, np.nan], dtype)
    images = np.tile(images, 5).reshape(1, 5, 11, 1)

    def converted(*arguments):
        return guarded.apply(images, steps.to_dtype(*arguments))[0, 4, :, 0].tolist()

    assert converted("uint8") == [0, 0, 0, 1, 0, 2, 0, 255, 255, 0, 0]
    assert converted("uint8", True) == [0, 0, 127, 255, 191, 255, 0, 255, 255, 0, 0]
    assert converted("int64") == [0, 0, 0, 1, 0, 2, -2, 300, 2**63 - 1, -(2**63), 0]
    assert converted("bool") == [False, False] + [True] * 9
    for to in FLOATS:
        result = guarded.apply(images, steps.to_dtype(to, True))
        assert result.dtype == to
        assert_array_equal(np.float64(result), np.float64(images.astype(to)))
        assert np.signbit(np.float64(result[0, 0, 1, 0]))


def test_bytes_survive_a_round_trip(client):
    images = np.arange(256, dtype=np.uint8).reshape(1, 16, 16, 1)
    chain = steps.to_dtype("float32", True), steps.to_dtype("uint8", True)
    assert_array_equal(client.apply(images, *chain), images, strict=True)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "int32", "float64"])
@pytest.mark.parametrize("channels", [0, 1, 3, 5])
def test_channels_first(guarded, dtype, channels):
    images = noise((2, 9, 11, channels), dtype)
    result = guarded.apply(images, steps.channels_first())
    assert_array_equal(result, images.transpose(0, 3, 1, 2), strict=True)
    chain = steps.crop([1, 2, 5, 7]), steps.flip(1, 1), steps.channels_first()
    expected = images[:, 5:0:-1, 8:1:-1].transpose(0, 3, 1, 2)
    assert_array_equal(guarded.apply(images, *chain), expected, strict=True)


@pytest.mark.parametrize(
    "first",
    [steps.flip(), steps.resize(7, dtype="uint8"), steps.rotate(0.3, "bilinear")],
    ids=lambda step: step.op,
)
def test_fused_conversions_equal_their_steps_one_by_one(guarded, cpu_client, first):
    conversions = [
        steps.to_dtype("float32", True),
        steps.to_dtype("float32"),
        steps.to_dtype("float16", True),
        steps.normalize([0.4, 0.5, 0.6], 0.3),
        steps.normalize(scale=0.7),
        steps.normalize(3, 7, 0.1, "bfloat16"),
    ]
    images = noise((1, 6, 9, 3))
    for middle in [
        (),
        *itertools.product(conversions, repeat=2),
        conversions[::3] + conversions[2:],
    ]:
        chain, expected = [first, *middle, steps.channels_first()], images
        for step in chain:
            expected = cpu_client.apply(expected, step)
        assert_array_equal(guarded.apply(images, *chain), expected, strict=True)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (steps.to_dtype("complex64"), 'dtype is "complex64"'),
        (steps.to_dtype("bool", True), "cannot be scaled to bool"),
        (steps.normalize(dtype="auto"), "dtype is uint8; to keep it"),
    ],
)
def test_bad_input(cpu_client, step, message):
    with pytest.raises(opwell.InvalidArgumentError, match=message):
        cpu_client.apply(noise((1, 5, 7, 3)), step)
