"""Projective transforms."""

from opwell._bridge.image import matrices, warps
from opwell.tf._bind import bind

angles_to_projective_transforms = bind(matrices.angles_to_projective_transforms, __name__)
compose_transforms = bind(matrices.compose_transforms, __name__)
flat_transforms_to_matrices = bind(matrices.flat_transforms_to_matrices, __name__)
matrices_to_flat_transforms = bind(matrices.matrices_to_flat_transforms, __name__)
rotate = bind(warps.rotate, __name__)
shear_x = bind(warps.shear_x, __name__)
shear_y = bind(warps.shear_y, __name__)
transform = bind(warps.transform, __name__)
