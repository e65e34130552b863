"""Windows and the mel matrix, which are worked out here in float64."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from opwell._arrays import Array, as_sizes
from opwell._errors import InvalidArgumentError

WindowFn = Callable[..., ArrayLike]
"""Called as `window_fn(frame_length, dtype=dtype)`."""


def hann_window(
    window_length: int,
    periodic: bool = True,
    dtype: DTypeLike = np.float32,
    name: str | None = None,
) -> Array:
    """As in TensorFlow, one of an odd length is symmetric even if `periodic`."""
    return _raised_cosine(0.5, window_length, periodic).astype(dtype)


def hamming_window(
    window_length: int,
    periodic: bool = True,
    dtype: DTypeLike = np.float32,
    name: str | None = None,
) -> Array:
    """As in TensorFlow, one of an odd length is symmetric even if `periodic`."""
    return _raised_cosine(0.54, window_length, periodic).astype(dtype)


def inverse_stft_window_fn(
    frame_step: int, forward_window_fn: WindowFn = hann_window, name: str | None = None
) -> WindowFn:
    """The `window_fn` with which `inverse_stft` undoes `stft`, away from the ends."""
    step = positive(frame_step, "frame_step")

    def inverse_window(frame_length: int, dtype: DTypeLike) -> Array:
        window = np.asarray(forward_window_fn(frame_length, dtype=dtype), np.float64)
        phases = np.arange(len(window)) % step
        with np.errstate(invalid="ignore"):
            return np.asarray(window / np.bincount(phases, window**2)[phases], dtype)

    return inverse_window


def linear_to_mel_weight_matrix(
    num_mel_bins: int = 20,
    num_spectrogram_bins: int = 129,
    sample_rate: float = 8000,
    lower_edge_hertz: float = 125.0,
    upper_edge_hertz: float = 3800.0,
    dtype: DTypeLike = np.float32,
    name: str | None = None,
) -> Array:
    """`[spectrogram bins, mel bins]`: triangles with a peak of 1, evenly spaced in mel."""
    bands = positive(num_mel_bins, "num_mel_bins")
    bins = positive(num_spectrogram_bins, "num_spectrogram_bins")
    require_edges(sample_rate, lower_edge_hertz, upper_edge_hertz)
    edges = np.linspace(_mel(lower_edge_hertz), _mel(upper_edge_hertz), bands + 2)
    distances = _mel(np.linspace(0, sample_rate / 2, bins))[:, None] - edges[1:-1]
    weights = np.maximum(0, 1 - np.abs(distances) / (edges[1] - edges[0]))
    weights[0] = 0
    return np.asarray(weights, dtype)


def positive(size: int, name: str) -> int:
    (number,) = as_sizes([size], name)
    if number < 1:
        raise InvalidArgumentError(f"{name} is {number}; it must be 1 or more")
    return number


def require_edges(sample_rate: float, lower: float, upper: float) -> None:
    if not sample_rate > 0:
        raise InvalidArgumentError(f"sample_rate is {sample_rate}; it must be positive")
    if not 0 <= lower < upper:
        raise InvalidArgumentError(
            f"lower_edge_hertz is {lower}; it must be from 0 up to upper_edge_hertz, {upper}"
        )
    if upper > sample_rate / 2:
        raise InvalidArgumentError(
            f"upper_edge_hertz is {upper}, above the Nyquist frequency of {sample_rate / 2}"
        )


def _mel(hertz: ArrayLike) -> Array:
    return np.asarray(1127 * np.log1p(np.asarray(hertz, np.float64) / 700))


def _raised_cosine(level: float, window_length: int, periodic: bool) -> Array:
    length = positive(window_length, "window_length")
    if length == 1:
        return np.ones(1)
    period = length if periodic and length % 2 == 0 else length - 1
    return np.asarray(level - (1 - level) * np.cos(2 * np.pi * np.arange(length) / period))
