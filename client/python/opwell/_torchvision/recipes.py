"""torchvision's policies, mixing, box and preset transforms."""

from typing import Any

from opwell._errors import InvalidArgumentError
from opwell._pipeline.pipeline import Pipeline
from opwell._torchvision.options import IMAGE_KEYS, entry, interpolation_of
from opwell._torchvision.registry import converts


def _warp_options(policy: Any) -> dict[str, Any]:
    return {"interpolation": interpolation_of(policy), "fill": entry(policy.fill, IMAGE_KEYS)}


@converts("RandAugment")
def _rand_augment(policy: Any) -> Pipeline:
    sizes = policy.num_ops, policy.magnitude, policy.num_magnitude_bins
    return Pipeline().rand_augment(*sizes, **_warp_options(policy))


@converts("TrivialAugmentWide")
def _trivial_augment_wide(policy: Any) -> Pipeline:
    return Pipeline().trivial_augment_wide(policy.num_magnitude_bins, **_warp_options(policy))


@converts("AutoAugment")
def _auto_augment(policy: Any) -> Pipeline:
    return Pipeline().auto_augment(policy.policy.value, **_warp_options(policy))


@converts("MixUp")
def _mixup(transform: Any) -> Pipeline:
    return Pipeline().mixup(transform.alpha, transform.num_classes)


@converts("CutMix")
def _cutmix(transform: Any) -> Pipeline:
    return Pipeline().cutmix(transform.alpha, transform.num_classes)


@converts("SanitizeBoundingBoxes")
def _sanitize_boxes(transform: Any) -> Pipeline:
    return Pipeline().sanitize_boxes(transform.min_size, getattr(transform, "min_area", 1))


@converts("ClampBoundingBoxes")
def _clamp_boxes(transform: Any) -> Pipeline:
    """Boxes are always clipped."""
    if getattr(transform, "clamping_mode", "auto") is None:
        raise InvalidArgumentError("clamping_mode is None, but boxes are always clipped")
    return Pipeline()


@converts("ImageClassification")
def _preset(preset: Any) -> Pipeline:
    """What a classification model's `weights.transforms()` returns."""
    method = interpolation_of(preset)
    return (
        Pipeline()
        .resize_side(preset.resize_size[0], method=method, antialias=bool(preset.antialias))
        .center_crop(preset.crop_size[0], pad_if_needed=True, rounding="even")
        .normalize(preset.mean, preset.std, scale=1 / 255)
    )
