"""Spectra of windowed frames."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opwell import steps
from opwell._arrays import Array
from opwell._client import Client
from opwell._default import default_client
from opwell.signal._rows import complexes, on_rows, reals
from opwell.signal._weights import WindowFn, hann_window
from opwell.steps._spectral import Window


def stft(
    signals: ArrayLike,
    frame_length: int,
    frame_step: int,
    fft_length: int | None = None,
    window_fn: WindowFn | None = hann_window,
    pad_end: bool = False,
    name: str | None = None,
    *,
    client: Client | None = None,
) -> Array:
    """`[..., frames, fft_length // 2 + 1]`. The first frame starts at the first sample.

    `fft_length` is by default the first power of two that holds a frame. With `pad_end` a frame
    starts at every step; without it, a clip that is shorter than one frame has none.
    """
    array = reals(signals, "signals")
    window = _window(window_fn, frame_length, array)
    step = steps.stft(frame_length, frame_step, fft_length, window, pad_end)
    return on_rows(array, 1, step, client)


def inverse_stft(
    stfts: ArrayLike,
    frame_length: int,
    frame_step: int,
    fft_length: int | None = None,
    window_fn: WindowFn | None = hann_window,
    name: str | None = None,
    *,
    client: Client | None = None,
) -> Array:
    """Adds up the windowed frames. To undo `stft`, pass `inverse_stft_window_fn(frame_step)`."""
    array = complexes(stfts, "stfts")
    window = _window(window_fn, frame_length, array)
    return on_rows(
        array, 2, steps.inverse_stft(frame_length, frame_step, fft_length, window), client
    )


def log_mel_spectrogram(
    signals: ArrayLike,
    sample_rate: float,
    frame_length: int,
    frame_step: int,
    fft_length: int | None = None,
    num_mel_bins: int = 80,
    lower_edge_hertz: float = 125.0,
    upper_edge_hertz: float = 3800.0,
    window_fn: WindowFn | None = hann_window,
    pad_end: bool = False,
    power: int = 1,
    log_offset: float = 1e-6,
    name: str | None = None,
    *,
    client: Client | None = None,
) -> Any:
    """`log(abs(stft) ** power @ linear_to_mel_weight_matrix + log_offset)`, in one op.

    An array `[..., samples]` gives `[..., frames, num_mel_bins]`. A list of arrays, whose lengths
    may differ, goes as one batch and gives a list.
    """
    is_list = isinstance(signals, list | tuple) and all(isinstance(x, np.ndarray) for x in signals)
    given: Any = signals if is_list else [signals]
    clips = [reals(clip, "signals") for clip in given]
    if not clips:
        return []
    step = steps.log_mel_spectrogram(
        sample_rate,
        frame_length,
        frame_step,
        fft_length,
        num_mel_bins,
        lower_edge_hertz,
        upper_edge_hertz,
        _window(window_fn, frame_length, clips[0]),
        pad_end,
        power,
        log_offset,
    )
    if is_list:
        return list((client or default_client()).run(clips, [step]).outputs[0])
    return on_rows(clips[0], 1, step, client)


def _window(window_fn: WindowFn | None, frame_length: int, like: Array) -> Window:
    if window_fn is hann_window:
        return "hann"
    return None if window_fn is None else window_fn(frame_length, dtype=like.real.dtype)
