"""Sampling at an array of points."""

from numpy.typing import ArrayLike

from opwell import steps
from opwell._arrays import Array, as_floats
from opwell._client import Client
from opwell.image._apply import apply_to_batch

__all__ = ["resampler"]


def resampler(
    data: ArrayLike, warp: ArrayLike, name: str | None = None, *, client: Client | None = None
) -> Array:
    """Samples `[N, H, W, C]` at `[N or 1, ..., 2]` points (x, y), over zeros: `[N, ..., C]`."""
    return apply_to_batch(data, steps.resampler(as_floats(warp, "warp")), client)
