"""Turns a WAV file into a log-mel spectrogram, and warps it in time as SpecAugment does."""

import argparse
import wave
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import opwell

BANDS = 128


def read_wav(path: Path) -> tuple[Any, int]:
    """The mean of the channels, in [-1, 1], and the sample rate."""
    with wave.open(str(path)) as file:
        width, channels, rate = file.getsampwidth(), file.getnchannels(), file.getframerate()
        raw = np.frombuffer(file.readframes(file.getnframes()), np.uint8).reshape(-1, width)
    # Samples are little-endian, and only those of one byte are unsigned.
    words = np.pad(raw ^ 0x80 if width == 1 else raw, ((0, 0), (4 - width, 0))).view("<i4")
    return (words.reshape(-1, channels).mean(1) / 2**31).astype(np.float32), rate


def sweeps() -> tuple[Any, int]:
    """Four seconds of a pulsing tone with harmonics."""
    time = np.arange(64000) / 16000
    phase = 2 * np.pi * np.cumsum(400 + 200 * np.sin(5 * time)) / 16000
    tone = sum(np.sin(k * phase) / k for k in range(1, 10)) * np.sin(7 * time) ** 2
    return (tone / 3).astype(np.float32), 16000


def picture(samples: Any, rate: int) -> Image.Image:
    """The spectrogram above its warped copy."""
    features = opwell.signal.log_mel_spectrogram(
        samples,
        rate,
        1024,
        max(rate // 200, 1),
        None,
        BANDS,
        0,
        rate / 2,
        pad_end=True,
        log_offset=1e-2,
    )
    plain = features.T[None, ::-1, :, None]
    source, dest = ([[[BANDS / 2, share * len(features)]]] for share in (0.5, 0.65))
    warped, _ = opwell.image.sparse_image_warp(plain, source, dest, num_boundary_points=1)
    both = np.concatenate([plain[0], warped[0]])
    level = (both - both.min()) / max(np.ptp(both), 1e-6)
    return Image.fromarray(np.clip(level * [500, 350, 280] - [0, 95, 25], 0, 255).astype(np.uint8))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wav", type=Path, nargs="?", help="PCM; by default a tone is made up")
    parser.add_argument("-o", "--output", type=Path, default=Path("spectrogram.png"))
    options = parser.parse_args()
    try:
        samples, rate = read_wav(options.wav) if options.wav else sweeps()
    except (OSError, EOFError, wave.Error) as error:
        parser.error(f"cannot read {options.wav} as a PCM WAV file: {error}")
    if len(samples) < rate / 10:
        parser.error(f"{options.wav} is shorter than a tenth of a second")
    with opwell.serve():
        picture(samples, rate).save(options.output)
    print(f"Wrote {options.output.resolve()}")


if __name__ == "__main__":
    main()
