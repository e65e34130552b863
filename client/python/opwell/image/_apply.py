from numpy.typing import ArrayLike

from opwell._arrays import Array, as_array, of_rank
from opwell._client import Client
from opwell._default import default_client
from opwell._errors import ArgumentTypeError
from opwell._request import Step
from opwell.image.utils import from_4D_image, to_4D_image

_FLOATS = ("float16", "bfloat16", "float32", "float64")
_INTEGERS = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64")
_WARPS = ("transform", "rotate", "translate", "translate_xy", "shear_x", "shear_y")
# Checked here only so that a wrong one is a TypeError; a test holds these to the daemon's schemas.
DTYPES = {
    **dict.fromkeys(_WARPS, ("uint8", "int32", "int64", *_FLOATS)),
    **dict.fromkeys(("median_filter2d", "adjust_hsv_in_yiq", "sharpness"), (*_INTEGERS, *_FLOATS)),
    **dict.fromkeys(
        ("mean_filter2d", "gaussian_filter2d", "blend", "equalize", "cutout"),
        ("bool", *_INTEGERS, *_FLOATS),
    ),
    **dict.fromkeys(
        ("dense_image_warp", "interpolate_bilinear", "resampler", "sparse_image_warp"), _FLOATS
    ),
    "interpolate_spline": ("float32", "float64"),
    "extract_patches": (*_INTEGERS, *_FLOATS, "complex64", "complex128"),
    "euclidean_dist_transform": ("uint8",),
    "connected_components": ("bool", *_INTEGERS, *_FLOATS),
}


def images_for(step: Step, images: ArrayLike) -> Array:
    array = as_array(images, "images")
    dtypes = DTYPES[step.op]
    if array.dtype.name not in dtypes:
        raise ArgumentTypeError(
            f"{step.op}: the images' dtype is {array.dtype}; it must be one of {', '.join(dtypes)}"
        )
    return array


def apply_to_images(images: ArrayLike, step: Step, client: Client | None) -> Array:
    array = images_for(step, images)
    result = (client or default_client()).apply(to_4D_image(array), step)
    return from_4D_image(result, array.ndim)


def apply_to_batch(images: ArrayLike, step: Step, client: Client | None) -> Array:
    """For an op that takes only [count, height, width, channels]."""
    return (client or default_client()).apply(of_rank(images_for(step, images), "images", 4), step)
