"""Spectra of windowed frames. A window that is a tensor has a gradient too."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from opwell import signal, steps
from opwell._arrays import Array
from opwell._bridge.arguments import gather, known, spec_of
from opwell._bridge.calls import attach, evaluate, run
from opwell._bridge.framework import Framework, Spec, Tensor, TensorLike
from opwell._bridge.ops import Op
from opwell._bridge.signal.transforms import (
    Sizes,
    complex_input,
    linear_op,
    other_dtype,
    real_input,
    reshaped,
)
from opwell._default import default_client
from opwell.signal._rows import on_rows
from opwell.signal._weights import WindowFn, positive, require_edges


def _frames(signals: Array, count: int, a: SimpleNamespace) -> Array:
    """`[..., count, frame_length]`, with zeros past the end."""
    places = np.arange(count)[:, None] * a.frame_step + np.arange(a.frame_length)
    padded = np.concatenate([signals, np.zeros((*signals.shape[:-1], 1), signals.dtype)], -1)
    return padded[..., np.minimum(places, signals.shape[-1])]


def _unframed(a: SimpleNamespace) -> dict[str, Any]:
    """The options with which a windowed frame is a signal of its own."""
    options = {name: value for name, value in vars(a).items() if name != "input"}
    return options | {"window": None, "frame_step": a.frame_length}


def _summed(products: Array) -> Array:
    return np.asarray(products.reshape(-1, products.shape[-1]).sum(0, np.float64))


def _stft_window(g: Array, a: SimpleNamespace) -> Array:
    step = steps.spectral_gradient(steps.stft(**_unframed(a)), [a.frame_length])
    return _summed(on_rows(g[..., None, :], 2, step) * _frames(a.input, g.shape[-2], a))


def _inverse_window(g: Array, a: SimpleNamespace) -> Array:
    frames = on_rows(a.input[..., None, :], 2, steps.inverse_stft(**_unframed(a)))
    return _summed(frames * _frames(g, a.input.shape[-2], a))


def _log_mel(input: Array, **options: Any) -> Array:
    return on_rows(input, 1, steps.log_mel_spectrogram(**options))


def _log_mel_input(g: Array, a: SimpleNamespace) -> Array:
    options = {name: value for name, value in vars(a).items() if name != "input"}
    forward = steps.log_mel_spectrogram(**options)
    return on_rows(a.input, 1, steps.log_mel_spectrogram_gradient(forward, g))


def _log_mel_window(g: Array, a: SimpleNamespace) -> Array:
    frames = _frames(a.input, g.shape[-2], a)
    windowed = SimpleNamespace(input=(frames * a.window).astype(frames.dtype), **_unframed(a))
    return _summed(_log_mel_input(g[..., None, :], windowed) * frames)


_STFT = linear_op(steps.stft, 1, 2, window=_stft_window)
_INVERSE_STFT = linear_op(steps.inverse_stft, 2, 1, window=_inverse_window)
_LOG_MEL = Op(_log_mel, nonlinear={"input": _log_mel_input, "window": _log_mel_window})


class _Framing:
    """A call's frame options, and what a trace knows of them."""

    def __init__(
        self,
        fw: Framework,
        window_fn: WindowFn | None,
        dtype: np.dtype[Any],
        **sizes: TensorLike,
    ) -> None:
        self._length, self._step, given = (
            None if (size := known(fw, value)) is None else positive(size, name)
            for name, value in sizes.items()
        )
        if sizes["fft_length"] is None and self._length is not None:
            given = 1 << (self._length - 1).bit_length()
        self.bins = None if given is None else given // 2 + 1
        window: Any = "hann" if window_fn is signal.hann_window else None
        if window_fn is not None and window is None:
            window = window_fn(sizes["frame_length"], dtype=getattr(fw.xp, dtype.name))
        self.options = {**sizes, "window": window}

    def frames(self, samples: int | None, pad_end: bool) -> int | None:
        if samples is None or self._length is None or self._step is None:
            return None
        if pad_end:
            return -(-samples // self._step)
        return max(0, 1 + (samples - self._length) // self._step)

    def samples(self, frames: int | None) -> int | None:
        if frames is None or self._length is None or self._step is None:
            return None
        return max(0, (frames - 1) * self._step + self._length)


def stft(
    fw: Framework,
    signals: TensorLike,
    frame_length: TensorLike,
    frame_step: TensorLike,
    fft_length: TensorLike | None = None,
    window_fn: WindowFn | None = signal.hann_window,
    pad_end: bool = False,
    name: str | None = None,
) -> Tensor:
    """`[..., frames, fft_length // 2 + 1]`; see `opwell.signal.stft`."""
    signals = real_input(fw, signals, "signals")
    dtype, shape = spec_of(fw, signals)
    framing = _Framing(
        fw,
        window_fn,
        dtype,
        frame_length=frame_length,
        frame_step=frame_step,
        fft_length=fft_length,
    )
    shape = reshaped(shape, 1, lambda row: (framing.frames(row[0], pad_end), framing.bins))
    spec = Spec(other_dtype(dtype), shape)
    return run(fw, _STFT, spec, input=signals, pad_end=pad_end, **framing.options)


def inverse_stft(
    fw: Framework,
    stfts: TensorLike,
    frame_length: TensorLike,
    frame_step: TensorLike,
    fft_length: TensorLike | None = None,
    window_fn: WindowFn | None = signal.hann_window,
    name: str | None = None,
) -> Tensor:
    """Adds up the windowed frames. To undo `stft`, pass `inverse_stft_window_fn(frame_step)`."""
    stfts = complex_input(fw, stfts, "stfts")
    dtype = other_dtype(spec_of(fw, stfts).dtype)
    framing = _Framing(
        fw,
        window_fn,
        dtype,
        frame_length=frame_length,
        frame_step=frame_step,
        fft_length=fft_length,
    )
    spec = Spec(dtype, reshaped(fw.shape(stfts), 2, lambda row: (framing.samples(row[0]),)))
    return run(fw, _INVERSE_STFT, spec, input=stfts, **framing.options)


def log_mel_spectrogram(
    fw: Framework,
    signals: TensorLike,
    sample_rate: TensorLike,
    frame_length: TensorLike,
    frame_step: TensorLike,
    fft_length: TensorLike | None = None,
    num_mel_bins: TensorLike = 80,
    lower_edge_hertz: TensorLike = 125.0,
    upper_edge_hertz: TensorLike = 3800.0,
    window_fn: WindowFn | None = signal.hann_window,
    pad_end: bool = False,
    power: int = 1,
    log_offset: TensorLike = 1e-6,
    name: str | None = None,
) -> Any:
    """From waveforms to features in one op; see `opwell.signal.log_mel_spectrogram`.

    A list of tensors, whose lengths may differ, goes as one batch and gives a list.
    """
    is_list = isinstance(signals, list | tuple) and all(
        fw.is_tensor(clip) or isinstance(clip, np.ndarray) for clip in signals
    )
    clips = [real_input(fw, clip, "signals") for clip in (signals if is_list else [signals])]
    if not clips:
        return []
    hertz = [known(fw, value) for value in (sample_rate, lower_edge_hertz, upper_edge_hertz)]
    if all(value is not None for value in hertz):
        require_edges(*hertz)
    dtype = spec_of(fw, clips[0]).dtype
    framing = _Framing(
        fw,
        window_fn,
        dtype,
        frame_length=frame_length,
        frame_step=frame_step,
        fft_length=fft_length,
    )
    given = framing.options | {
        "sample_rate": sample_rate,
        "num_mel_bins": num_mel_bins,
        "lower_edge_hertz": lower_edge_hertz,
        "upper_edge_hertz": upper_edge_hertz,
        "pad_end": pad_end,
        "power": power,
        "log_offset": log_offset,
    }
    options = {name: gather(fw, value) for name, value in given.items()}

    def row(sizes: Sizes) -> Sizes:
        bands = known(fw, num_mel_bins)
        return framing.frames(sizes[0], pad_end), bands and positive(bands, "num_mel_bins")

    specs = [Spec(spec_of(fw, clip).dtype, reshaped(fw.shape(clip), 1, row)) for clip in clips]
    if len(clips) == 1:
        features = run(fw, _LOG_MEL, specs[0], input=clips[0], **options)
        return [features] if is_list else features

    def together(**arrays: Any) -> list[Array]:
        batch = [arrays.pop(str(i)) for i in range(len(specs))]
        return list(default_client().run(batch, [steps.log_mel_spectrogram(**arrays)]).outputs[0])

    results = evaluate(fw, together, options | {str(i): x for i, x in enumerate(clips)}, *specs)
    pairs = zip(results, clips, strict=True)
    return [attach(fw, _LOG_MEL, result, {"input": clip, **options}) for result, clip in pairs]
