"""Polyharmonic splines."""

from numpy.typing import ArrayLike

from opwell._request import Items, Step
from opwell.steps._arguments import gradient_of, scalar


def interpolate_spline(
    train_points: Items, train_values: Items, order: int, regularization_weight: ArrayLike = 0.0
) -> Step:
    """Fits items of `[n, d]` and `[n, k]`, and takes the input's `[m, d]` points to `[m, k]`."""
    attrs = {
        "order": order,
        "regularization_weight": scalar(regularization_weight, "regularization_weight"),
    }
    return Step(
        "interpolate_spline", attrs, {"train_points": train_points, "train_values": train_values}
    )


def interpolate_spline_gradient(
    gradient: Items,
    train_points: Items,
    train_values: Items,
    order: int,
    regularization_weight: ArrayLike = 0.0,
) -> Step:
    """From that op's input, those for "query_points", "train_points" and "train_values"."""
    forward = interpolate_spline(train_points, train_values, order, regularization_weight)
    return gradient_of(forward, gradient=gradient)


def sparse_image_warp(
    source_control_point_locations: Items,
    dest_control_point_locations: Items,
    interpolation_order: int = 2,
    regularization_weight: ArrayLike = 0.0,
    num_boundary_points: int = 0,
) -> Step:
    """Moves `[n, 2]` points (y, x) of each item. Its outputs are "images" and "flow"."""
    attrs = {
        "interpolation_order": interpolation_order,
        "regularization_weight": scalar(regularization_weight, "regularization_weight"),
        "num_boundary_points": num_boundary_points,
    }
    args = {
        "source_control_point_locations": source_control_point_locations,
        "dest_control_point_locations": dest_control_point_locations,
    }
    return Step("sparse_image_warp", attrs, args)


def sparse_image_warp_points_gradient(
    source_control_point_locations: Items,
    dest_control_point_locations: Items,
    interpolation_order: int = 2,
    regularization_weight: ArrayLike = 0.0,
    num_boundary_points: int = 0,
) -> Step:
    """From the gradient for that op's flow, those for its "source" and "dest" points.

    To start from the gradient for its images, put `dense_image_warp_flow_gradient` before it.
    """
    forward = sparse_image_warp(
        source_control_point_locations,
        dest_control_point_locations,
        interpolation_order,
        regularization_weight,
        num_boundary_points,
    )
    return gradient_of(forward, "points")
