"""The functions of `tfa.image` and of its submodules, on CPU tensors.

Images are channels-last, as there: permute an NCHW batch with `(0, 2, 3, 1)`. `name` is ignored.
`seed` is an integer or a `torch.Generator`; without one, draws follow `torch.manual_seed`.
"""

from opwell._bridge.image import colors, filters, masks, matrices, sampling, utils, warps
from opwell.torch._bind import bind

adjust_hsv_in_yiq = bind(colors.adjust_hsv_in_yiq, __name__)
blend = bind(colors.blend, __name__)
cutout = bind(colors.cutout, __name__)
equalize = bind(colors.equalize, __name__)
random_cutout = bind(colors.random_cutout, __name__)
random_hsv_in_yiq = bind(colors.random_hsv_in_yiq, __name__)
sharpness = bind(colors.sharpness, __name__)

gaussian_filter2d = bind(filters.gaussian_filter2d, __name__)
mean_filter2d = bind(filters.mean_filter2d, __name__)
median_filter2d = bind(filters.median_filter2d, __name__)

connected_components = bind(masks.connected_components, __name__)
euclidean_dist_transform = bind(masks.euclidean_dist_transform, __name__)

angles_to_projective_transforms = bind(matrices.angles_to_projective_transforms, __name__)
compose_transforms = bind(matrices.compose_transforms, __name__)
flat_transforms_to_matrices = bind(matrices.flat_transforms_to_matrices, __name__)
matrices_to_flat_transforms = bind(matrices.matrices_to_flat_transforms, __name__)
translations_to_projective_transforms = bind(
    matrices.translations_to_projective_transforms, __name__
)

dense_image_warp = bind(sampling.dense_image_warp, __name__)
extract_patches = bind(sampling.extract_patches, __name__)
interpolate_bilinear = bind(sampling.interpolate_bilinear, __name__)
interpolate_spline = bind(sampling.interpolate_spline, __name__)
resampler = bind(sampling.resampler, __name__)
sparse_image_warp = bind(sampling.sparse_image_warp, __name__)

from_4D_image = bind(utils.from_4D_image, __name__)
get_ndims = bind(utils.get_ndims, __name__)
to_4D_image = bind(utils.to_4D_image, __name__)
unwrap = bind(utils.unwrap, __name__)
wrap = bind(utils.wrap, __name__)

rotate = bind(warps.rotate, __name__)
shear_x = bind(warps.shear_x, __name__)
shear_y = bind(warps.shear_y, __name__)
transform = bind(warps.transform, __name__)
translate = bind(warps.translate, __name__)
translate_xy = bind(warps.translate_xy, __name__)
