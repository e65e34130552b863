"""Spectra of windowed frames. A window that is a tensor has a gradient too."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opwell._arrays import Array, as_numbers
from opwell._builders import custom_builder, gradient_step, make_step
from opwell._errors import InvalidArgumentError
from opwell._frameworks.arguments import known, require_rank, spec_of, to_tensor
from opwell._frameworks.autodiff import Arguments, attach, evaluate
from opwell._frameworks.base import Framework, Runner, Tensor, TensorLike
from opwell._ops.fourier import complex_input, real_input, spectral_adjoint
from opwell._ops.layouts import Layout, Rows
from opwell._ops.op import Call, Op, at_input
from opwell._ops.registry import definition_of, public
from opwell._ops.windows import WindowFn, hann_window, positive, require_edges
from opwell._request import Items, Step
from opwell._schemas import SCHEMAS


def _framing(length: Any, step: Any, fft_length: Any, window: Any) -> dict[str, Any]:
    """`window` is a name, None, or a weight for each sample."""
    sizes = {"frame_length": length, "frame_step": step, "fft_length": fft_length}
    if window is None or isinstance(window, str):
        return sizes | {"window": window or "rectangular"}
    return sizes | {"window": "rectangular", "window_weights": window}


def _window(fw: Framework, window_fn: WindowFn | None, length: TensorLike, like: Tensor) -> Any:
    if definition_of(window_fn) is hann_window:
        return "hann"
    real = np.finfo(spec_of(fw, like).dtype).dtype
    return None if window_fn is None else window_fn(length, dtype=getattr(fw.xp, real.name))


def _check_frames(fw: Framework, a: SimpleNamespace) -> None:
    for name in ("frame_length", "frame_step", "fft_length"):
        if (size := known(fw, getattr(a, name))) is not None:
            positive(size, name)


def _frames(signals: Array, count: int, call: Call) -> Array:
    """`[..., count, frame_length]`, with zeros past the end."""
    places = np.arange(count)[:, None] * call.frame_step + np.arange(call.frame_length)
    padded = np.concatenate([signals, np.zeros((*signals.shape[:-1], 1), signals.dtype)], -1)
    return padded[..., np.minimum(places, signals.shape[-1])]


def _on_frames(call: Call, frames: Array) -> Call:
    """The call in which each frame is a signal of its own, and has no window."""
    return call.replace(input=frames, frame_step=call.frame_length, window_weights=1)


def _window_sum(products: Array) -> Array:
    return np.asarray(products.reshape(-1, products.shape[-1]).sum(0, np.float64))


def _for_stft_window(g: Array, call: Call) -> Array:
    frames = _frames(call.input, g.shape[-2], call)
    for_frames = spectral_adjoint(g[..., None, :], _on_frames(call, frames))
    return _window_sum(for_frames.reshape(frames.shape) * frames)


_STFT = Op(
    "stft",
    Rows(1),
    {"input": spectral_adjoint},
    {"window_weights": _for_stft_window},
    _check_frames,
)


@custom_builder
def stft_step(
    frame_length: int,
    frame_step: int,
    fft_length: int | None = None,
    window: str | ArrayLike | None = "hann",
    pad_end: bool = False,
) -> Step:
    """Takes [..., samples] and gives [..., frames, bins].

    `window` is "hann", "hamming", None, or a weight for each sample of a frame.
    """
    framing = _framing(frame_length, frame_step, fft_length, window)
    return make_step("stft", pad_end=pad_end, **framing)


@public("signal")
def stft(
    fw: Framework,
    signals: TensorLike,
    frame_length: TensorLike,
    frame_step: TensorLike,
    fft_length: TensorLike | None = None,
    window_fn: WindowFn | None = hann_window,
    pad_end: bool = False,
    name: str | None = None,
) -> Tensor:
    """Gives `[..., frames, fft_length // 2 + 1]`. The first frame starts at the first sample.

    `fft_length` is by default the first power of two that holds a frame. With `pad_end` a frame
    starts at every step; without it, a clip that is shorter than one frame has no frames.
    """
    signals = real_input(fw, signals, "signals")
    window = _window(fw, window_fn, frame_length, signals)
    framing = _framing(frame_length, frame_step, fft_length, window)
    return _STFT(fw, signals, pad_end=pad_end, **framing)


def _for_inverse_window(g: Array, call: Call) -> Array:
    frames = _on_frames(call, call.input[..., None, :]).forward()
    return _window_sum(frames * _frames(g, call.input.shape[-2], call))


_INVERSE_STFT = Op(
    "inverse_stft",
    Rows(2),
    {"input": spectral_adjoint},
    {"window_weights": _for_inverse_window},
    _check_frames,
)


@custom_builder
def inverse_stft_step(
    frame_length: int,
    frame_step: int,
    fft_length: int | None = None,
    window: str | ArrayLike | None = "hann",
) -> Step:
    """Takes [..., frames, bins] and gives [..., samples]. `window` is as for `stft`."""
    return make_step("inverse_stft", **_framing(frame_length, frame_step, fft_length, window))


@public("signal")
def inverse_stft(
    fw: Framework,
    stfts: TensorLike,
    frame_length: TensorLike,
    frame_step: TensorLike,
    fft_length: TensorLike | None = None,
    window_fn: WindowFn | None = hann_window,
    name: str | None = None,
) -> Tensor:
    """Adds up the windowed frames. To undo `stft`, pass `inverse_stft_window_fn(frame_step)`."""
    stfts = complex_input(fw, stfts, "stfts")
    window = _window(fw, window_fn, frame_length, stfts)
    return _INVERSE_STFT(fw, stfts, **_framing(frame_length, frame_step, fft_length, window))


def _uncentered(call: Call) -> Call:
    """The same log-mel call, with the reflections written into its input."""
    if not call.center:
        return call
    widths = [(0, 0)] * (call.input.ndim - 1) + [(call.frame_length // 2,) * 2]
    padded = (
        np.pad(call.input, widths, "reflect")
        if call.input.shape[-1]
        else np.pad(call.input, widths)
    )
    return call.replace(input=padded, center=False)


def _for_log_mel_window(g: Array, call: Call) -> Array:
    call = _uncentered(call)
    frames = _frames(call.input, g.shape[-2], call)
    windowed = _on_frames(call, (frames * call.window_weights).astype(frames.dtype))
    return _window_sum(at_input()(g[..., None, :], windowed).reshape(frames.shape) * frames)


def _for_mel_matrix(g: Array, call: Call) -> Array:
    call, stft = _uncentered(call), SCHEMAS["stft"]
    framing = {x: v for x, v in call.parameters.items() if x in stft.attrs or x in stft.args}
    strengths = np.abs(_STFT.forward(call.client, call.input, framing)) ** call.power
    strengths = strengths.reshape(-1, strengths.shape[-1])
    sums = strengths @ call.mel_matrix + call.log_offset
    divisors = sums * np.log(10) if call.log.lower() == "log10" else sums
    slopes = g.reshape(sums.shape) / np.where(sums < call.log_floor, np.inf, divisors)
    return np.asarray(strengths.T @ slopes)


def _check_log_mel(fw: Framework, a: SimpleNamespace) -> None:
    hertz = [known(fw, x) for x in (a.sample_rate, a.lower_edge_hertz, a.upper_edge_hertz)]
    if a.mel_matrix is None and all(value is not None for value in hertz):
        require_edges(*hertz)
    if (bands := known(fw, a.num_mel_bins)) is not None:
        positive(bands, "num_mel_bins")
    _check_frames(fw, a)


def _mel_filters(matrix: Array, fft_length: int) -> dict[str, Any]:
    """The daemon's form of a mel matrix, without the zeros before and after each band."""
    if matrix.ndim != 2 or len(matrix) != fft_length // 2 + 1 or matrix.size == 0:
        raise InvalidArgumentError(
            f"mel_matrix has shape {list(matrix.shape)}; for an fft_length of {fft_length} it must "
            f"be [{fft_length // 2 + 1}, bands]. librosa's matrices need transposing"
        )
    used = matrix.T != 0
    used[:, 0] |= ~used.any(1)
    spanned = (
        np.logical_or.accumulate(used, 1) & np.logical_or.accumulate(used[:, ::-1], 1)[:, ::-1]
    )
    spans = np.stack([used.argmax(1), spanned.sum(1)], 1)
    return {
        "num_mel_bins": len(spans),
        "mel_spans": spans.ravel(),
        "mel_weights": matrix.T[spanned],
    }


