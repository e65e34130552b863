import itertools

import numpy as np

from opwell import steps
from tests.conformance import warp_reference
from tests.conformance.case import Case
from tests.support.data import noise, rng

# Bilinear results may be this far from float64: a truncation, or a rounding of values up to 100.
TOLERANCES = {
    "uint8": 1.001,
    "int32": 1.001,
    "int64": 1.001,
    "float16": 0.032,
    "bfloat16": 0.251,
    "float32": 4e-5,
    "float64": 1e-12,
}
# The others keep more precision than TensorFlow's float32 taps.
BILINEAR_AS_TENSORFLOW = ("uint8", "float16", "bfloat16", "float32")
INTERPOLATIONS = ("nearest", "bilinear")
TENSORFLOW_MODES = ("constant", "nearest", "reflect", "wrap")
# The last is more than one tile each way.
SIZES = [(1, 1), (1, 37), (37, 1), (2, 2), (13, 17), (35, 67)]
MATRICES = [
    [1, 0, 0, 0, 1, 0, 0, 0],
    [0.8775826, -0.4794255, 5.3, 0.4794255, 0.8775826, -7.1, 0, 0],
    # Every coordinate is a tie.
    [1, 0, -2.5, 0, 1, 1.5, 0, 0],
    # Several images' widths away, on both sides.
    [-3.7, 1.3, 40.25, 0.9, 4.1, -60.6, 0, 0],
    [1.1, 0.2, -1.4, -0.1, 0.9, 0.7, 0.004, -0.003],
    # k passes through zero, and is zero down column 8.
    [1, 0, 0, 0, 1, 0, -0.125, 0],
]
HUGE_MATRICES = [
    [1e3, 7e4, -3e5, -5e4, 1e3, 9e5, 0, 0],
    [3e6, 1, -2e7, 1, 1, 0, 0, 0],
    [1e10, 0, -3e10, 0, -1e11, 5e11, 0, 0],
]


def _tensorflow(tf, image, matrix, interpolation, mode, fill, output_shape):
    # TensorFlow 2.15 has no bfloat16 kernel; later ones compute in float32 and round once.
    wide = image.astype(np.float32) if image.dtype.name == "bfloat16" else image
    result = tf.raw_ops.ImageProjectiveTransformV3(
        images=wide[None],
        transforms=np.float32([matrix]),
        output_shape=output_shape or image.shape[:2],
        fill_value=fill,
        interpolation=interpolation.upper(),
        fill_mode=mode.upper(),
    )
    return result.numpy()[0].astype(image.dtype)


def _transform_case(
    name,
    make_inputs,
    matrices,
    dtype,
    interpolation,
    mode,
    fill=0.0,
    *,
    output_shape=None,
    scipy=True,
):
    def each_item(warp):
        return lambda images: [
            warp(image, matrix, interpolation, mode, fill, output_shape)
            for image, matrix in zip(images, matrices, strict=True)
        ]

    def peer(tf, tfa, images):
        return each_item(lambda *arguments: _tensorflow(tf, *arguments))(images)

    exact = interpolation == "nearest" or dtype in BILINEAR_AS_TENSORFLOW
    return Case(
        f"transform-{name}-{dtype}-{interpolation}-{mode}",
        steps.transform(matrices, interpolation, mode, output_shape, fill),
        make_inputs,
        peer if exact and mode != "periodic" else None,
        each_item(warp_reference.transform) if scipy else None,
        TOLERANCES[dtype] if interpolation == "bilinear" else 0,
    )


def _mixed_sizes(dtype, channels, repeats):
    return lambda: [noise((*size, channels), dtype, i) for size in SIZES for i in range(repeats)]


def _dense(shape, dtype):
    return lambda: noise(shape, dtype)


