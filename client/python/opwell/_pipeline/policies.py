"""RandAugment, TrivialAugmentWide and AutoAugment, with torchvision's ops and magnitudes."""

from __future__ import annotations

import abc
import dataclasses
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from opwell._arrays import Array
from opwell._builders import BUILDERS
from opwell._errors import InvalidArgumentError
from opwell._pipeline.chain import Chain, Node, Streams
from opwell._pipeline.learned_policies import LEARNED_POLICIES
from opwell._pipeline.mixin import Mixin
from opwell._request import Step

if TYPE_CHECKING:
    from opwell._pipeline.pipeline import Pipeline

# RandAugment and TrivialAugmentWide choose among all but the last.
OPS = (
    *("identity", "shear_x", "shear_y", "translate_x", "translate_y", "rotate"),
    *("brightness", "saturation", "contrast", "sharpness"),
    *("posterize", "solarize", "autocontrast", "equalize", "invert"),
)
_WARPS = slice(OPS.index("shear_x"), OPS.index("rotate") + 1)
_SIGNED = np.array([1 <= index <= OPS.index("sharpness") for index in range(len(OPS))])
_AUTO_AUGMENT_BINS = 10


def _ramp(start: float, end: float, bins: int) -> Array:
    """Rounded as torch.linspace rounds, since a shift is then truncated to whole pixels."""
    first, last, index = np.float32(start), np.float32(end), np.arange(bins)
    step = np.float64((last - first) / np.float32(bins - 1))
    from_nearer_end = np.where(index < bins // 2, first + step * index, last - step * index[::-1])
    return from_nearer_end.astype(np.float32)


@functools.cache
def magnitudes(bins: int, is_wide: bool) -> Array:
    """By op and bin. A shift is in pixels if `is_wide`, and otherwise a fraction of the side."""
    shear, shift, angle, factor, bits = (
        (0.99, 32, 135, 0.99, 6) if is_wide else (0.3, 150 / 331, 30, 0.9, 4)
    )
    table = np.zeros((len(OPS), bins))
    for op, end in enumerate((shear, shear, shift, shift, angle, *[factor] * 4), start=1):
        table[op] = _ramp(0, end, bins)
    dropped_bits = np.arange(bins, dtype=np.float32) / np.float32((bins - 1) / bits)
    table[OPS.index("posterize")] = np.rint(8 - dropped_bits)
    table[OPS.index("solarize")] = _ramp(1, 0, bins)
    return table


@dataclass(frozen=True, kw_only=True)
class Policy(Node):
    interpolation: str
    fill: ArrayLike | None
    bins: int
    is_wide: bool = False
    mask_fill: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.bins, int | np.integer) or not 2 <= self.bins <= 1 << 16:
            raise InvalidArgumentError(
                f"num_magnitude_bins is {self.bins}; it must be an integer from 2 to 65536"
            )
        if self.interpolation not in ("nearest", "bilinear"):
            raise InvalidArgumentError(
                f'interpolation is {self.interpolation!r}; it must be "nearest" or "bilinear"'
            )
        self.add_to(Chain(1, Streams(0), {}))

    @abc.abstractmethod
    def rounds(self, generator: np.random.Generator, count: int) -> Iterator[tuple[Array, Array]]:
        """For each op in turn that an image takes: every image's index in OPS, and its bin."""

    def add_to(self, chain: Chain) -> None:
        generator = chain.streams.next(type(self).__name__)
        for ops, bins in self.rounds(generator, chain.count):
            signs = np.where(_SIGNED[ops] & (generator.random(chain.count) < 0.5), -1, 1)
            for step, when in self.steps(
                ops, signs * magnitudes(self.bins, self.is_wide)[ops, bins]
            ):
                chain.add(step, when, self.mask_fill)

    def steps(self, ops: Array, amounts: Array) -> Iterator[tuple[Step, Array]]:
        """Each step, with the images that take it."""
        takes = ops == np.arange(len(OPS))[:, None]
        chosen, own = dict(zip(OPS, takes, strict=True)), (amounts * takes[_WARPS]).T
        shears, shifts, angles = own[:, :2], own[:, 2:4], own[:, 4]
        is_sheared = chosen["shear_x"] | chosen["shear_y"]
        geometry = {
            "angle": -angles,
            "translate": np.trunc(shifts) if self.is_wide else shifts,
            "shear": np.degrees(np.arctan(shears)),
            "center": np.where(is_sheared[:, None], (0, 0), (0.5, 0.5)),
        }
        yield (
            Step("affine", self._warp.attrs, {**self._warp.args, **geometry}),
            takes[_WARPS].any(0),
        )
        factors = {"factor": 1 + amounts}
        for name in ("brightness", "saturation", "contrast", "sharpness"):
            yield Step(f"adjust_{name}", {}, factors), chosen[name]
        yield Step("posterize", {}, {"bits": amounts}), chosen["posterize"]
        yield Step("solarize", {"units": "fractions"}, {"threshold": amounts}), chosen["solarize"]
        yield Step("autocontrast"), chosen["autocontrast"]
        yield Step("equalize_histogram"), chosen["equalize"]
        yield Step("invert"), chosen["invert"]

    @functools.cached_property
    def _warp(self) -> Step:
        """It has the options that all images share."""
        units = "pixels" if self.is_wide else "fractions"
        return BUILDERS["affine"](
            interpolation=self.interpolation, fill=self.fill, translate_units=units
        )

    def static_steps(self) -> Iterable[Step]:
        return [Step("affine")]

    def with_mask_fill(self, fill: int) -> Node:
        return dataclasses.replace(self, mask_fill=fill) if self.mask_fill is None else self


