"""Waveforms at 16 kHz, for the tests of Whisper's features."""

import numpy as np

from tests.support.data import rng


def voice(samples):
    """Harmonics of a wavering pitch, in syllables with pauses, over faint noise."""
    time = np.arange(samples) / 16000
    phase = 2 * np.pi * 140 * time + 9 * np.sin(5 * time)
    harmonics = sum(np.sin(k * phase) / k**1.5 for k in range(1, 9))
    loudness = np.maximum(np.cos(11 * time), 0) ** 2
    return np.float32(0.3 * loudness * harmonics + 1e-4 * rng(samples).standard_normal(samples))


CLIPS = {
    "a few seconds": voice(50_001),
    "longer than 30 s": voice(500_000),
    "ends in the last reflection": np.float32(rng("noise").uniform(-1, 1, 479_970)),
    "shorter than a frame": voice(150),
    "so quiet that only the floor applies": 1e-4 * voice(9000),
    "loudest in its last sample": np.float32([*np.zeros(1079), 1]),
    "a pure tone": np.float32(np.sin(2 * np.pi * 7001 / 16000 * np.arange(480_000))),
    "silence": np.zeros(16000, np.float32),
    "empty": np.zeros(0, np.float32),
}
