"""Warping by a few control points."""

from numpy.typing import ArrayLike

from opwell import steps
from opwell._arrays import Array, as_floats, of_rank
from opwell._client import Client
from opwell._default import default_client
from opwell.image._apply import images_for
from opwell.image.utils import from_4D_image, to_4D_image

__all__ = ["sparse_image_warp"]


def sparse_image_warp(
    image: ArrayLike,
    source_control_point_locations: ArrayLike,
    dest_control_point_locations: ArrayLike,
    interpolation_order: int = 2,
    regularization_weight: float = 0.0,
    num_boundary_points: int = 0,
    name: str = "sparse_image_warp",
    *,
    client: Client | None = None,
) -> tuple[Array, Array]:
    """Moves `[N or 1, n, 2]` points (y, x) to new places, and the rest along with them by a spline.

    `num_boundary_points` along each edge stay in place; 1 pins the corners. Returns the warped
    images, and their `[N, H, W, 2]` flow as `dense_image_warp` takes it.
    """
    given = {
        "source_control_point_locations": source_control_point_locations,
        "dest_control_point_locations": dest_control_point_locations,
    }
    source, dest = (of_rank(as_floats(points, what), what, 3) for what, points in given.items())
    step = steps.sparse_image_warp(
        source, dest, interpolation_order, regularization_weight, num_boundary_points
    )
    array = images_for(step, image)
    result = (client or default_client()).run(
        to_4D_image(array), [step], outputs=["images", "flow"]
    )
    warped, flow = (output.dense() for output in result.outputs)
    return from_4D_image(warped, array.ndim), flow
