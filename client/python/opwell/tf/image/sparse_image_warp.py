"""Warping by control points."""

from opwell._bridge.image import sampling
from opwell.tf._bind import bind

sparse_image_warp = bind(sampling.sparse_image_warp, __name__)
