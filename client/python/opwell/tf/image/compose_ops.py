"""Blending two images."""

from opwell._bridge.image import colors
from opwell.tf._bind import bind

blend = bind(colors.blend, __name__)
