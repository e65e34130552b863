"""Inputs for tests."""

import zlib

import ml_dtypes  # noqa: F401 - teaches NumPy the name "bfloat16"
import numpy as np

import opwell


def rng(name):
    """RandomState's streams never change, so recorded results stay valid."""
    return np.random.RandomState(zlib.crc32(str(name).encode()))


def noise(shape, dtype="uint8", seed=0):
    random = rng((shape, str(dtype), seed))
    dtype = np.dtype(dtype)
    if dtype == np.bool_:
        return random.random_sample(shape) < 0.1
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        low, high = max(limits.min, -(2**40)), min(limits.max, 2**40)
        return random.randint(low, high + 1, shape, np.int64).astype(dtype)
    # Versions of ml_dtypes differ in how they round straight from float64.
    values = random.uniform(-100, 100, shape)
    return values if dtype == np.float64 else values.astype(np.float32).astype(dtype)


def assert_close_and_alike(actual, expected, rtol, atol=0):
    """In dtype and shape too, which NumPy 1's `assert_allclose` cannot be asked for."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(actual, expected, rtol, atol)


def shifted(images, dx):
    """What translating right by a whole `dx` gives: a reference that needs no arithmetic."""
    result = np.zeros_like(images)
    result[..., dx:, :] = images[..., : images.shape[-2] - dx, :]
    return result


def shift(dx):
    return opwell.steps.translate([dx, 0])


def probe(addend, gain=1, **attrs):
    return opwell.Step("probe", attrs, {"addend": addend, "gain": np.atleast_1d(gain)})
