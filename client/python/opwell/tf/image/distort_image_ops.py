"""Hue, saturation and value, changed in YIQ space."""

from opwell._bridge.image import colors
from opwell.tf._bind import bind

adjust_hsv_in_yiq = bind(colors.adjust_hsv_in_yiq, __name__)
random_hsv_in_yiq = bind(colors.random_hsv_in_yiq, __name__)
