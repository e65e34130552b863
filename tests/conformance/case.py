"""What a conformance case is, and the values that were recorded for the cases."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import opwell

RECORDED_FILE = Path(__file__).with_name("recorded.npz")


@dataclass(frozen=True)
class Case:
    """One request. It has a `peer`, a `reference` or both; each returns a list of items."""

    name: str
    step: opwell.Step
    make_inputs: Callable
    peer: Callable | None = None
    """peer(tf, tfa, inputs), which record.py runs. The result must equal it bit for bit."""
    reference: Callable | None = None
    """reference(inputs), from SciPy. The result must be within `tolerance` of it."""
    tolerance: float = 0
    peer_tolerance: float | None = None
    """If set, the peer's values are recorded, and the result need only be this close to them."""
    dtype: str | None = None
    """Of the result, if not the input's."""


def digest(items):
    hasher = hashlib.sha256()
    for item in items:
        hasher.update(f"{item.dtype.name}{item.shape}".encode() + item.tobytes())
    return np.frombuffer(hasher.digest()[:16], np.uint8)


@functools.cache
def recorded():
    with np.load(RECORDED_FILE) as file:
        return dict(file)