class _LogMelOp(Op):
    """It takes `mel_matrix` in place of the schema's `mel_spans` and `mel_weights`."""

    def step(self, parameters: Arguments) -> Step:
        values = dict(parameters)
        if (matrix := values.pop("mel_matrix")) is not None:
            length = values["fft_length"]
            if length is None:
                length = 1 << (positive(values["frame_length"], "frame_length") - 1).bit_length()
            matrix = as_numbers(matrix, "mel_matrix", np.float64)
            values |= _mel_filters(matrix, positive(length, "fft_length"))
        return make_step(self.name, **values)


def _mel_bands(sample_rate: Any, count: Any, lower: Any, upper: Any, power: int) -> dict[str, Any]:
    if power not in (1, 2):
        raise InvalidArgumentError(f"power is {power}; it must be 1 or 2")
    edges = {"sample_rate": sample_rate, "lower_edge_hertz": lower, "upper_edge_hertz": upper}
    return edges | {"num_mel_bins": count, "power": int(power)}


_LOG_MEL = _LogMelOp(
    "log_mel_spectrogram",
    Rows(1),
    nonlinear={
        "input": at_input(),
        "window_weights": _for_log_mel_window,
        "mel_matrix": _for_mel_matrix,
    },
    check=_check_log_mel,
)


