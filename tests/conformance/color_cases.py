"""The colour ops and cutout, against TensorFlow Addons."""

import numpy as np

from opwell import steps
from tests.conformance.case import Case
from tests.support.data import noise

DTYPES = ("uint8", "int16", "int32", "int64", "float16", "float32", "float64")


def _levels(shape, dtype, seed=0):
    """From 0 to 255, and more often low; floats have fractions."""
    return ((noise(shape, "float64", seed) / 100) ** 2 * 255).astype(np.float32).astype(dtype)


def _case(name, step, shape, dtype, peer, tolerance=None):
    return Case(
        f"{step.op}-{name}-{dtype}",
        step,
        lambda: _levels(shape, dtype),
        lambda tf, tfa, images: list(peer(tfa.image, tf.constant(images)).numpy()),
        peer_tolerance=tolerance,
    )


def _cases(dtype):
    for shape in [(2, 1, 1, 1), (2, 1, 301, 3), (2, 35, 67, 4), (1, 150, 131, 5), (1, 20, 21, 17)]:
        name = "x".join(map(str, shape))
        yield _case(name, steps.equalize(), shape, dtype, lambda image, x: image.equalize(x))
        fill = np.arange(shape[-1]) + 5
        centres = [[0, 1], [1, 0]][: shape[0]] if shape[1] == 1 else [[9, 12], [33, 2]][: shape[0]]
        box = ((6, 10), centres, fill)
        yield _case(
            name, steps.cutout(*box), shape, dtype, lambda image, x, b=box: image.cutout(x, *b)
        )

    shape = (2, 21, 39, 3)
    second = _levels(shape, dtype, seed=1)
    for factor in (0.3, 0.5, 1.7, -0.4):
        step = steps.blend(second, factor)
        yield _case(
            factor, step, shape, dtype, lambda image, x, f=factor: image.blend(x, second, f)
        )

    shape = (2, 4, 7, 3)
    for factor in (0.0, 0.4, 1.0, 1.9):
        step = steps.sharpness(factor)
        yield _case(factor, step, shape, dtype, lambda image, x, f=factor: image.sharpness(x, f), 1)
    if dtype in ("int16", "float32"):
        for change in [(0.7, 0.5, 0.9), (-2.0, 1.5, 1.2)]:
            yield _case(
                change[0],
                steps.adjust_hsv_in_yiq(*change),
                shape,
                dtype,
                lambda image, x, change=change: image.adjust_hsv_in_yiq(x, *change),
                1 if dtype == "int16" else 2e-4,
            )


CASES = [case for dtype in DTYPES for case in _cases(dtype)]
