"""Shifts."""

from opwell._bridge.image import matrices, warps
from opwell.tf._bind import bind

translations_to_projective_transforms = bind(
    matrices.translations_to_projective_transforms, __name__
)
translate = bind(warps.translate, __name__)
translate_xy = bind(warps.translate_xy, __name__)
