"""Reading the options that many torchvision transforms have."""

from collections.abc import Sequence
from typing import Any

from opwell._pipeline.pipeline import Pipeline

IMAGE_KEYS = ("Image", "Tensor", "others")
MASK_KEYS = ("Mask", "others")

# v2 keeps an interpolation as it was given, which may be one of Pillow's constants.
_PILLOW_MODES = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}


def is_v2(transform: Any) -> bool:
    return ".v2." in type(transform).__module__


def entry(option: Any, keys: Sequence[str]) -> Any:
    """Of an option that may be a dict with an entry for each type of input."""
    if not isinstance(option, dict):
        return option
    by_name = {getattr(kind, "__name__", kind): value for kind, value in option.items()}
    return next((by_name[key] for key in keys if key in by_name), None)


def interpolation_of(transform: Any) -> str:
    mode = getattr(transform.interpolation, "value", transform.interpolation)
    return str(_PILLOW_MODES.get(mode, mode))


def with_mask_fill(pipeline: Pipeline, transform: Any) -> Pipeline:
    """A fill of 0 is left unset, so that the caller can still choose one."""
    fill = entry(transform.fill, MASK_KEYS)
    has_one = is_v2(transform) and isinstance(fill, int | float) and fill != 0
    return pipeline.with_mask_fill(int(fill)) if has_one else pipeline
