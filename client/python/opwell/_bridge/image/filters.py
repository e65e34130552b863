"""The mean, Gaussian and median filters."""

import numpy as np

from opwell._arrays import as_numbers, as_sizes
from opwell._bridge import ops
from opwell._bridge.arguments import known, op_images, require_choices, spec_of
from opwell._bridge.calls import run
from opwell._bridge.framework import Framework, Tensor, TensorLike
from opwell._errors import InvalidArgumentError
from opwell.image.filters import require_exact_constant


def mean_filter2d(
    fw: Framework,
    image: TensorLike,
    filter_shape: TensorLike = (3, 3),
    padding: str = "REFLECT",
    constant_values: TensorLike = 0,
    name: str | None = None,
) -> Tensor:
    """Averages a window about each pixel; see `opwell.image.filters`."""
    image = op_images(fw, "mean_filter2d", image)
    window = _window(fw, filter_shape, padding, constant_values)
    return run(fw, ops.MEAN_FILTER, spec_of(fw, image), image=image, **window)


def gaussian_filter2d(
    fw: Framework,
    image: TensorLike,
    filter_shape: TensorLike = (3, 3),
    sigma: TensorLike = 1.0,
    padding: str = "REFLECT",
    constant_values: TensorLike = 0,
    name: str | None = None,
) -> Tensor:
    """Blurs. `sigma` is a number, (y, x), or `[N, 1]` or `[N, 2]`, and has no gradient."""
    image = op_images(fw, "gaussian_filter2d", image)
    window = _window(fw, filter_shape, padding, constant_values)
    if (given := known(fw, sigma)) is not None:
        sigmas = np.atleast_2d(as_numbers(given, "sigma"))
        if sigmas.shape[1:] not in ((1,), (2,)) or not (sigmas >= 0).all():
            raise InvalidArgumentError(
                f"sigma is {given}; it must be 1 or 2 numbers, of 0 or more, for each image"
            )
    return run(fw, ops.GAUSSIAN_FILTER, spec_of(fw, image), image=image, sigma=sigma, **window)


def median_filter2d(
    fw: Framework,
    image: TensorLike,
    filter_shape: TensorLike = (3, 3),
    padding: str = "REFLECT",
    constant_values: TensorLike = 0,
    name: str | None = None,
) -> Tensor:
    """Takes each window's median: for an even area, halfway between the two middle values."""
    image = op_images(fw, "median_filter2d", image)
    window, spec = _window(fw, filter_shape, padding, constant_values), spec_of(fw, image)
    if (constant := known(fw, constant_values)) is not None:
        require_exact_constant(constant, spec.dtype)
    return run(fw, ops.MEDIAN_FILTER, spec, image=image, **window)


def _window(
    fw: Framework, filter_shape: TensorLike, padding: str, constant_values: TensorLike
) -> dict[str, TensorLike]:
    require_choices(padding=padding)
    if (given := known(fw, filter_shape)) is not None:
        sizes = as_sizes(given, "filter_shape")
        if len(sizes) != 2 or min(sizes) < 1:
            raise InvalidArgumentError(f"filter_shape is {sizes}; it must be 2 sizes of 1 or more")
    return {"filter_shape": filter_shape, "padding": padding, "constant_values": constant_values}
