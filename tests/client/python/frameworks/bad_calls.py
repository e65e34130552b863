"""Calls that TensorFlow Addons refuses, and how. Each is a function of `tfa.image`."""

from typing import NamedTuple

import numpy as np


class Refusal(NamedTuple):
    eagerly: str
    traced: str
    stage: str


VALUE = Refusal("ValueError", "ValueError", "tracing")
TYPE = Refusal("TypeError", "TypeError", "tracing")
SHAPE = Refusal("InvalidArgumentError", "ValueError", "tracing")
RUNNING = Refusal("InvalidArgumentError", "InvalidArgumentError", "running")
UNIMPLEMENTED = Refusal("UnimplementedError", "UnimplementedError", "running")


def z(*shape, dtype="float32"):
    return np.zeros(shape, dtype)


STILL = [1.0, 0, 0, 0, 1, 0, 0, 0]
GREY, RGB, ONE, TWO = z(4, 4), z(4, 4, 3), z(1, 4, 4, 3), z(2, 4, 4, 3)
BYTES, POINTS = z(1, 4, 4, 1, dtype="uint8"), np.float32([[[0, 0], [0, 3], [3, 1], [2, 2]]])

# With a part of Opwell's message.
BAD_CALLS = [
    (lambda m: m.rotate(z(4), 0.0), VALUE, r"shape \[4\]; the rank must"),
    (lambda m: m.rotate(z(4, 4, dtype="complex64"), 0.0), TYPE, "dtype is complex64"),
    (lambda m: m.rotate(GREY, [[0.0]]), VALUE, r"angles has shape \[1, 1\]"),
    (lambda m: m.rotate(TWO, [0.0, 1, 2]), RUNNING, "angles has values for 3"),
    (lambda m: m.rotate(GREY, 0.0, fill_value=[1.0, 2]), RUNNING, "must be a scalar"),
    (lambda m: m.transform(GREY, [1.0, 2, 3]), RUNNING, r"must be \[8\]"),
    (lambda m: m.transform(GREY, [[STILL]]), VALUE, "the rank must be 1 or 2"),
    (lambda m: m.transform(GREY, [STILL] * 2), RUNNING, "transforms has values for 2"),
    (lambda m: m.transform(GREY, STILL, output_shape=[3]), VALUE, r"must be \[2\]"),
    (lambda m: m.transform(GREY, STILL, output_shape=[3, 0]), RUNNING, "output_shape is"),
    (lambda m: m.transform(GREY, STILL, output_shape=[3, -1]), RUNNING, "output_shape is"),
    (lambda m: m.transform(GREY, STILL, output_shape=[3.5, 1]), TYPE, "must be integers"),
    (lambda m: m.translate(GREY, 1.0), TYPE, r"translations has shape \[\]"),
    (lambda m: m.translate(GREY, [1.0]), VALUE, r"translations has shape \[1\]"),
    (lambda m: m.translate_xy(RGB, 1, 0), SHAPE, r"translate_to has shape \[\]"),
    (lambda m: m.shear_x(RGB.astype("complex64"), 1.0, 1), TYPE, "dtype is complex64"),
    (lambda m: m.angles_to_projective_transforms([[1.0]], 3, 3), VALUE, "angles has shape"),
    (lambda m: m.compose_transforms([[STILL] * 2, [STILL] * 3]), SHAPE, r"transforms\[1\]"),
    (lambda m: m.transform_ops.flat_transforms_to_matrices([[STILL]]), VALUE, "the rank must"),
    (lambda m: m.transform_ops.matrices_to_flat_transforms([1.0]), VALUE, "the rank must"),
    (lambda m: m.utils.from_4D_image(TWO, 3), SHAPE, r"must be \[1, H, W, C\]"),
    (lambda m: m.mean_filter2d(GREY, 0), VALUE, r"filter_shape is \[0, 0\]"),
    (lambda m: m.mean_filter2d(GREY, (3, 3, 3)), VALUE, "must be 2 sizes"),
    (lambda m: m.mean_filter2d(GREY, None), TYPE, "filter_shape is None"),
    (lambda m: m.median_filter2d(GREY, (3, None, 3)), VALUE, "must be 2 sizes"),
    (lambda m: m.gaussian_filter2d(GREY, (3, None)), VALUE, "must be 2 sizes"),
    (lambda m: m.mean_filter2d(GREY, 2.5), TYPE, "filter_shape is 2.5"),
    (lambda m: m.mean_filter2d(GREY, padding="wrap"), VALUE, "padding is 'wrap'"),
    (lambda m: m.mean_filter2d(GREY, 3, "constant", [1, 2]), RUNNING, "must be a scalar"),
    (lambda m: m.median_filter2d(GREY > 0), TYPE, "dtype is bool"),
    (lambda m: m.median_filter2d(BYTES, constant_values=0.5), TYPE, "must be whole"),
    (lambda m: m.gaussian_filter2d(GREY, sigma=-1), VALUE, "sigma is -1"),
    (lambda m: m.gaussian_filter2d(GREY, sigma=(1, 2, 3)), VALUE, "1 or 2 numbers"),
    (lambda m: m.blend(GREY, z(3, 4), 0.5), SHAPE, "do not broadcast"),
    (lambda m: m.sharpness(z(2, 4), 0.5), VALUE, "at least 3"),
    (lambda m: m.equalize(GREY, 1), RUNNING, "bins is 1"),
    (lambda m: m.equalize(z(4)), VALUE, "the rank must"),
    (lambda m: m.adjust_hsv_in_yiq(z(4, 3)), SHAPE, r"\[..., H, W, 3\]"),
    (lambda m: m.adjust_hsv_in_yiq(z(4, 4, 2)), SHAPE, r"\[..., H, W, 3\]"),
    (lambda m: m.random_hsv_in_yiq(RGB, -1), VALUE, "max_delta_hue is -1"),
    (lambda m: m.random_hsv_in_yiq(RGB, 0, 2, 1), VALUE, "lower_saturation is 2"),
    (lambda m: m.cutout(RGB, 2), SHAPE, r"must be \[N, H, W, C\]"),
    (lambda m: m.cutout(ONE, 3), RUNNING, "must be even"),
    (lambda m: m.cutout(ONE, -2), RUNNING, "mask_size is"),
    (lambda m: m.cutout(ONE, 2, (1, 1), [1, 2]), SHAPE, r"must be \[3 or 1\]"),
    (lambda m: m.cutout(TWO, 2, [(1, 1)] * 3), RUNNING, "offset has values for 3"),
    (lambda m: m.random_cutout(RGB, 2), SHAPE, r"must be \[N, H, W, C\]"),
    (lambda m: m.random_cutout(ONE, 3), RUNNING, "must be even"),
    (lambda m: m.interpolate_bilinear(z(1, 1, 4, 1), POINTS), RUNNING, "at least 2"),
    (lambda m: m.interpolate_bilinear(ONE, z(1, 3, 3)), VALUE, "query_points has shape"),
    (lambda m: m.interpolate_bilinear(ONE, POINTS, "yx"), VALUE, "indexing is 'yx'"),
    (lambda m: m.interpolate_bilinear(TWO, z(3, 3, 2)), VALUE, r"must be \[2 or 1, "),
    (lambda m: m.interpolate_bilinear(BYTES, POINTS), TYPE, "dtype is uint8"),
    (lambda m: m.interpolate_bilinear(ONE, np.int32(POINTS)), TYPE, "dtype is int32"),
    (lambda m: m.dense_image_warp(ONE, z(1, 3, 4, 2)), VALUE, "flow has shape"),
    (lambda m: m.dense_image_warp(ONE, z(1, 4, 4, 3)), VALUE, "flow has shape"),
    (lambda m: m.dense_image_warp(z(1, 1, 4, 1), z(1, 1, 4, 2)), RUNNING, "at least 2"),
    (lambda m: m.resampler(ONE, np.float64(POINTS)), TYPE, "warp is float64"),
    (lambda m: m.resampler(TWO, z(3, 3, 2)), RUNNING, "warp has values for 3"),
    (lambda m: m.resampler(RGB, z(4, 3, 2)), UNIMPLEMENTED, r"data has shape \[4, 4, 3\]"),
    (lambda m: m.resampler(ONE, z(1, 3, 3)), UNIMPLEMENTED, r"warp \[1, 3, 3\]"),
    (lambda m: m.resampler(ONE, z(2)), RUNNING, r"warp \[2\]"),
    (lambda m: m.resampler(ONE, z(3)), RUNNING, r"warp \[3\]"),
    (lambda m: m.interpolate_spline(z(1, 4, 2), z(1, 4, 1), POINTS, 2), RUNNING, "singular"),
    (lambda m: m.interpolate_spline(POINTS, z(1, 3, 1), POINTS, 2), SHAPE, "train_values has"),
    (lambda m: m.interpolate_spline(POINTS, z(1, 4, 1), z(1, 3, 3), 2), SHAPE, "points has"),
    (lambda m: m.sparse_image_warp(ONE, POINTS[:, :3], POINTS), SHAPE, "dest_control_point"),
    (lambda m: m.sparse_image_warp(ONE, POINTS[:, :1], POINTS[:, :1]), RUNNING, "singular"),
    (lambda m: m.sparse_image_warp(z(5), POINTS, POINTS), VALUE, "the rank must"),
    (lambda m: m.euclidean_dist_transform(GREY > 0), TYPE, "dtype is bool"),
    (lambda m: m.euclidean_dist_transform(BYTES, np.int32), TYPE, "must be float16"),
    (lambda m: m.euclidean_dist_transform(BYTES[0, 0, :, 0]), VALUE, "the rank must"),
    (lambda m: m.connected_components(ONE), TYPE, "the rank must be 2 or 3"),
]


def refusal_of(tf, call):
    """How TensorFlow reports `call()`, and the two messages."""

    def error_of(function):
        try:
            function()
        except Exception as error:
            return error
        return None

    # With AutoGraph, which rewrites the errors that pass through it.
    @tf.function
    def traced():
        return call()

    while_tracing = error_of(traced.get_concrete_function)
    errors = error_of(call), while_tracing or error_of(traced)
    names = [type(error).__name__ for error in errors]
    return Refusal(*names, "tracing" if while_tracing else "running"), list(map(str, errors))
