"""`tfa.image`, and `tf.image.extract_patches`.

Where a function and its module share a name, the attribute is the function, as in Addons.
"""

from opwell._bridge.image import sampling as _sampling
from opwell.tf._bind import bind as _bind
from opwell.tf.image import (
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
from opwell.tf.image.color_ops import equalize, sharpness
from opwell.tf.image.compose_ops import blend
from opwell.tf.image.connected_components import connected_components
from opwell.tf.image.cutout_ops import cutout, random_cutout
from opwell.tf.image.dense_image_warp import dense_image_warp, interpolate_bilinear
from opwell.tf.image.distance_transform import euclidean_dist_transform
from opwell.tf.image.distort_image_ops import adjust_hsv_in_yiq, random_hsv_in_yiq
from opwell.tf.image.filters import gaussian_filter2d, mean_filter2d, median_filter2d
from opwell.tf.image.interpolate_spline import interpolate_spline
from opwell.tf.image.resampler_ops import resampler
from opwell.tf.image.sparse_image_warp import sparse_image_warp
from opwell.tf.image.transform_ops import (
    angles_to_projective_transforms,
    compose_transforms,
    rotate,
    shear_x,
    shear_y,
    transform,
)
from opwell.tf.image.translate_ops import (
    translate,
    translate_xy,
    translations_to_projective_transforms,
)

extract_patches = _bind(_sampling.extract_patches, __name__)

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