@custom_builder
def log_mel_spectrogram_step(
    sample_rate: float,
    frame_length: int,
    frame_step: int,
    fft_length: int | None = None,
    num_mel_bins: int = 80,
    lower_edge_hertz: float = 125.0,
    upper_edge_hertz: float = 3800.0,
    window: str | ArrayLike | None = "hann",
    pad_end: bool = False,
    power: int = 1,
    log_offset: float = 1e-6,
    center: bool = False,
    mel_scale: str = "htk",
    mel_norm: str | None = None,
    mel_matrix: ArrayLike | None = None,
    log: str = "ln",
    log_floor: float = 0.0,
) -> Step:
    """Takes [..., samples] and gives [..., frames, num_mel_bins]. `window` is as for `stft`.

    The other arguments are those of `opwell.signal.log_mel_spectrogram`.
    """
    return _LOG_MEL.step(
        _framing(frame_length, frame_step, fft_length, window)
        | _mel_bands(sample_rate, num_mel_bins, lower_edge_hertz, upper_edge_hertz, power)
        | {"pad_end": pad_end, "center": center}
        | {"mel_scale": mel_scale, "mel_norm": mel_norm, "mel_matrix": mel_matrix}
        | {"log": log, "log_offset": log_offset, "log_floor": log_floor}
    )


@custom_builder
def log_mel_spectrogram_gradient_step(forward: Step, gradient: Items) -> Step:
    """Takes the waveforms, and gives the gradient for them. `gradient` is for the features."""
    return gradient_step(forward, gradient=gradient)


@public("signal")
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
    window_fn: WindowFn | None = hann_window,
    pad_end: bool = False,
    power: int = 1,
    log_offset: TensorLike = 1e-6,
    name: str | None = None,
    *,
    center: bool = False,
    mel_scale: str = "htk",
    mel_norm: str | None = None,
    mel_matrix: TensorLike | None = None,
    log: str = "ln",
    log_floor: TensorLike = 0.0,
) -> Any:
    """`log(maximum(abs(stft) ** power @ mel_matrix + log_offset, log_floor))`, in one op.

    `[..., samples]` gives `[..., frames, num_mel_bins]`. A list of clips, whose lengths may differ,
    goes as one batch and gives a list.

    With `center`, frame i is centred on sample `i * frame_step`, and the signal is reflected at
    both ends. `log` is "ln" or "log10". `mel_matrix` is `[fft_length // 2 + 1, bands]`, and
    replaces the sample rate, the number of bins and the edges. By default it is the result of
    `linear_to_mel_weight_matrix`, which also describes `mel_scale` and `mel_norm`.
    """
    is_list = isinstance(signals, list | tuple) and all(_is_array(fw, clip) for clip in signals)
    clips = [real_input(fw, clip, "signals") for clip in (signals if is_list else [signals])]
    if not clips:
        return []
    if mel_matrix is not None:
        mel_matrix = to_tensor(fw, mel_matrix, "mel_matrix")
        shape = fw.shape(mel_matrix)
        require_rank(shape, "mel_matrix", [2])
        num_mel_bins = fw.sizes(mel_matrix)[1] if shape is None or shape[1] is None else shape[1]
    window = _window(fw, window_fn, frame_length, clips[0])
    parameters = (
        _framing(frame_length, frame_step, fft_length, window)
        | _mel_bands(sample_rate, num_mel_bins, lower_edge_hertz, upper_edge_hertz, power)
        | {"pad_end": pad_end, "center": center}
        | {"mel_scale": mel_scale, "mel_norm": mel_norm, "mel_matrix": mel_matrix}
        | {"log": log, "log_offset": log_offset, "log_floor": log_floor}
    )
    if is_list:
        return _of_each(fw, _LOG_MEL, clips, parameters)
    return _LOG_MEL(fw, clips[0], **parameters)


def _is_array(fw: Framework, value: object) -> bool:
    return fw.is_tensor(value) or isinstance(value, np.ndarray)