@dataclass(frozen=True, kw_only=True)
class RandAugment(Policy):
    num_ops: int
    magnitude: int

    def __post_init__(self) -> None:
        for name, end in (("num_ops", 17), ("magnitude", self.bins)):
            if (value := getattr(self, name)) not in range(end):
                raise InvalidArgumentError(
                    f"{name} is {value}; it must be an integer from 0 to {end - 1}"
                )
        super().__post_init__()

    def rounds(self, generator: np.random.Generator, count: int) -> Iterator[tuple[Array, Array]]:
        for _ in range(int(self.num_ops)):
            yield generator.integers(len(OPS) - 1, size=count), np.full(count, int(self.magnitude))


@dataclass(frozen=True, kw_only=True)
class TrivialAugmentWide(Policy):
    is_wide: bool = True

    def rounds(self, generator: np.random.Generator, count: int) -> Iterator[tuple[Array, Array]]:
        yield (
            generator.integers(len(OPS) - 1, size=count),
            generator.integers(self.bins, size=count),
        )


@functools.cache
def learned_policy(name: str) -> Array:
    """By sub-policy and position: the index in OPS, the probability in tenths, and the bin."""
    words = np.array(LEARNED_POLICIES[name].replace(",", " ").split()).reshape(-1, 2, 3)
    return np.dstack([np.vectorize(OPS.index)(words[..., 0]), words[..., 1:].astype(int)])


@dataclass(frozen=True, kw_only=True)
class AutoAugment(Policy):
    policy: str
    bins: int = _AUTO_AUGMENT_BINS

    def __post_init__(self) -> None:
        if self.policy not in LEARNED_POLICIES:
            raise InvalidArgumentError(
                f"policy is {self.policy!r}; it must be one of {', '.join(LEARNED_POLICIES)}"
            )
        super().__post_init__()

    def rounds(self, generator: np.random.Generator, count: int) -> Iterator[tuple[Array, Array]]:
        table = learned_policy(self.policy)
        chosen = table[generator.integers(len(table), size=count)]
        for ops, tenths, bins in chosen.transpose(1, 2, 0):
            yield ops * (generator.integers(10, size=count) < tenths), bins


class PolicyMethods(Mixin):
    """`interpolation` and `fill` are for the shears, shifts and rotations, as in `affine`."""

    def rand_augment(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: str = "nearest",
        fill: ArrayLike | None = None,
    ) -> Pipeline:
        """Gives each image `num_ops` of 14 ops, at one magnitude, as torchvision's RandAugment."""
        return self._add(
            RandAugment(
                num_ops=num_ops,
                magnitude=magnitude,
                bins=num_magnitude_bins,
                interpolation=interpolation,
                fill=fill,
            )
        )

    def trivial_augment_wide(
        self,
        num_magnitude_bins: int = 31,
        interpolation: str = "nearest",
        fill: ArrayLike | None = None,
    ) -> Pipeline:
        """Gives each image one of 14 ops, at a random magnitude, as torchvision does."""
        return self._add(
            TrivialAugmentWide(bins=num_magnitude_bins, interpolation=interpolation, fill=fill)
        )

    def auto_augment(
        self,
        policy: str = "imagenet",
        interpolation: str = "nearest",
        fill: ArrayLike | None = None,
    ) -> Pipeline:
        """Gives each image a pair of ops of the policy for "imagenet", "cifar10" or "svhn"."""
        return self._add(AutoAugment(policy=policy, interpolation=interpolation, fill=fill))
