"""Sampling at given points, and cutting into patches."""

from opwell._arrays import as_sizes
from opwell._request import Items, Step
from opwell.steps._arguments import Sizes, gradient_of, with_input_shape


def dense_image_warp(flow: Items) -> Step:
    """Takes pixel (y, x) from (y - dy, x - dx). An item of `flow` is `[H or 1, W or 1, 2]`."""
    return Step("dense_image_warp", args={"flow": flow})


def dense_image_warp_gradient(flow: Items) -> Step:
    """From the gradient for that op's output, the gradient for its images."""
    return gradient_of(dense_image_warp(flow))


def dense_image_warp_flow_gradient(gradient: Items, flow: Items) -> Step:
    """From that op's input, and `gradient` for its output, `[N, H, W, 2]` for its flow."""
    return gradient_of(dense_image_warp(flow), "flow", gradient=gradient)


def interpolate_bilinear(query_points: Items, indexing: str = "ij") -> Step:
    """Samples at `[Q, 2]` points for each item, with the edges extended. It gives `[Q, C]`."""
    return Step("interpolate_bilinear", {"indexing": indexing}, {"query_points": query_points})


def interpolate_bilinear_gradient(
    query_points: Items, input_shape: Sizes, indexing: str = "ij"
) -> Step:
    """From the gradient for that op's output, the gradient for its images of `input_shape`."""
    return with_input_shape(gradient_of(interpolate_bilinear(query_points, indexing)), input_shape)


def interpolate_bilinear_points_gradient(
    gradient: Items, query_points: Items, indexing: str = "ij"
) -> Step:
    """From that op's input, and `gradient` for its output, `[N, Q, 2]` for its points."""
    return gradient_of(interpolate_bilinear(query_points, indexing), "points", gradient=gradient)


def resampler(warp: Items) -> Step:
    """Samples at `[..., 2]` points (x, y) for each item, over zeros. It gives `[..., C]`."""
    return Step("resampler", args={"warp": warp})


def resampler_gradient(warp: Items, input_shape: Sizes) -> Step:
    """From the gradient for that op's output, the gradient for its images of `input_shape`."""
    return with_input_shape(gradient_of(resampler(warp)), input_shape)


def resampler_warp_gradient(gradient: Items, warp: Items) -> Step:
    """From that op's input, and `gradient` for its output, `[N, ..., 2]` for its warp."""
    return gradient_of(resampler(warp), "warp", gradient=gradient)


def extract_patches(
    sizes: Sizes, strides: Sizes = 1, rates: Sizes = 1, padding: str = "VALID"
) -> Step:
    """Copies each window of `sizes` into the channels of one pixel."""
    given = {"sizes": sizes, "strides": strides, "rates": rates}
    pairs = {name: as_sizes(value, name) for name, value in given.items()}
    return Step("extract_patches", {**pairs, "padding": padding})


def extract_patches_gradient(
    input_shape: Sizes, sizes: Sizes, strides: Sizes = 1, rates: Sizes = 1, padding: str = "VALID"
) -> Step:
    """From the gradient for that op's output, the gradient for its images of `input_shape`."""
    return with_input_shape(
        gradient_of(extract_patches(sizes, strides, rates, padding)), input_shape
    )
