"""One step of a pipeline: a builder, and its arguments, some of which differ between calls."""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from opwell._arrays import Array
from opwell._builders import BUILDERS, Builder
from opwell._errors import ArgumentTypeError, Error
from opwell._pipeline.chain import Chain, Node
from opwell._pipeline.draws import Batch, Given, PerImage
from opwell._request import Step
from opwell._schemas import SCHEMAS
from opwell._specs import UNKNOWN, Spec, UnknownValueError, output_specs

# A parameter that is the same in this many draws is taken to be constant.
_STATIC_DRAWS = 64


def _is_immutable(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_immutable, value))
    return isinstance(value, int | float | str | None)


@dataclass(frozen=True)
class Stage(Node):
    build: Builder
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    mask_fill: int | None = None

    def __post_init__(self) -> None:
        """Raises the errors that need no images, so that a mistake shows where it is made."""
        try:
            inspect.signature(self.build).bind(*self.args, **self.kwargs)
        except TypeError as error:
            raise ArgumentTypeError(f"{self.name}: {error}") from None
        if not self.given_names:
            self.step(Batch(1, np.random.default_rng(0), {}))

    @functools.cached_property
    def name(self) -> str:
        function = getattr(self.build, "func", self.build)
        return str(getattr(function, "__name__", type(function).__name__))

    @functools.cached_property
    def given_names(self) -> set[str]:
        return {x.name for x in (*self.args, *self.kwargs.values()) if isinstance(x, Given)}

    @functools.cached_property
    def is_random(self) -> bool:
        values = (*self.args, *self.kwargs.values())
        return any(isinstance(x, PerImage) and not isinstance(x, Given) for x in values)

    def add_to(self, chain: Chain) -> None:
        generator = chain.streams.next(self.name) if self.is_random else chain.streams.shared
        step = self._fixed_step or self.step(Batch(chain.count, generator, chain.given))
        chain.add(step, None, self.mask_fill)

    def specs(self, spec: Spec, given: Mapping[str, Spec]) -> set[Spec]:
        return {output_specs(self.static_step(given), spec)[0]}

    def static_steps(self) -> Iterable[Step]:
        return [self._static_step]

    def with_mask_fill(self, fill: int) -> Node:
        return dataclasses.replace(self, mask_fill=fill) if self.mask_fill is None else self

    @functools.cached_property
    def _fixed_step(self) -> Step | None:
        """The step, if nothing can change it between calls."""
        values = (*self.args, *self.kwargs.values())
        if BUILDERS.get(self.name) is not self.build or not all(map(_is_immutable, values)):
            return None
        return self._built({})

    @functools.cached_property
    def _static_step(self) -> Step:
        """Without its arguments, which a pickled pipeline need not carry."""
        try:
            step = self.static_step({})
        except (Error, ArithmeticError, LookupError, TypeError, ValueError):
            # A builder of the user's own may need real values.
            return Step(self.name)
        return Step(step.op, {x: y for x, y in step.attrs.items() if isinstance(y, bool)})

    def step(self, batch: Batch) -> Step:
        # In name order, so that the draws do not depend on how the call was written.
        arguments: list[tuple[int | str, Any]] = [
            *enumerate(self.args),
            *sorted(self.kwargs.items()),
        ]
        values = {key: x.values(batch) for key, x in arguments if isinstance(x, PerImage)}
        step = self._built(values)
        if not values or step.op not in SCHEMAS:
            return step
        args = dict(step.args)
        for name, arg in SCHEMAS[step.op].args.items():
            if not isinstance(array := args.get(name), np.ndarray):
                continue
            if arg.shape == [-1] and (array.ndim == 1 or self._follows_images(name, array, values)):
                array = array.reshape(-1, 1)
            args[name] = np.floor(array) if arg.integer and self.is_random else array
        return Step(step.op, step.attrs, args)

    def static_step(self, given: Mapping[str, Spec]) -> Step:
        """The step as far as a trace knows it. `given` has the specs that are known."""

        def built(values: Mapping[str, Any]) -> Step:
            return self.step(Batch(_STATIC_DRAWS, np.random.default_rng(0), values))

        def placeholders(number: int) -> dict[str, Array]:
            arrays = {}
            for name in self.given_names:
                dtype, shape = given.get(name, Spec(np.dtype(np.float32), None))
                sizes = [size or _STATIC_DRAWS for size in ((None,) if shape is None else shape)]
                arrays[name] = np.full(sizes, number, dtype)
            return arrays

        with contextlib.suppress(UnknownValueError, AttributeError):
            return built(dict.fromkeys(self.given_names, UNKNOWN))
        # The builder looks at the values. What changes with them is unknown.
        first, second = built(placeholders(1)), built(placeholders(2))
        attrs = {
            x: y if np.array_equal(y, second.attrs[x]) else UNKNOWN for x, y in first.attrs.items()
        }
        return Step(first.op, attrs, dict.fromkeys(first.args, UNKNOWN))

    def _built(self, values: Mapping[int | str, Array]) -> Step:
        args = [values.get(index, value) for index, value in enumerate(self.args)]
        step = self.build(*args, **{x: values.get(x, value) for x, value in self.kwargs.items()})
        if not isinstance(step, Step):
            raise ArgumentTypeError(f"{self.name} returned a {type(step).__name__}, not a Step")
        return step

    def _follows_images(self, name: str, row: Array, values: Mapping[int | str, Array]) -> bool:
        """Whether one row of a parameter has a value for each image, not one for each channel.

        A builder may compute it in any way, so this asks the builder again with one more image.
        """
        if row.ndim != 2 or len(row) != 1 or row.size == 1:
            return False
        keys = [x for x, y in values.items() if y is not UNKNOWN and y.shape[:1] == (row.size,)]
        # A value that all images share, such as [dx, dy], may have that length by chance.
        for longer in dict.fromkeys([tuple(keys), *zip(keys)]) if keys else ():
            more = {key: np.concatenate([values[key], values[key][:1]]) for key in longer}
            with contextlib.suppress(ValueError):
                if np.shape(self._built({**values, **more}).args[name]) == (1, row.size + 1):  # type: ignore[arg-type]
                    return True
        return False


@dataclass(frozen=True)
class Constant:
    """A builder of a step that is already made."""

    step: Step

    def __call__(self) -> Step:
        return self.step
