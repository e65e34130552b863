"""A pipeline's random colour and erasing steps."""

from opwell._pipeline.mixin import Mixin


class ColorMethods(Mixin):
    pass
