"""Cosine transforms."""

from numpy.typing import ArrayLike

from opwell import steps
from opwell._arrays import Array
from opwell._client import Client
from opwell._errors import UnsupportedError
from opwell.signal._rows import on_rows, reals


def dct(
    input: ArrayLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    name: str | None = None,
    *,
    client: Client | None = None,
) -> Array:
    """Types 1 to 4, as SciPy's. `n` crops or pads the input, and `norm` is None or "ortho"."""
    require_last(axis)
    return on_rows(reals(input, "input"), 1, steps.dct(type, n, norm), client)


def idct(
    input: ArrayLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    name: str | None = None,
    *,
    client: Client | None = None,
) -> Array:
    """`dct` with types 2 and 3 swapped. Unlike SciPy's it is unscaled if `norm` is None."""
    require_last(axis)
    return on_rows(reals(input, "input"), 1, steps.idct(type, n, norm), client)


def mfccs_from_log_mel_spectrograms(
    log_mel_spectrograms: ArrayLike, name: str | None = None, *, client: Client | None = None
) -> Array:
    """All n cepstral coefficients: the type 2 `dct` over `sqrt(2 * n)`."""
    features = reals(log_mel_spectrograms, "log_mel_spectrograms")
    return on_rows(features, 1, steps.mfccs_from_log_mel_spectrograms(), client)


def require_last(axis: int) -> None:
    if axis != -1:
        raise UnsupportedError(f"axis is {axis}; it must be -1")
