"""Windows and the mel matrix. They need no daemon, and are computed in float64."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opwell._arrays import Array, as_sizes
from opwell._errors import InvalidArgumentError
from opwell._frameworks.arguments import gather, known, to_tensor
from opwell._frameworks.autodiff import evaluate
from opwell._frameworks.base import Framework, Runner, Tensor, TensorLike
from opwell._ops.registry import definition_of, public
from opwell._specs import Spec

WindowFn = Callable[..., Any]
"""Called as `window_fn(frame_length, dtype=dtype)`."""

# Slaney's scale is linear up to here, and then rises by 27 for each factor of 6.4.
_KNEE_HERTZ, _KNEE_MEL, _MELS_PER_LOG = 1000, 15, 27 / np.log(6.4)

_helper = public("signal", uses_daemon=False)


@_helper
def hann_window(
    fw: Framework,
    window_length: TensorLike,
    periodic: bool = True,
    dtype: Any = "float32",
    name: str | None = None,
) -> Tensor:
    """A Hann window. As in TensorFlow, one of an odd length is symmetric even if `periodic`."""
    return _table(fw, _raised_cosine, dtype, [window_length], periodic, 0.5)


@_helper
def hamming_window(
    fw: Framework,
    window_length: TensorLike,
    periodic: bool = True,
    dtype: Any = "float32",
    name: str | None = None,
) -> Tensor:
    """A Hamming window. As in TensorFlow, one of an odd length is symmetric even if `periodic`."""
    return _table(fw, _raised_cosine, dtype, [window_length], periodic, 0.54)


@_helper
def inverse_stft_window_fn(
    fw: Framework,
    frame_step: TensorLike,
    forward_window_fn: WindowFn = hann_window,
    name: str | None = None,
) -> WindowFn:
    """The `window_fn` with which `inverse_stft` undoes `stft`, away from the ends."""
    if (step := known(fw, frame_step)) is not None:
        step = positive(step, "frame_step")

    def inverse_window(frame_length: TensorLike, dtype: Any) -> Tensor:
        if definition_of(forward_window_fn) is hann_window:
            return _table(fw, _inverse_hann, dtype, [frame_length], frame_step)
        window = to_tensor(fw, forward_window_fn(frame_length, dtype=dtype), "the window")
        if not fw.has_tensors:
            return np.asarray(_inverted(window.astype(np.float64), step), dtype)
        # In the framework's own arithmetic, since this window may be learnt.
        if (length := known(fw, frame_length)) is None or step is None:
            raise InvalidArgumentError("frame_length and frame_step must be known in the trace")
        overlaps = -(-int(length) // step)
        padding = fw.xp.zeros([overlaps * step - length], dtype=window.dtype)
        squares = fw.xp.reshape(fw.concat([window * window, padding], 0), [overlaps, step])
        return window / fw.xp.tile(fw.xp.einsum("ij->j", squares), [overlaps])[:length]

    return inverse_window


@_helper
def linear_to_mel_weight_matrix(
    fw: Framework,
    num_mel_bins: TensorLike = 20,
    num_spectrogram_bins: TensorLike = 129,
    sample_rate: TensorLike = 8000,
    lower_edge_hertz: TensorLike = 125.0,
    upper_edge_hertz: TensorLike = 3800.0,
    dtype: Any = "float32",
    name: str | None = None,
    *,
    mel_scale: str = "htk",
    mel_norm: str | None = None,
) -> Tensor:
    """`[spectrogram bins, mel bins]`: triangles that are evenly spaced in mel.

    The defaults give TensorFlow's matrix, whose peaks are 1. With "slaney" as both `mel_scale` and
    `mel_norm` it is librosa's, transposed.
    """
    if mel_scale not in ("htk", "slaney"):
        raise InvalidArgumentError(f"mel_scale is {mel_scale!r}; it must be one of htk, slaney")
    if mel_norm not in (None, "none", "slaney"):
        raise InvalidArgumentError(f"mel_norm is {mel_norm!r}; it must be one of none, slaney")
    matrix = functools.partial(_mel_matrix, mel_scale == "slaney", mel_norm == "slaney")
    sizes = [num_spectrogram_bins, num_mel_bins]
    return _table(fw, matrix, dtype, sizes, sample_rate, lower_edge_hertz, upper_edge_hertz)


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


def _table(
    fw: Framework,
    function: Callable[..., Array],
    dtype: Any,
    sizes: list[TensorLike],
    *others: TensorLike,
) -> Tensor:
    """`function(*sizes, *others)` as a constant, unless a trace lacks one of the arguments."""
    dtype = np.dtype(fw.numpy_dtype(dtype))
    values = [known(fw, value) for value in (*sizes, *others)]
    arguments = {str(i): gather(fw, value) for i, value in enumerate((*sizes, *others))}

    def compute(_: Runner | None, given: dict[str, Any]) -> list[Array]:
        return [function(*(given[name] for name in arguments)).astype(dtype)]

    if all(value is not None for value in values):
        return fw.tensor(function(*values).astype(dtype))
    return evaluate(fw, compute, arguments, lambda: [Spec(dtype, tuple(values[: len(sizes)]))])[0]


def _raised_cosine(window_length: int, periodic: bool, level: float) -> Array:
    length = positive(window_length, "window_length")
    if length == 1:
        return np.ones(1)
    period = length if periodic and length % 2 == 0 else length - 1
    return np.asarray(level - (1 - level) * np.cos(2 * np.pi * np.arange(length) / period))


def _inverse_hann(frame_length: int, frame_step: int) -> Array:
    return _inverted(_raised_cosine(frame_length, True, 0.5), positive(frame_step, "frame_step"))


def _inverted(window: Array, frame_step: int) -> Array:
    phases = np.arange(len(window)) % frame_step
    with np.errstate(invalid="ignore"):
        return np.asarray(window / np.bincount(phases, window**2)[phases])


def _mel_matrix(
    is_slaney: bool,
    is_normed: bool,
    bins: int,
    bands: int,
    sample_rate: float,
    lower: float,
    upper: float,
) -> Array:
    bands, bins = positive(bands, "num_mel_bins"), positive(bins, "num_spectrogram_bins")
    require_edges(sample_rate, lower, upper)
    mels = np.linspace(_mel(lower, is_slaney), _mel(upper, is_slaney), bands + 2)
    hertz, bin_hertz = _hertz(mels, is_slaney), np.linspace(0, sample_rate / 2, bins)[:, None]
    # TensorFlow's triangles are straight on the HTK scale, and Slaney's are straight in hertz.
    edges, at = (hertz, bin_hertz) if is_slaney else (mels, _mel(bin_hertz, is_slaney))
    widths = np.diff(edges)
    sides = np.minimum((at - edges[:-2]) / widths[:-1], (edges[2:] - at) / widths[1:])
    weights: Array = np.maximum(0, sides) * (2 / (hertz[2:] - hertz[:-2]) if is_normed else 1)
    weights[0] = 0
    return weights


def _mel(hertz: ArrayLike, is_slaney: bool) -> Array:
    hertz = np.asarray(hertz, np.float64)
    if not is_slaney:
        return np.asarray(1127 * np.log1p(hertz / 700))
    ratio = hertz / _KNEE_HERTZ
    return np.asarray(
        _KNEE_MEL * np.minimum(ratio, 1) + _MELS_PER_LOG * np.log(np.maximum(ratio, 1))
    )


def _hertz(mels: Array, is_slaney: bool) -> Array:
    if not is_slaney:
        return np.asarray(700 * np.expm1(mels / 1127))
    ratio = np.where(mels < _KNEE_MEL, mels / _KNEE_MEL, np.exp((mels - _KNEE_MEL) / _MELS_PER_LOG))
    return np.asarray(_KNEE_HERTZ * ratio)
