"""The functions of `tfa.image`, on NumPy arrays.

Images are [height, width], [height, width, channels] or [count, height, width, channels], and a
result has its input's rank. `name` is accepted and ignored. `client` is by default
`opwell.default_client()`.
"""

from opwell.image import distance_transform, filters, transform_ops, translate_ops, utils
from opwell.image.connected_components import connected_components
from opwell.image.distance_transform import euclidean_dist_transform
from opwell.image.filters import gaussian_filter2d, mean_filter2d, median_filter2d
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
    "angles_to_projective_transforms",
    "compose_transforms",
    "connected_components",
    "distance_transform",
    "euclidean_dist_transform",
    "filters",
    "gaussian_filter2d",
    "mean_filter2d",
    "median_filter2d",
    "rotate",
    "shear_x",
    "shear_y",
    "transform",
    "transform_ops",
    "translate",
    "translate_ops",
    "translate_xy",
    "translations_to_projective_transforms",
    "utils",
]
