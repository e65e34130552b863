"""Colour ops and cutout."""

import numpy as np
from numpy.typing import ArrayLike

from opwell._arrays import as_numbers, as_sizes, per_item
from opwell._request import Items, Step
from opwell.steps._arguments import Sizes, colours, gradient_of


def adjust_hsv_in_yiq(
    delta_hue: ArrayLike = 0, scale_saturation: ArrayLike = 1, scale_value: ArrayLike = 1
) -> Step:
    """Turns the hue and scales the saturation and value. Each is a scalar or `[N]`."""
    given = {
        "delta_hue": delta_hue,
        "scale_saturation": scale_saturation,
        "scale_value": scale_value,
    }
    return Step("adjust_hsv_in_yiq", args={name: per_item(x, name) for name, x in given.items()})


def adjust_hsv_in_yiq_gradient(
    delta_hue: ArrayLike = 0, scale_saturation: ArrayLike = 1, scale_value: ArrayLike = 1
) -> Step:
    """From the gradient for that op's output, the gradient for its images."""
    return gradient_of(adjust_hsv_in_yiq(delta_hue, scale_saturation, scale_value))


def blend(image2: Items, factor: ArrayLike, *, quantize: bool = True) -> Step:
    """Moves towards `image2`, whose items are of the input's dtype and shape."""
    return Step(
        "blend", {"quantize": quantize}, {"image2": image2, "factor": per_item(factor, "factor")}
    )


def sharpness(factor: ArrayLike, *, quantize: bool = True) -> Step:
    """0 blurs, 1 changes nothing, and more sharpens. `factor` is a scalar or `[N]`."""
    return Step("sharpness", {"quantize": quantize}, {"factor": per_item(factor, "factor")})


def equalize(bins: int = 256) -> Step:
    """Spreads each channel's levels evenly."""
    return Step("equalize", {"bins": bins})


def cutout(mask_size: Sizes, offset: ArrayLike = (0, 0), constant_values: ArrayLike = 0) -> Step:
    """Fills a box about `offset`, which is (y, x) or `[N, 2]`."""
    centres = np.atleast_2d(as_numbers(offset, "offset", np.float64))
    args = {"offset": centres, "constant_values": colours(constant_values, "constant_values")}
    return Step("cutout", {"mask_size": as_sizes(mask_size, "mask_size")}, args)


def blend_gradient(factor: ArrayLike) -> Step:
    """From the gradient for the output without `quantize`, those for "image1" and "image2"."""
    return Step("blend_gradient", args={"factor": per_item(factor, "factor")})


def sharpness_gradient(factor: ArrayLike) -> Step:
    """From the gradient for that op's output without `quantize`, the gradient for its images."""
    return Step("sharpness_gradient", args={"factor": per_item(factor, "factor")})


def cutout_gradient(mask_size: Sizes, offset: ArrayLike = (0, 0)) -> Step:
    """From the gradient for that op's output, the gradient for its images."""
    forward = cutout(mask_size, offset)
    return Step("cutout_gradient", forward.attrs, {"offset": forward.args["offset"]})
