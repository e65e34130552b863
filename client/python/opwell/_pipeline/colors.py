"""A pipeline's random colour and erasing steps."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from opwell._arrays import as_numbers
from opwell._builders import BUILDERS
from opwell._errors import InvalidArgumentError
from opwell._pipeline.chain import Chain, View
from opwell._pipeline.draws import PerImage, Uniform
from opwell._pipeline.mixin import Mixin
from opwell._pipeline.stage import Stage

if TYPE_CHECKING:
    from opwell._pipeline.pipeline import Pipeline

Amount = float | Sequence[float] | PerImage | None
"""How far an adjustment may stray, or the bounds of its factor, or the factor itself."""

RANDOM_SEED = Uniform(0, 1)
"""The ops that take a seed accept any number."""


def random_order(count: int) -> Uniform:
    """The ops that take a permutation replace fractions by their ranks."""
    return Uniform([0] * count, [1] * count)


def checked_bounds(value: Any, name: str, least: float, most: float) -> tuple[float, float]:
    bounds = as_numbers(value, name, np.float64)
    if bounds.shape != (2,) or not least <= bounds[0] <= bounds[1] <= most or bounds[1] == math.inf:
        limits = f"finite and at least {least}" if most == math.inf else f"from {least} to {most}"
        raise InvalidArgumentError(
            f"{name} has the bounds {bounds.tolist()}; it must have a low and a high one, {limits}"
        )
    return float(bounds[0]), float(bounds[1])


def jitter_amount(amount: Amount, name: str) -> float | PerImage:
    """The argument `name` of the daemon's color_jitter, from that of torchvision's ColorJitter."""
    neutral, least, most = (0, -0.5, 0.5) if name == "hue" else (1, 0, math.inf)
    if amount is None or isinstance(amount, PerImage):
        return neutral if amount is None else amount
    bounds = as_numbers(amount, name, np.float64)
    if bounds.ndim == 0:
        if not bounds >= 0:
            raise InvalidArgumentError(f"{name} is {amount}; a single number must be 0 or more")
        bounds = np.array(
            [-bounds if name == "hue" else max(1 - float(bounds), 0), neutral + bounds]
        )
    return Uniform(*checked_bounds(bounds, name, least, most))


class _InCurrentLayout(Stage):
    """A step with a channels_first attribute, which follows the steps that come before it.

    They are known only at a call, because this pipeline may be appended to another.
    """

    def add_to(self, chain: Chain) -> None:
        is_transposed = View(tuple(chain.path)).is_transposed
        Stage.add_to(self._transposed if is_transposed else self, chain)

    @functools.cached_property
    def _transposed(self) -> Stage:
        return dataclasses.replace(self, kwargs={**self.kwargs, "channels_first": True})


class ColorMethods(Mixin):
    def color_jitter(  # type: ignore[override]
        self, brightness: Amount = 0, contrast: Amount = 0, saturation: Amount = 0, hue: Amount = 0
    ) -> Pipeline:
        """Adjusts each image by random amounts, in a random order, as torchvision's ColorJitter.

        Args:
            brightness: a number `v` draws the factor between max(0, 1 - v) and 1 + v, and a pair
                gives those bounds. A `Uniform` or a `Given` is the factor itself.
            contrast: likewise.
            saturation: likewise.
            hue: a number `v` draws the shift between -v and v, in turns. It is at most 0.5.
        """
        return self.then(
            BUILDERS["color_jitter"],
            brightness=jitter_amount(brightness, "brightness"),
            contrast=jitter_amount(contrast, "contrast"),
            saturation=jitter_amount(saturation, "saturation"),
            hue=jitter_amount(hue, "hue"),
            order=random_order(4),
        )

    def random_erasing(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: float | Sequence[float] | str = 0,
    ) -> Pipeline:
        """Erases a random box of each image with probability `p`, as torchvision's RandomErasing.

        It may follow a step that makes the images channels-first.

        Args:
            p: the probability.
            scale: the bounds of the box's area, as fractions of the image's.
            ratio: the bounds of the box's height divided by its width.
            value: the fill, as one number or one for each channel, or "random" for standard
                normal noise.
        """
        if isinstance(value, str) and value != "random":
            raise InvalidArgumentError(f'value is {value!r}; it must be numbers or "random"')
        ratio = checked_bounds(ratio, "ratio", 0, math.inf)
        if ratio[0] == 0:
            raise InvalidArgumentError(f"ratio is {list(ratio)}; it must be positive")
        options = {
            "seed": RANDOM_SEED,
            "scale": checked_bounds(scale, "scale", 0, 1),
            "ratio": ratio,
            **({"noise": True} if isinstance(value, str) else {"value": value}),
        }
        erasing = _InCurrentLayout(BUILDERS["erase_random_box"], (), options)
        return self.maybe(p, self._empty()._add(erasing))
