"""Labelling connected components."""

from numpy.typing import ArrayLike

from opwell import steps
from opwell._arrays import Array
from opwell._client import Client
from opwell._default import default_client
from opwell._errors import ArgumentTypeError
from opwell.image._apply import images_for

__all__ = ["connected_components"]


def connected_components(
    images: ArrayLike, name: str | None = None, *, client: Client | None = None
) -> Array:
    """Labels the 4-connected regions of equal, non-zero values, as int32.

    Images are [height, width] or [count, height, width]: a third axis is never channels. Zeros get
    0, and regions 1, 2, ... in the order of their first pixels, counting on through the batch.
    """
    step = steps.connected_components()
    array = images_for(step, images)
    if array.ndim not in (2, 3):
        raise ArgumentTypeError(
            f"images have shape {list(array.shape)}; the rank must be 2 (HW) or 3 (NHW)"
        )
    batch = array[None] if array.ndim == 2 else array
    return (client or default_client()).apply(batch, step).reshape(array.shape)
