"""The functions of `tfa.image`, on NumPy arrays.

Images are [height, width], [height, width, channels] or [count, height, width, channels], and a
result has its input's rank. `name` is accepted and ignored. `client` is by default
`opwell.default_client()`.
"""

from opwell.image import (
    color_ops,
    compose_ops,
    cutout_ops,
    distance_transform,
    distort_image_ops,
    filters,
    resampler_ops,
    transform_ops,
    translate_ops,
    utils,
)
from opwell.image.color_ops import equalize, sharpness
from opwell.image.compose_ops import blend
from opwell.image.connected_components import connected_components
from opwell.image.cutout_ops import cutout, random_cutout
from opwell.image.dense_image_warp import dense_image_warp, interpolate_bilinear
from opwell.image.distance_transform import euclidean_dist_transform
from opwell.image.distort_image_ops import adjust_hsv_in_yiq, random_hsv_in_yiq
from opwell.image.filters import gaussian_filter2d, mean_filter2d, median_filter2d
from opwell.image.interpolate_spline import interpolate_spline
from opwell.image.patches import extract_patches
from opwell.image.resampler_ops import resampler
from opwell.image.sparse_image_warp import sparse_image_warp
from opwell.image.transform_ops import (
    angles_to_projective_transforms,
    compose_transforms,
    rotate,
    shear_x,
    shear_y,
    transform,
)
from opwell.image.translate_ops import (
    translate,
    translate_xy,
    translations_to_projective_transforms,
)

__all__ = [
    "adjust_hsv_in_yiq",
    "angles_to_projective_transforms",
    "blend",
    "color_ops",
    "compose_ops",
    "compose_transforms",
    "connected_components",
    "cutout",
    "cutout_ops",
    "dense_image_warp",
    "distance_transform",
    "distort_image_ops",
    "equalize",
    "euclidean_dist_transform",
    "extract_patches",
    "filters",
    "gaussian_filter2d",
    "interpolate_bilinear",
    "interpolate_spline",
    "mean_filter2d",
    "median_filter2d",
    "random_cutout",
    "random_hsv_in_yiq",
    "resampler",
    "resampler_ops",
    "rotate",
    "sharpness",
    "shear_x",
    "shear_y",
    "sparse_image_warp",
    "transform",
    "transform_ops",
    "translate",
    "translate_ops",
    "translate_xy",
    "translations_to_projective_transforms",
    "utils",
]
