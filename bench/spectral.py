"""Log-mel features against torch, and plain FFTs against cuFFT."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cupy
import numpy as np
import torch

import opwell
from bench.kernel_timer import Timer, kernel_timer, require
from bench.report import Row
from bench.timing import gpu_microseconds
from opwell import steps


def _log_mel(timed: Timer) -> Row:
    clips = np.random.default_rng(0).standard_normal((256, 160_000), np.float32)
    source, window = torch.from_numpy(clips).cuda(), torch.hann_window(400).cuda()
    mel = torch.from_numpy(opwell.signal.linear_to_mel_weight_matrix(80, 257, 16000).T).cuda()

    def peer(signals: Any = source) -> Any:
        spectra = torch.stft(signals, 512, 160, 400, window, center=False, return_complex=True)
        return torch.log(mel @ spectra.abs() + 1e-6)

    result, ours = timed(clips, steps.log_mel_spectrogram(16000, 400, 160))
    # torch puts the window in the middle of the 512 samples.
    expected = peer(torch.nn.functional.pad(source[-1], (56, 56))).T.cpu().numpy()
    require(np.allclose(result[-1], expected, atol=1e-2), "log-mel")
    theirs = gpu_microseconds(peer)
    return Row("log-mel, 256 x 160,000", ours, "torch", theirs, "µs", theirs / ours, 3)


def _whisper(timed: Timer) -> Row:
    clips = np.random.default_rng(0).uniform(-1, 1, (64, 480_000)).astype(np.float32)
    source, window = torch.from_numpy(clips).cuda(), torch.hann_window(400).cuda()
    matrix = opwell.signal.linear_to_mel_weight_matrix(
        80, 201, 16000, 0, 8000, mel_scale="slaney", mel_norm="slaney"
    )
    mel = torch.from_numpy(matrix.T).cuda()

    def peer() -> Any:
        spectra = torch.stft(source, 400, 160, window=window, return_complex=True)
        logs = (mel @ spectra[..., :-1].abs() ** 2).clamp(min=1e-10).log10()
        return (torch.maximum(logs, logs.amax((1, 2), keepdim=True) - 8) + 4) / 4

    result, ours = timed(clips, steps.whisper_features())
    require(np.allclose(result[-1], peer()[-1].cpu().numpy(), atol=1e-3), "Whisper's features")
    theirs = gpu_microseconds(peer)
    return Row("Whisper's features, 64 x 30 s", ours, "torch", theirs, "µs", theirs / ours, 3)


def _fft(timed: Timer, shape: tuple[int, ...], real: bool) -> Row:
    axes = tuple(range(1, len(shape)))
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    x = x if real else (x + 1j * x[::-1]).astype(np.complex64)
    result, ours = timed(x, (steps.rfft if real else steps.fft)(len(axes)))

    source, out = cupy.asarray(x), cupy.empty(result.shape, result.dtype)
    kind = cupy.cuda.cufft.CUFFT_R2C if real else cupy.cuda.cufft.CUFFT_C2C
    sizes = shape[1:]
    if len(axes) == 1:
        plan = cupy.cuda.cufft.Plan1d(sizes[0], kind, shape[0])
    else:
        plan = cupy.fft._fft._get_cufft_plan_nd(shape, kind, axes, out_size=result.shape[-1])
    theirs = gpu_microseconds(lambda: plan.fft(source, out, cupy.cuda.cufft.CUFFT_FORWARD))
    require(np.allclose(result[-1], out[-1].get(), atol=1e-2), "fft")
    what = f"{'rfft' if real else 'fft'}, {' x '.join(map(str, shape))}"
    return Row(what, ours, "cuFFT", theirs, "µs", ours / theirs, 1.1, lower_is_better=True)


def measure(programs: Path) -> Iterator[Row]:
    with kernel_timer(programs) as timed:
        yield _log_mel(timed)
        yield _whisper(timed)
        yield _fft(timed, (1024, 16384), real=False)
        yield _fft(timed, (1024, 32768), real=True)
        yield _fft(timed, (64, 512, 512), real=False)
