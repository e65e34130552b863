"""A pipeline's random warping steps."""

from opwell._pipeline.mixin import Mixin


class WarpMethods(Mixin):
    pass
