"""Filters, which work on a window of each channel."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

from opwell._arrays import as_numbers, as_sizes
from opwell._builders import plain_builder
from opwell._errors import ArgumentTypeError, InvalidArgumentError
from opwell._frameworks.arguments import known, spec_of, to_tensor
from opwell._frameworks.base import Framework, Tensor, TensorLike
from opwell._ops.op import Op, at_input, with_fill
from opwell._ops.registry import public


def _check_window(fw: Framework, a: SimpleNamespace) -> None:
    given = known(fw, a.filter_shape)
    if isinstance(given, tuple) and (len(given) != 2 or any(size is None for size in given)):
        raise InvalidArgumentError(f"filter_shape is {list(given)}; it must be 2 sizes")
    if given is not None or not fw.is_tensor(a.filter_shape):
        sizes = as_sizes(given, "filter_shape")
        if len(sizes) != 2 or min(sizes) < 1:
            raise InvalidArgumentError(f"filter_shape is {sizes}; it must be 2 sizes of 1 or more")


def _window(filter_shape: TensorLike, padding: str, constant: TensorLike) -> dict[str, Any]:
    return {"filter_shape": filter_shape, "padding": padding, "constant_values": constant}


_MEAN = Op("mean_filter2d", linear=with_fill("constant_values"), check=_check_window)


@public("image.filters")
def mean_filter2d(
    fw: Framework,
    image: TensorLike,
    filter_shape: TensorLike = (3, 3),
    padding: str = "REFLECT",
    constant_values: TensorLike = 0,
    name: str | None = None,
) -> Tensor:
    """Averages a window about each pixel. The result has the image's dtype; integers truncate.

    `filter_shape` is a size or (height, width), up to 255. An even window reaches further right and
    down. `padding` is "REFLECT" (a mirror image without the edge pixel), "SYMMETRIC" (one with it)
    or "CONSTANT" (`constant_values`).
    """
    return _MEAN(fw, image, **_window(filter_shape, padding, constant_values))


def _check_gaussian(fw: Framework, a: SimpleNamespace) -> None:
    _check_window(fw, a)
    if (given := known(fw, a.sigma)) is not None:
        sigmas = np.atleast_2d(as_numbers(given, "sigma"))
        if sigmas.shape[1:] not in ((1,), (2,)) or not (sigmas >= 0).all():
            raise InvalidArgumentError(
                f"sigma is {given}; it must be 1 or 2 numbers, of 0 or more, for each image"
            )


plain_builder("gaussian_filter2d", first=["filter_shape"])
plain_builder("gaussian_filter2d_gradient", first=["filter_shape"])
_GAUSSIAN = Op("gaussian_filter2d", linear=with_fill("constant_values"), check=_check_gaussian)


@public("image.filters")
def gaussian_filter2d(
    fw: Framework,
    image: TensorLike,
    filter_shape: TensorLike = (3, 3),
    sigma: TensorLike = 1.0,
    padding: str = "REFLECT",
    constant_values: TensorLike = 0,
    name: str | None = None,
) -> Tensor:
    """Blurs with a Gaussian that is cut to the window, whose size never follows from `sigma`.

    `sigma` is a number, (y, x), or `[N, 1]` or `[N, 2]` with a row for each image. It has no
    gradient. The other arguments are as for `mean_filter2d`.
    """
    return _GAUSSIAN(fw, image, sigma=sigma, **_window(filter_shape, padding, constant_values))


_MEDIAN, _DILATE, _ERODE = (
    Op(name, nonlinear={"input": at_input()}, check=_check_window)
    for name in ("median_filter2d", "dilate", "erode")
)


def _rank_filter(fw: Framework, op: Op, image: TensorLike, window: dict[str, Any]) -> Tensor:
    """It copies one of its samples, so an integer image's padding cannot be a fraction."""
    image, constant = to_tensor(fw, image, "image"), known(fw, window["constant_values"])
    dtype = spec_of(fw, image).dtype
    may_be_fraction = dtype.kind in "iu" and not isinstance(constant, int | None)
    if may_be_fraction and (as_numbers(constant, "constant_values") % 1 != 0).any():
        raise ArgumentTypeError(f"constant_values is {constant!r}; for {dtype} it must be whole")
    return op(fw, image, **window)


@public("image.filters")
def median_filter2d(
    fw: Framework,
    image: TensorLike,
    filter_shape: TensorLike = (3, 3),
    padding: str = "REFLECT",
    constant_values: TensorLike = 0,
    name: str | None = None,
) -> Tensor:
    """Takes each window's median: for an even area, halfway between the two middle values.

    The arguments are as for `mean_filter2d`.
    """
    return _rank_filter(fw, _MEDIAN, image, _window(filter_shape, padding, constant_values))


@public("image")
def dilate(
    fw: Framework,
    image: TensorLike,
    filter_shape: TensorLike = (3, 3),
    padding: str = "REFLECT",
    constant_values: TensorLike = 0,
    name: str | None = None,
) -> Tensor:
    """Takes each window's maximum, which grows bright regions. Arguments as `mean_filter2d`'s."""
    return _rank_filter(fw, _DILATE, image, _window(filter_shape, padding, constant_values))


@public("image")
def erode(
    fw: Framework,
    image: TensorLike,
    filter_shape: TensorLike = (3, 3),
    padding: str = "REFLECT",
    constant_values: TensorLike = 0,
    name: str | None = None,
) -> Tensor:
    """Takes each window's minimum, which shrinks bright regions. Arguments as `mean_filter2d`'s."""
    return _rank_filter(fw, _ERODE, image, _window(filter_shape, padding, constant_values))
