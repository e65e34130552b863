"""Spectral transforms. Items have any rank, and their innermost axes are transformed."""

import dataclasses
from collections.abc import Iterable, Sequence

from numpy.typing import ArrayLike

from opwell._arrays import as_sizes
from opwell._errors import ArgumentTypeError, InvalidArgumentError
from opwell._request import AttrValue, Items, Step
from opwell.steps._arguments import colours, gradient_of, scalar, with_input_shape

Window = str | ArrayLike | None
"""The name "hann" or "hamming", None, or a weight for each sample of a frame."""

_KEEP_THEIR_SHAPE = ("fft", "ifft", "mfccs_from_log_mel_spectrograms")


def fft(axes: int = 1) -> Step:
    """Over the innermost 1, 2 or 3 axes."""
    return Step("fft", {"axes": axes})


def ifft(axes: int = 1) -> Step:
    """Over the innermost 1, 2 or 3 axes."""
    return Step("ifft", {"axes": axes})


def rfft(axes: int = 1, fft_length: Sequence[int] | None = None) -> Step:
    """`fft_length` has a size for each axis."""
    return Step("rfft", {"axes": axes, "fft_length": _lengths(fft_length)})


def irfft(axes: int = 1, fft_length: Sequence[int] | None = None) -> Step:
    """`fft_length` has a size for each axis."""
    return Step("irfft", {"axes": axes, "fft_length": _lengths(fft_length)})


def dct(type: int = 2, n: int | None = None, norm: str | None = None) -> Step:
    """Along the last axis."""
    return Step("dct", {"type": type, "n": _optional(n, "n"), "norm": norm or "none"})


def idct(type: int = 2, n: int | None = None, norm: str | None = None) -> Step:
    """Along the last axis."""
    return dataclasses.replace(dct(type, n, norm), op="idct")


def mfccs_from_log_mel_spectrograms() -> Step:
    """Along the last axis."""
    return Step("mfccs_from_log_mel_spectrograms")


def stft(
    frame_length: int,
    frame_step: int,
    fft_length: int | None = None,
    window: Window = "hann",
    pad_end: bool = False,
) -> Step:
    """From [..., samples] to [..., frames, bins]."""
    return _framed("stft", frame_length, frame_step, fft_length, window, pad_end=bool(pad_end))


def inverse_stft(
    frame_length: int, frame_step: int, fft_length: int | None = None, window: Window = "hann"
) -> Step:
    """From [..., frames, bins] to [..., samples]."""
    return _framed("inverse_stft", frame_length, frame_step, fft_length, window)


def log_mel_spectrogram(
    sample_rate: float,
    frame_length: int,
    frame_step: int,
    fft_length: int | None = None,
    num_mel_bins: int = 80,
    lower_edge_hertz: float = 125.0,
    upper_edge_hertz: float = 3800.0,
    window: Window = "hann",
    pad_end: bool = False,
    power: int = 1,
    log_offset: float = 1e-6,
) -> Step:
    """From [..., samples] to [..., frames, num_mel_bins]."""
    if power not in (1, 2):
        raise InvalidArgumentError(f"power is {power}; it must be 1 or 2")
    return _framed(
        "log_mel_spectrogram",
        frame_length,
        frame_step,
        fft_length,
        window,
        pad_end=bool(pad_end),
        sample_rate=scalar(sample_rate, "sample_rate"),
        num_mel_bins=num_mel_bins,
        lower_edge_hertz=scalar(lower_edge_hertz, "lower_edge_hertz"),
        upper_edge_hertz=scalar(upper_edge_hertz, "upper_edge_hertz"),
        power=int(power),
        log_offset=scalar(log_offset, "log_offset"),
    )


def spectral_gradient(forward: Step, input_shape: Sequence[int]) -> Step:
    """From the gradient for a linear transform's output, that for its input.

    `input_shape` has the sizes of the input's axes that `forward` works on. For complex numbers
    this is the conjugate transpose, as in TensorFlow and PyTorch.
    """
    step = gradient_of(forward)
    return step if forward.op in _KEEP_THEIR_SHAPE else with_input_shape(step, input_shape)


def log_mel_spectrogram_gradient(forward: Step, gradient: Items) -> Step:
    """From the waveforms, the gradient for them. `gradient` is for the features."""
    return gradient_of(forward, gradient=gradient)


def _lengths(lengths: Sequence[int] | None) -> list[int]:
    if lengths is None:
        return []
    if not isinstance(lengths, Iterable):
        raise ArgumentTypeError(f"fft_length is {lengths}; it must be a list, such as [{lengths}]")
    return as_sizes(lengths, "fft_length")


def _optional(size: int | None, name: str) -> list[int]:
    return [] if size is None else as_sizes([size], name)


def _framed(
    op: str, length: int, step: int, fft_length: int | None, window: Window, **more: AttrValue
) -> Step:
    named = isinstance(window, str)
    attrs: dict[str, AttrValue] = {
        "frame_length": length,
        "frame_step": step,
        "fft_length": _optional(fft_length, "fft_length"),
        "window": str(window) if named else "rectangular",
    }
    args = {} if named or window is None else {"window_weights": colours(window, "window")}
    return Step(op, attrs | more, args)
