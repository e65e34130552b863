"""The distance transform and connected components."""

from typing import Any

import numpy as np

from opwell import steps
from opwell._bridge import ops
from opwell._bridge.arguments import op_images, op_input, require_rank
from opwell._bridge.calls import run
from opwell._bridge.framework import Framework, Spec, Tensor, TensorLike
from opwell._errors import ArgumentTypeError


def euclidean_dist_transform(
    fw: Framework, images: TensorLike, dtype: Any = "float32", name: str | None = None
) -> Tensor:
    """Gives each pixel of uint8 masks its distance to the nearest zero of its channel."""
    images, dtype = op_images(fw, "euclidean_dist_transform", images), fw.numpy_dtype(dtype)
    steps.euclidean_dist_transform(dtype)
    spec = Spec(np.dtype(dtype), fw.shape(images))
    return run(fw, ops.DISTANCE_TRANSFORM, spec, images=images, dtype=dtype)


def connected_components(fw: Framework, images: TensorLike, name: str | None = None) -> Tensor:
    """Labels the 4-connected regions of equal, non-zero values in `[H, W]` or `[N, H, W]`."""
    images = op_input(fw, "connected_components", images)
    shape = require_rank(fw, images, "images", (2, 3), ArgumentTypeError)
    return run(fw, ops.CONNECTED_COMPONENTS, Spec(np.dtype(np.int32), shape), images=images)
