"""Equalisation and sharpness."""

from opwell._bridge.image import colors
from opwell.tf._bind import bind

equalize = bind(colors.equalize, __name__)
sharpness = bind(colors.sharpness, __name__)
