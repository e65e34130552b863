"""Warping by a flow field."""

from opwell._bridge.image import sampling
from opwell.tf._bind import bind

dense_image_warp = bind(sampling.dense_image_warp, __name__)
dense_image_warp_annotated = bind(sampling.dense_image_warp_annotated, __name__)
interpolate_bilinear = bind(sampling.interpolate_bilinear, __name__)
