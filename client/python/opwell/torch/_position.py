"""Where a loader is in its epochs, as data that a checkpoint can hold."""

import contextlib
import dataclasses
import itertools
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from opwell._errors import InvalidArgumentError

FORMAT = 1

RandomStates = dict[str, Any]
"""Of every generator that a sampler usually draws from. It has only lists, numbers and None."""


@dataclass(frozen=True)
class Position:
    epoch: int = 0
    batches: int = 0
    """Of this epoch, that the loop has taken."""
    checksum: int = 0
    """Of those batches' samples, to detect a sampler that does not repeat them."""
    rank: int = 0
    seed: int | None = None
    sampler_epoch: int | None = None
    """What the sampler's `set_epoch` was given."""
    random: RandomStates | None = None
    """At the start of the epoch. Between epochs it has only the generators."""

    def saved(self) -> dict[str, Any]:
        return {"format": FORMAT, **dataclasses.asdict(self)}

    @staticmethod
    def loaded(state: Mapping[str, Any]) -> "Position":
        if not isinstance(state, Mapping) or "format" not in state:
            raise InvalidArgumentError("this is not the state_dict of an opwell.torch.DataLoader")
        if state["format"] != FORMAT:
            raise InvalidArgumentError(
                f"the loader's state has format {state['format']!r}, and this version of Opwell "
                f"reads format {FORMAT}; upgrade it"
            )
        names = [field.name for field in dataclasses.fields(Position)]
        for name in names:
            if name not in state or not _is_valid(name, state[name]):
                raise InvalidArgumentError(f"the loader's state has no valid {name!r}")
        return Position(**{name: state[name] for name in names})


def _is_valid(name: str, value: object) -> bool:
    if name == "random":
        return isinstance(value, Mapping) and "generators" in value
    if name in ("seed", "sampler_epoch"):
        return value is None or isinstance(value, int)
    return isinstance(value, int) and value >= 0


def generator_states(generators: Sequence[torch.Generator]) -> RandomStates:
    return {"generators": [generator.get_state().tolist() for generator in generators]}


def global_states() -> RandomStates:
    version, numbers, gaussian = random.getstate()
    legacy: Any = np.random.get_state()
    return {
        "torch": torch.get_rng_state().tolist(),
        "python": [version, list(numbers), gaussian],
        "numpy": [legacy[1].tolist(), *legacy[2:]],
    }


def set_generators(generators: Sequence[torch.Generator], states: RandomStates) -> None:
    if len(generators) != len(states["generators"]):
        raise InvalidArgumentError(
            f"the state is of a loader with {len(states['generators'])} torch.Generator objects, "
            f"and this one has {len(generators)}"
        )
    for generator, state in zip(generators, states["generators"], strict=True):
        generator.set_state(_byte_tensor(state))


def set_globals(states: RandomStates) -> None:
    torch.set_rng_state(_byte_tensor(states["torch"]))
    version, numbers, gaussian = states["python"]
    random.setstate((version, tuple(numbers), gaussian))
    legacy: Any = ("MT19937", *states["numpy"])
    np.random.set_state(legacy)


def require_usable(states: RandomStates) -> None:
    try:
        for state in states["generators"]:
            torch.Generator().set_state(_byte_tensor(state))
        if "torch" in states:
            with globals_restored():
                set_globals(states)
    except (LookupError, OverflowError, RuntimeError, TypeError, ValueError) as error:
        raise InvalidArgumentError(f"the loader's state has no valid 'random': {error}") from None


def seed_globals(seed: int, epoch: int) -> None:
    words = np.random.SeedSequence([seed % 2**64, epoch]).generate_state(3).tolist()
    # Unlike torch.manual_seed, this leaves the GPUs' generators alone.
    torch.default_generator.manual_seed(words[0])
    random.seed(words[1])
    np.random.seed(words[2])


@contextlib.contextmanager
def globals_restored() -> Iterator[None]:
    before = global_states()
    try:
        yield
    finally:
        set_globals(before)


def with_own_globals(source: Iterator[Any], states: RandomStates) -> Iterator[Any]:
    """The source draws on from these states of the global generators, whoever else uses them."""
    while True:
        with globals_restored():
            set_globals(states)
            taken = list(itertools.islice(source, 1))
            states = global_states()
        if not taken:
            return
        yield taken[0]


def _byte_tensor(values: Sequence[int]) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.uint8, device="cpu")
