"""Each op's NumPy function, and how its gradients are made from steps."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np

from opwell import image, steps
from opwell._arrays import Array, as_numbers
from opwell._default import default_client
from opwell._errors import UnsupportedError
from opwell._request import Step
from opwell.image.utils import to_4D_image

Rule = Callable[[Array, SimpleNamespace], Array]
"""From the gradient for the result (g) and the arguments (a), the gradient for one argument.

It may have a row for each item, and any axes that were broadcast: the caller sums them.
"""


@dataclass(frozen=True)
class Op:
    forward: Callable[..., Any]
    linear: Mapping[str, Rule] = field(default_factory=dict)
    """The arguments in which, together, the op is linear. Their rules see them as zeros."""
    nonlinear: Mapping[str, Rule] = field(default_factory=dict)

    @property
    def gradients(self) -> dict[str, Rule]:
        return {**self.linear, **self.nonlinear}


def widened(array: Array) -> Array:
    return as_numbers(array, "a gradient", np.float64 if array.dtype == np.float64 else np.float32)


def _on_items(items: Array, step: Step, output: str | None = None) -> Array:
    outputs = [output] if output else []
    return default_client().run(items, [step], outputs=outputs).outputs[0].dense()


def _on_images(images: Array, step: Step) -> Array:
    return _on_items(to_4D_image(images), step)


def _flat_batch(images: Array) -> Array:
    return images.reshape(math.prod(images.shape[:-3]), *images.shape[-3:])


def _height_width(images: Array) -> tuple[int, ...]:
    return to_4D_image(images).shape[1:3]


def _filling(
    function: Callable[..., Array], images: str, fill: str, adjoint: Rule, **nonlinear: Rule
) -> Op:
    """An op that mixes pixels and a fill value."""

    def for_fill(g: Array, a: SimpleNamespace) -> Array:
        shares = function(**vars(a) | {fill: 1})
        return np.asarray(to_4D_image(widened(g) * widened(shares)).sum((1, 2), np.float64))

    return Op(function, {images: adjoint, fill: for_fill}, nonlinear)


def _for_shifts(g: Array, a: SimpleNamespace) -> Array:
    given = np.atleast_2d(a.translations)
    step = steps.translate_shift_gradient(
        to_4D_image(g), given[:, :2], a.interpolation, a.fill_mode, a.fill_value
    )
    return np.pad(_on_images(a.images, step), ((0, 0), (0, given.shape[1] - 2)))


TRANSFORM = _filling(
    image.transform,
    "images",
    "fill_value",
    lambda g, a: _on_images(
        g,
        steps.transform_gradient(
            a.transforms, a.interpolation, a.fill_mode, _height_width(a.images)
        ),
    ),
    transforms=lambda g, a: _on_images(
        a.images,
        steps.transform_matrix_gradient(
            to_4D_image(g), a.transforms, a.interpolation, a.fill_mode, a.fill_value
        ),
    ),
)
ROTATE = _filling(
    image.rotate,
    "images",
    "fill_value",
    lambda g, a: _on_images(g, steps.rotate_gradient(a.angles, a.interpolation, a.fill_mode)),
    angles=lambda g, a: _on_images(
        a.images,
        steps.rotate_angle_gradient(
            to_4D_image(g), a.angles, a.interpolation, a.fill_mode, a.fill_value
        ),
    ),
)
TRANSLATE = _filling(
    image.translate,
    "images",
    "fill_value",
    lambda g, a: _on_images(
        g,
        steps.translate_gradient(
            np.atleast_2d(a.translations)[:, :2], a.interpolation, a.fill_mode
        ),
    ),
    translations=_for_shifts,
)
TRANSLATE_XY = _filling(
    image.translate_xy,
    "image",
    "replace",
    lambda g, a: _on_images(g, steps.translate_xy_gradient(a.translate_to)),
)
SHEAR_X = _filling(
    image.shear_x, "image", "replace", lambda g, a: _on_images(g, steps.shear_x_gradient(a.level))
)
SHEAR_Y = _filling(
    image.shear_y, "image", "replace", lambda g, a: _on_images(g, steps.shear_y_gradient(a.level))
)
CUTOUT = _filling(
    image.cutout,
    "images",
    "constant_values",
    lambda g, a: _on_images(g, steps.cutout_gradient(a.mask_size, a.offset)),
)

MEAN_FILTER = _filling(
    image.mean_filter2d,
    "image",
    "constant_values",
    lambda g, a: _on_images(g, steps.mean_filter2d_gradient(a.filter_shape, a.padding)),
)
GAUSSIAN_FILTER = _filling(
    image.gaussian_filter2d,
    "image",
    "constant_values",
    lambda g, a: _on_images(
        g, steps.gaussian_filter2d_gradient(a.filter_shape, a.sigma, a.padding)
    ),
)
MEDIAN_FILTER = Op(
    image.median_filter2d,
    nonlinear={
        "image": lambda g, a: _on_images(
            a.image,
            steps.median_filter2d_gradient(
                to_4D_image(g), a.filter_shape, a.padding, a.constant_values
            ),
        )
    },
)


def _change(
    function: Callable[..., Array],
    g: Array,
    a: SimpleNamespace,
    high: Mapping[str, Any],
    low: Mapping[str, Any],
) -> Array:
    """The gradient for a scalar of each image whose slope is one result less another."""
    wide = vars(a) | {"image": widened(a.image)}
    products = widened(g) * (function(**{**wide, **high}) - function(**{**wide, **low}))
    batch = _flat_batch(products) if products.ndim > 4 else to_4D_image(products)
    return np.asarray(batch.sum((1, 2, 3), np.float64))


def _affine(function: Callable[..., Array], name: str) -> Rule:
    return lambda g, a: _change(function, g, a, {name: 1}, {name: 0})


def _for_hue(g: Array, a: SimpleNamespace) -> Array:
    # The slope of a turning vector is that vector a quarter turn further on.
    ahead = {"delta_hue": as_numbers(a.delta_hue, "delta_hue", np.float64) + np.pi / 2}
    return _change(image.adjust_hsv_in_yiq, g, a, ahead, {"scale_saturation": 0})


ADJUST_HSV = Op(
    image.adjust_hsv_in_yiq,
    {
        "image": lambda g, a: _on_items(
            _flat_batch(g),
            steps.adjust_hsv_in_yiq_gradient(a.delta_hue, a.scale_saturation, a.scale_value),
        )
    },
    {
        "delta_hue": _for_hue,
        "scale_saturation": _affine(image.adjust_hsv_in_yiq, "scale_saturation"),
        "scale_value": _affine(image.adjust_hsv_in_yiq, "scale_value"),
    },
)


def blend(image1: Array, image2: Array, factor: Array, quantize: bool) -> Array:
    """Of the same shape whatever the factor, and never an input itself."""
    result = image.blend(image1, image2, factor, quantize=quantize)
    if factor not in (0, 1):
        return result
    return np.broadcast_arrays(result, image1, image2)[0].copy()


def _where_unrounded(rule: Rule) -> Rule:
    """Rounding leaves a gradient only at factors 0 and 1, which skip it."""

    def masked(g: Array, a: SimpleNamespace) -> Array:
        unrounded = np.isin(as_numbers(a.factor, "factor"), (0, 1))
        gradient = rule(g, a)
        return np.where(
            unrounded.reshape(-1, 1, 1, 1) if unrounded.ndim else unrounded, gradient, 0
        )

    return masked


def _quantized(op: Op) -> Op:
    return Op(op.forward, nonlinear={x: _where_unrounded(rule) for x, rule in op.linear.items()})


BLEND = Op(
    blend,
    {
        "image1": lambda g, a: g * (1 - as_numbers(a.factor, "factor").astype(g.dtype)),
        "image2": lambda g, a: g * as_numbers(a.factor, "factor").astype(g.dtype),
    },
    {"factor": lambda g, a: g * (widened(a.image2) - widened(a.image1))},
)
QUANTIZED_BLEND = _quantized(BLEND)
SHARPNESS = Op(
    image.sharpness,
    {"image": lambda g, a: _on_images(g, steps.sharpness_gradient(a.factor))},
    {"factor": _affine(image.sharpness, "factor")},
)
QUANTIZED_SHARPNESS = _quantized(SHARPNESS)
EQUALIZE = Op(image.equalize, nonlinear={"image": lambda g, a: np.zeros_like(g)})

DISTANCE_TRANSFORM = Op(image.euclidean_dist_transform)
CONNECTED_COMPONENTS = Op(image.connected_components)


def resampler(data: Array, warp: Array) -> Array:
    if data.ndim != 4 or warp.shape[-1:] != (2,):
        raise UnsupportedError(
            f"data has shape {list(data.shape)} and warp {list(warp.shape)}; they must be "
            "[N, H, W, C] and [N, ..., 2]"
        )
    return image.resampler(data, warp)


DENSE_IMAGE_WARP = Op(
    image.dense_image_warp,
    {"image": lambda g, a: _on_images(g, steps.dense_image_warp_gradient(a.flow))},
    {
        "flow": lambda g, a: _on_images(
            a.image, steps.dense_image_warp_flow_gradient(to_4D_image(g), a.flow)
        )
    },
)
INTERPOLATE_BILINEAR = Op(
    image.interpolate_bilinear,
    {
        "grid": lambda g, a: _on_items(
            g,
            steps.interpolate_bilinear_gradient(a.query_points, _height_width(a.grid), a.indexing),
        )
    },
    {
        "query_points": lambda g, a: _on_items(
            a.grid, steps.interpolate_bilinear_points_gradient(g, a.query_points, a.indexing)
        )
    },
)
RESAMPLER = Op(
    resampler,
    {"data": lambda g, a: _on_items(g, steps.resampler_gradient(a.warp, _height_width(a.data)))},
    {"warp": lambda g, a: _on_items(a.data, steps.resampler_warp_gradient(g, a.warp))},
)
EXTRACT_PATCHES = Op(
    image.extract_patches,
    {
        "images": lambda g, a: _on_items(
            g,
            steps.extract_patches_gradient(
                _height_width(a.images), a.sizes[1:3], a.strides[1:3], a.rates[1:3], a.padding
            ),
        )
    },
)


def _for_spline(name: str) -> Rule:
    def rule(g: Array, a: SimpleNamespace) -> Array:
        step = steps.interpolate_spline_gradient(
            g, a.train_points, a.train_values, a.order, a.regularization_weight
        )
        queries = np.broadcast_to(a.query_points, (len(g), *a.query_points.shape[1:]))
        return _on_items(queries, step, name)

    return rule


def _for_control_points(name: str) -> Rule:
    def rule(g: Array, a: SimpleNamespace) -> Array:
        step = steps.sparse_image_warp_points_gradient(
            a.source, a.dest, a.interpolation_order, a.regularization_weight, a.num_boundary_points
        )
        return _on_items(widened(g), step, name)

    return rule


def sparse_image_warp(images: Array, source: Array, dest: Array, **spline: Any) -> Any:
    return image.sparse_image_warp(images, source, dest, **spline)


INTERPOLATE_SPLINE = Op(
    image.interpolate_spline,
    {"train_values": _for_spline("train_values")},
    {name: _for_spline(name) for name in ("train_points", "query_points")},
)
SPARSE_FLOW = Op(
    sparse_image_warp, nonlinear={name: _for_control_points(name) for name in ("source", "dest")}
)
"""The gradients are the flow's. The warped image is `DENSE_IMAGE_WARP` of that."""
