"""Warping by a flow field, and sampling at a list of points."""

from numpy.typing import ArrayLike

from opwell import steps
from opwell._arrays import Array, as_floats, of_rank
from opwell._client import Client
from opwell.image._apply import apply_to_batch

__all__ = ["dense_image_warp", "dense_image_warp_annotated", "interpolate_bilinear"]


def dense_image_warp(
    image: ArrayLike, flow: ArrayLike, name: str | None = None, *, client: Client | None = None
) -> Array:
    """Takes pixel (y, x) of `[N, H, W, C]` from (y - dy, x - dx), with the edges extended.

    `flow` is `[N, H, W, 2]` of (dy, dx); any of its first three sizes may be 1.
    """
    step = steps.dense_image_warp(of_rank(as_floats(flow, "flow"), "flow", 4))
    return apply_to_batch(image, step, client)


def dense_image_warp_annotated(
    image: ArrayLike, flow: ArrayLike, *, client: Client | None = None
) -> Array:
    """`dense_image_warp` by another of TensorFlow Addons' names."""
    return dense_image_warp(image, flow, client=client)


def interpolate_bilinear(
    grid: ArrayLike,
    query_points: ArrayLike,
    indexing: str = "ij",
    name: str | None = None,
    *,
    client: Client | None = None,
) -> Array:
    """Samples `[N, H, W, C]` at `[N or 1, Q, 2]` points, with the edges extended: `[N, Q, C]`.

    A point is (y, x), or (x, y) if `indexing` is "xy".
    """
    points = of_rank(as_floats(query_points, "query_points"), "query_points", 3)
    return apply_to_batch(grid, steps.interpolate_bilinear(points, indexing), client)
