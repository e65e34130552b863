"""torchvision's warping transforms, and JPEG."""

from collections.abc import Callable
from typing import Any

from opwell._errors import InvalidArgumentError
from opwell._pipeline.draws import Uniform
from opwell._pipeline.pipeline import Pipeline
from opwell._torchvision.options import IMAGE_KEYS, entry, interpolation_of, with_mask_fill
from opwell._torchvision.registry import converts


def _warp(method: Callable[..., Pipeline], transform: Any, *names: str) -> Pipeline:
    """Calls a method of Pipeline whose parameters have the names of the transform's attributes."""
    mode = interpolation_of(transform)
    if mode not in ("nearest", "bilinear"):
        raise InvalidArgumentError(f"interpolation is {mode}; it must be nearest or bilinear")
    options = {name: getattr(transform, name) for name in names}
    warp = method(**options, interpolation=mode, fill=entry(transform.fill, IMAGE_KEYS))
    return with_mask_fill(warp, transform)


@converts("RandomRotation")
def _random_rotation(transform: Any) -> Pipeline:
    return _warp(Pipeline().random_rotation, transform, "degrees", "expand", "center")


@converts("RandomAffine")
def _random_affine(transform: Any) -> Pipeline:
    names = ("degrees", "translate", "scale", "shear", "center")
    return _warp(Pipeline().random_affine, transform, *names)


@converts("RandomPerspective")
def _random_perspective(transform: Any) -> Pipeline:
    return _warp(Pipeline().random_perspective, transform, "distortion_scale", "p")


@converts("ElasticTransform")
def _elastic_transform(transform: Any) -> Pipeline:
    return _warp(Pipeline().random_elastic, transform, "alpha", "sigma")


@converts("JPEG")
def _jpeg(transform: Any) -> Pipeline:
    least, most = transform.quality
    return Pipeline().jpeg_compress(Uniform(least, most + 1))
