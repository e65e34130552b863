from collections.abc import Collection

from numpy.typing import ArrayLike

from opwell._arrays import Array, as_array
from opwell._client import Client
from opwell._default import default_client
from opwell._errors import ArgumentTypeError
from opwell._request import Step
from opwell.image.utils import from_4D_image, to_4D_image

# Checked here only so that a wrong one is a TypeError; a test holds these to the daemon's schemas.
WARP_DTYPES = ("uint8", "int32", "int64", "float16", "bfloat16", "float32", "float64")


def apply_to_images(
    images: ArrayLike, step: Step, dtypes: Collection[str], client: Client | None
) -> Array:
    array = as_array(images, "images")
    if array.dtype.name not in dtypes:
        raise ArgumentTypeError(
            f"{step.op}: the images' dtype is {array.dtype}; it must be one of {', '.join(dtypes)}"
        )
    result = (client or default_client()).apply(to_4D_image(array), step)
    return from_4D_image(result, array.ndim)
