"""resize, against tf.image.resize."""

import itertools

import numpy as np

from opwell import steps
from tests.conformance.case import Case
from tests.support.data import noise

SIZES = [
    ((9, 13), (4, 5)),
    ((5, 4), (11, 9)),
    ((1, 40), (3, 3)),
    ((61, 47), (1, 6)),
    ((6, 6), (6, 6)),
]


def _case(shape, size, method, antialias, dtype, keep_ratio=False):
    def peer(tf, tfa, images):
        return list(tf.image.resize(images, size, method, keep_ratio, antialias).numpy())

    exact = method == "nearest" or (method == "bilinear" and not antialias)
    name = f"resize-{method}-{antialias}-{shape}-{size}-{dtype}-{keep_ratio}".replace(" ", "")
    return Case(
        name,
        steps.resize(size, method, keep_ratio, antialias),
        lambda: noise((2, *shape), dtype),
        peer,
        peer_tolerance=None if exact else 2e-5 * float(np.abs(noise((2, *shape), dtype)).max()),
    )


METHODS = [("nearest", False), *itertools.product(["bilinear", "bicubic"], [False, True])]
CASES = [
    *(
        _case((*source, channels), size, *method, dtype)
        for method in METHODS
        for (source, size), channels in zip(SIZES, (3, 1, 4, 3, 5), strict=True)
        for dtype in ("uint8", "float32")
    ),
    *(
        _case((7, 9, 3), (5, 4), *method, dtype)
        for method in METHODS
        for dtype in ("int16", "int32", "float16", "float64")
    ),
    _case((30, 17, 3), (8, 8), "bilinear", False, "uint8", keep_ratio=True),
]
