"""The spectral functions of `tf.signal`, on NumPy arrays.

They act on the innermost axes; the others are a batch. `name` is accepted and ignored. `client` is
by default `opwell.default_client()`. The windows and the mel matrix need no daemon.
"""

from opwell.signal._cosine import dct, idct, mfccs_from_log_mel_spectrograms
from opwell.signal._fourier import (
    fft,
    fft2d,
    fft3d,
    ifft,
    ifft2d,
    ifft3d,
    irfft,
    irfft2d,
    irfft3d,
    rfft,
    rfft2d,
    rfft3d,
)
from opwell.signal._frames import inverse_stft, log_mel_spectrogram, stft
from opwell.signal._weights import (
    hamming_window,
    hann_window,
    inverse_stft_window_fn,
    linear_to_mel_weight_matrix,
)

__all__ = [
    "dct",
    "fft",
    "fft2d",
    "fft3d",
    "hamming_window",
    "hann_window",
    "idct",
    "ifft",
    "ifft2d",
    "ifft3d",
    "inverse_stft",
    "inverse_stft_window_fn",
    "irfft",
    "irfft2d",
    "irfft3d",
    "linear_to_mel_weight_matrix",
    "log_mel_spectrogram",
    "mfccs_from_log_mel_spectrograms",
    "rfft",
    "rfft2d",
    "rfft3d",
    "stft",
]