def _transform_cases():
    modes = (*TENSORFLOW_MODES, "periodic")
    for dtype, how, channels in itertools.product(TOLERANCES, INTERPOLATIONS, (1, 3, 4, 5)):
        mixed = _mixed_sizes(dtype, channels, len(MATRICES))
        matrices = MATRICES * len(SIZES)
        for mode in modes:
            yield _transform_case(f"mixed-c{channels}", mixed, matrices, dtype, how, mode)
        # Odd sizes put most images of a dense batch at odd addresses.
        dense = _dense((len(MATRICES), 21, 39, channels), dtype)
        yield _transform_case(
            f"filled-c{channels}",
            dense,
            MATRICES,
            dtype,
            how,
            "constant",
            77.0,
            output_shape=(43, 33),
        )

    for dtype, how, mode in itertools.product(
        ("uint8", "float32"), INTERPOLATIONS, TENSORFLOW_MODES
    ):
        mixed = _mixed_sizes(dtype, 3, len(HUGE_MATRICES))
        yield _transform_case(
            "huge", mixed, HUGE_MATRICES * len(SIZES), dtype, how, mode, scipy=False
        )
        random = rng((dtype, how, mode)).uniform(-1, 1, (4, 8))
        matrices = np.add(MATRICES[0], random * [0.5, 0.5, 40, 0.5, 0.5, 40, 1e-3, 1e-3])
        matrices[:2, 6:] = 0
        yield _transform_case("large", _dense((4, 224, 301, 3), dtype), matrices, dtype, how, mode)

    for name, shape in {"wide": (1, 3, 70001, 3), "tall": (1, 2100001, 2, 1)}.items():
        matrix = [[0.99, 0.00001, 0.3, 0.00001, 0.99, 0.4, 0, 0]]
        yield _transform_case(name, _dense(shape, "uint8"), matrix, "uint8", "bilinear", "constant")


def _front_cases():
    shifts = [[0, 0], [2.5, -1.25], [-7, 3], [0.5, 0.5], [100, 0]]
    for dtype, how, mode in itertools.product(
        BILINEAR_AS_TENSORFLOW, INTERPOLATIONS, TENSORFLOW_MODES
    ):
        if dtype != "bfloat16":
            yield Case(
                f"translate-{dtype}-{how}-{mode}",
                steps.translate(shifts, how, mode, 9),
                _dense((len(shifts), 13, 37, 3), dtype),
                lambda tf, tfa, images, how=how, mode=mode: list(
                    tfa.image.translate(images, shifts, how, mode, fill_value=9.0).numpy()
                ),
            )
    amounts = {"shear_x": [0.3, -1.5], "shear_y": [0.3, -1.5], "translate_xy": [[4, -3], [-1.5, 0]]}
    for op, dtype, replace in itertools.product(amounts, TOLERANCES, (128, [1, 20, 250])):
        if dtype != "bfloat16":
            yield Case(
                f"{op}-{dtype}-replace{np.size(replace)}",
                getattr(steps, op)(amounts[op], replace),
                _dense((2, 35, 41, 3), dtype),
                lambda tf, tfa, images, op=op, replace=replace: [
                    getattr(tfa.image, op)(tf.constant(image), amount, replace).numpy()
                    for image, amount in zip(images, amounts[op], strict=True)
                ],
            )


CASES = [*_transform_cases(), *_front_cases()]

ANGLES = [0, 0.5, -1.2, np.pi / 2, np.pi, 7.0]
# helper(tfa.image) is recorded, and helper(opwell.image) must be close to it.
HELPERS = {
    "angles": lambda image: image.angles_to_projective_transforms(ANGLES, 35.0, 67.0),
    "angle": lambda image: image.angles_to_projective_transforms(0.25, 1080.0, 1920.0),
    "translations": lambda image: image.translations_to_projective_transforms(
        [[1.0, -2, 9], [3, 4, 9]]
    ),
    "translation": lambda image: image.translations_to_projective_transforms([1.5, 2.0]),
    "compose": lambda image: image.compose_transforms([MATRICES[1], MATRICES[3:], MATRICES[4]]),
    "to_matrices": lambda image: image.transform_ops.flat_transforms_to_matrices(MATRICES),
    "to_flat": lambda image: image.transform_ops.matrices_to_flat_transforms(
        noise((2, 3, 3), "float32")
    ),
    "wrap": lambda image: image.utils.wrap(noise((3, 4, 3))),
    "unwrap": lambda image: image.utils.unwrap(noise((3, 4, 4)) % 2, [7, 8, 9]),
}
