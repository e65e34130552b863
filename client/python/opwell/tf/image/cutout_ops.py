"""Filling a box in each image."""

from opwell._bridge.image import colors
from opwell.tf._bind import bind

cutout = bind(colors.cutout, __name__)
random_cutout = bind(colors.random_cutout, __name__)
