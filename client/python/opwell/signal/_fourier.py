"""Fourier transforms of any length, in one, two and three dimensions."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from opwell import steps
from opwell._arrays import Array
from opwell._client import Client
from opwell.signal._rows import complexes, on_rows, reals


def fft(input: ArrayLike, name: str | None = None, *, client: Client | None = None) -> Array:
    """The Fourier transform of complex numbers, unscaled."""
    return on_rows(complexes(input, "input"), 1, steps.fft(1), client)


def fft2d(input: ArrayLike, name: str | None = None, *, client: Client | None = None) -> Array:
    """`fft` over the innermost two axes."""
    return on_rows(complexes(input, "input"), 2, steps.fft(2), client)


def fft3d(input: ArrayLike, name: str | None = None, *, client: Client | None = None) -> Array:
    """`fft` over the innermost three axes."""
    return on_rows(complexes(input, "input"), 3, steps.fft(3), client)


def ifft(input: ArrayLike, name: str | None = None, *, client: Client | None = None) -> Array:
    """Undoes `fft`, dividing by the length."""
    return on_rows(complexes(input, "input"), 1, steps.ifft(1), client)


def ifft2d(input: ArrayLike, name: str | None = None, *, client: Client | None = None) -> Array:
    """`ifft` over the innermost two axes."""
    return on_rows(complexes(input, "input"), 2, steps.ifft(2), client)


def ifft3d(input: ArrayLike, name: str | None = None, *, client: Client | None = None) -> Array:
    """`ifft` over the innermost three axes."""
    return on_rows(complexes(input, "input"), 3, steps.ifft(3), client)


def rfft(
    input_tensor: ArrayLike,
    fft_length: Sequence[int] | None = None,
    name: str | None = None,
    *,
    client: Client | None = None,
) -> Array:
    """Half the spectrum of real numbers. `fft_length`, a list, crops or pads their end."""
    return on_rows(reals(input_tensor, "input_tensor"), 1, steps.rfft(1, fft_length), client)


def rfft2d(
    input_tensor: ArrayLike,
    fft_length: Sequence[int] | None = None,
    name: str | None = None,
    *,
    client: Client | None = None,
) -> Array:
    """`rfft` over the innermost two axes."""
    return on_rows(reals(input_tensor, "input_tensor"), 2, steps.rfft(2, fft_length), client)


def rfft3d(
    input_tensor: ArrayLike,
    fft_length: Sequence[int] | None = None,
    name: str | None = None,
    *,
    client: Client | None = None,
) -> Array:
    """`rfft` over the innermost three axes."""
    return on_rows(reals(input_tensor, "input_tensor"), 3, steps.rfft(3, fft_length), client)


def irfft(
    input_tensor: ArrayLike,
    fft_length: Sequence[int] | None = None,
    name: str | None = None,
    *,
    client: Client | None = None,
) -> Array:
    """Undoes `rfft`. The length is `2 * (bins - 1)` unless `fft_length`, a list, gives it."""
    return on_rows(complexes(input_tensor, "input_tensor"), 1, steps.irfft(1, fft_length), client)


def irfft2d(
    input_tensor: ArrayLike,
    fft_length: Sequence[int] | None = None,
    name: str | None = None,
    *,
    client: Client | None = None,
) -> Array:
    """`irfft` over the innermost two axes."""
    return on_rows(complexes(input_tensor, "input_tensor"), 2, steps.irfft(2, fft_length), client)


def irfft3d(
    input_tensor: ArrayLike,
    fft_length: Sequence[int] | None = None,
    name: str | None = None,
    *,
    client: Client | None = None,
) -> Array:
    """`irfft` over the innermost three axes."""
    return on_rows(complexes(input_tensor, "input_tensor"), 3, steps.irfft(3, fft_length), client)
