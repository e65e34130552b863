"""Polyharmonic splines."""

from numpy.typing import ArrayLike

from opwell import steps
from opwell._arrays import Array, as_floats, of_rank
from opwell._client import Client
from opwell._default import default_client
from opwell.image._apply import images_for

__all__ = ["interpolate_spline"]


def interpolate_spline(
    train_points: ArrayLike,
    train_values: ArrayLike,
    query_points: ArrayLike,
    order: int,
    regularization_weight: float = 0.0,
    name: str = "interpolate_spline",
    *,
    client: Client | None = None,
) -> Array:
    """Fits `[b, n, k]` values at `[b, n, d]` points, and evaluates at `[b, m, d]`: `[b, m, k]`.

    Order 2 is the thin-plate spline. The work is in float64, and the result in the queries' dtype.
    """
    points = of_rank(as_floats(train_points, "train_points"), "train_points", 3)
    values = of_rank(as_floats(train_values, "train_values"), "train_values", 3)
    step = steps.interpolate_spline(points, values, order, regularization_weight)
    queries = of_rank(images_for(step, as_floats(query_points, "query_points")), "query_points", 3)
    return (client or default_client()).apply(queries, step)
