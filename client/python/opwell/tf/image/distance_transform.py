"""The exact Euclidean distance transform."""

from opwell._bridge.image import masks
from opwell.tf._bind import bind

euclidean_dist_transform = bind(masks.euclidean_dist_transform, __name__)