def _of_each(fw: Framework, op: Op, clips: list[Tensor], parameters: dict[str, Any]) -> list[Any]:
    """The op's result for each clip, from one call to the daemon."""
    arguments, _ = op.checked(fw, clips[0], parameters)
    calls = [arguments | {"input": clip} for clip in clips]
    inputs = {str(i): clip for i, clip in enumerate(clips)}

    def on_arrays(client: Runner, given: dict[str, Any]) -> list[Array]:
        batch = [given.pop(name) for name in inputs]
        return list(client.run(batch, [op.step(given)]).outputs[0])

    del arguments["input"]
    results = evaluate(
        fw, on_arrays, arguments | inputs, lambda: [op.specs(fw, x)[0] for x in calls]
    )
    return [attach(fw, op, *pair) for pair in zip(results, calls, strict=True)]


# 30 seconds at 16 kHz.
_WHISPER_SAMPLES = 480_000


def _for_whisper_waves(g: Array, call: Call) -> Array:
    """Through the log-mel op. The features that were clamped pass theirs on to the maximum."""
    samples = call.input.shape[-1]
    kept = min(samples, _WHISPER_SAMPLES)
    waves = np.pad(call.items(call.input)[:, :kept], [(0, 0), (0, _WHISPER_SAMPLES - kept)])
    step = log_mel_spectrogram_step(
        16000, 400, 160, 400, call.num_mel_bins, 0, 8000, power=2, log_offset=0, center=True,
        mel_scale="slaney", mel_norm="slaney", log="log10", log_floor=1e-10,
    )  # fmt: skip
    logs = call.client.run(waves, [step]).outputs[0].dense()[:, :-1]
    most = logs.max((1, 2), keepdims=True)
    is_clamped, is_most = logs < most - 8, logs == most
    upstream = call.items(g).transpose(0, 2, 1) / 4
    share = (upstream * is_clamped).sum((1, 2), keepdims=True) / is_most.sum(
        (1, 2), keepdims=True
    ).clip(1)
    for_logs = np.pad(upstream * ~is_clamped + share * is_most, [(0, 0), (0, 1), (0, 0)])
    backward = gradient_step(step, gradient=for_logs.astype(np.float32))
    for_waves = call.client.run(waves, [backward]).outputs[0].dense()
    return np.pad(for_waves[:, :kept], [(0, 0), (0, samples - kept)])


_WHISPER = Op("whisper_features", Layout(1), nonlinear={"input": _for_whisper_waves})


def _whisper_input(fw: Framework, waves: TensorLike) -> Tensor:
    most_channels = 8
    waves = real_input(fw, waves, "waves")
    shape = fw.shape(waves)
    _WHISPER.layout.require(shape)
    # A trace may not know the sizes.
    rows, samples = (x if isinstance(x, int) else 0 for x in (0, 0, *(shape or ()))[-2:])
    if 0 < samples <= most_channels < rows:
        raise InvalidArgumentError(
            f"waves has shape {list(shape or ())}, which looks like [samples, channels]; average "
            "the channels, since the last axis must be the samples"
        )
    if samples > _WHISPER_SAMPLES:
        waves = waves[..., :_WHISPER_SAMPLES]
    return fw.cast(waves, np.float32)


@public("signal")
def whisper_features(fw: Framework, waves: TensorLike, num_mel_bins: int = 80) -> Tensor:
    """The input of a Whisper model, as Hugging Face's `WhisperFeatureExtractor` computes it.

    `waves` is mono audio at 16 kHz, from -1 to 1: `[..., samples]`, or a list of clips whose
    lengths may differ. Each is cropped or zero-padded to 30 seconds. The result is float32
    `[..., num_mel_bins, 3000]`. `num_mel_bins` is 128 for large-v3, and 80 for earlier models.
    """
    parameters = {"num_mel_bins": num_mel_bins}
    if not isinstance(waves, list | tuple) or (waves and not _is_clip(fw, waves[0])):
        return _WHISPER(fw, _whisper_input(fw, waves), **parameters)
    if not waves:
        return _WHISPER(fw, np.zeros((0, 0), np.float32), **parameters)
    clips = [_whisper_input(fw, clip) for clip in waves]
    for clip in clips:
        require_rank(fw.shape(clip), "a clip in the list", [1])
    if not fw.has_tensors:
        return fw.client.run(clips, [_WHISPER.step(parameters)]).outputs[0].dense()
    return fw.xp.stack(_of_each(fw, _WHISPER, clips, parameters))


def _is_clip(fw: Framework, value: object) -> bool:
    return isinstance(value, list | tuple) or _is_array(fw, value)
