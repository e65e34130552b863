"""torchvision's colour, filter and erasing transforms."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from opwell._arrays import Array
from opwell._builders import BUILDERS
from opwell._errors import InvalidArgumentError
from opwell._pipeline.colors import RANDOM_SEED, checked_bounds, jitter_amount, random_order
from opwell._pipeline.draws import Batch, Chance, PerImage, Uniform
from opwell._pipeline.pipeline import Pipeline
from opwell._torchvision.registry import converts

_ADJUSTMENTS = ("brightness", "contrast", "saturation", "hue")


def _sometimes(transform: Any, pipeline: Pipeline) -> Pipeline:
    return Pipeline().maybe(transform.p, pipeline)


@converts("ColorJitter")
def _color_jitter(transform: Any) -> Pipeline:
    return Pipeline().color_jitter(*(getattr(transform, name) for name in _ADJUSTMENTS))


@dataclass(frozen=True)
class _Either(PerImage):
    """A draw of `first` with this probability, and otherwise `second`."""

    probability: float
    first: Any
    second: Any

    def values(self, batch: Batch) -> Array:
        first = self.first.values(batch) if isinstance(self.first, PerImage) else self.first
        chosen = Chance(self.probability).values(batch)
        return np.where(chosen.reshape(-1, *[1] * np.ndim(self.second)), first, self.second)


@converts("RandomPhotometricDistort")
def _photometric_distort(transform: Any) -> Pipeline:
    amounts = {
        name: _Either(
            transform.p, jitter_amount(getattr(transform, name), name), jitter_amount(None, name)
        )
        for name in _ADJUSTMENTS
    }
    # Contrast comes either second or last.
    order = _Either(0.5, (0, 1, 2, 3), (0, 2, 3, 1))
    jitter = Pipeline().then(BUILDERS["color_jitter"], order=order, **amounts)
    return jitter.maybe(transform.p, _channel_permutation(transform))


@converts("RandomChannelPermutation")
def _channel_permutation(_: Any) -> Pipeline:
    return Pipeline().permute_channels(random_order(3))


@converts("Grayscale")
def _grayscale(transform: Any) -> Pipeline:
    if (channels := transform.num_output_channels) not in (1, 3):
        raise InvalidArgumentError(f"num_output_channels is {channels}; it must be 1 or 3")
    return Pipeline().grayscale(channels)


@converts("RandomGrayscale")
def _random_grayscale(transform: Any) -> Pipeline:
    return _sometimes(transform, Pipeline().grayscale(channels=0))


@converts("RGB")
def _rgb(_: Any) -> Pipeline:
    return Pipeline().grayscale_to_rgb()


@converts("RandomInvert")
def _invert(transform: Any) -> Pipeline:
    return _sometimes(transform, Pipeline().invert())


@converts("RandomPosterize")
def _posterize(transform: Any) -> Pipeline:
    if transform.bits not in range(9):
        raise InvalidArgumentError(f"bits is {transform.bits}; it must be from 0 to 8")
    return _sometimes(transform, Pipeline().posterize(transform.bits))


@converts("RandomSolarize")
def _solarize(transform: Any) -> Pipeline:
    return _sometimes(transform, Pipeline().solarize(transform.threshold))


@converts("RandomAutocontrast")
def _autocontrast(transform: Any) -> Pipeline:
    return _sometimes(transform, Pipeline().autocontrast())


@converts("RandomEqualize")
def _equalize(transform: Any) -> Pipeline:
    return _sometimes(transform, Pipeline().equalize_histogram())


@converts("RandomAdjustSharpness")
def _sharpness(transform: Any) -> Pipeline:
    return _sometimes(transform, Pipeline().adjust_sharpness(transform.sharpness_factor))


@converts("GaussianBlur")
def _gaussian_blur(transform: Any) -> Pipeline:
    width, height = transform.kernel_size
    low, high = checked_bounds(transform.sigma, "sigma", 0, math.inf)
    return Pipeline().gaussian_blur((height, width), Uniform([low], [high]))


@converts("GaussianNoise")
def _gaussian_noise(transform: Any) -> Pipeline:
    return Pipeline().gaussian_noise(RANDOM_SEED, transform.mean, transform.sigma, transform.clip)


@converts("RandomErasing")
def _erasing(transform: Any) -> Pipeline:
    # v2 stores "random" as None.
    value = "random" if transform.value is None else transform.value
    return Pipeline().random_erasing(transform.p, transform.scale, transform.ratio, value)
