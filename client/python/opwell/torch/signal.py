"""The spectral functions of `tf.signal`, on CPU tensors. `name` is ignored."""

from opwell._bridge.signal import frames, transforms, weights
from opwell.torch._bind import bind

dct = bind(transforms.dct, __name__)
fft = bind(transforms.fft, __name__)
fft2d = bind(transforms.fft2d, __name__)
fft3d = bind(transforms.fft3d, __name__)
idct = bind(transforms.idct, __name__)
ifft = bind(transforms.ifft, __name__)
ifft2d = bind(transforms.ifft2d, __name__)
ifft3d = bind(transforms.ifft3d, __name__)
irfft = bind(transforms.irfft, __name__)
irfft2d = bind(transforms.irfft2d, __name__)
irfft3d = bind(transforms.irfft3d, __name__)
mfccs_from_log_mel_spectrograms = bind(transforms.mfccs_from_log_mel_spectrograms, __name__)
rfft = bind(transforms.rfft, __name__)
rfft2d = bind(transforms.rfft2d, __name__)
rfft3d = bind(transforms.rfft3d, __name__)

inverse_stft = bind(frames.inverse_stft, __name__)
log_mel_spectrogram = bind(frames.log_mel_spectrogram, __name__)
stft = bind(frames.stft, __name__)

hamming_window = bind(weights.hamming_window, __name__)
hann_window = bind(weights.hann_window, __name__)
inverse_stft_window_fn = bind(weights.inverse_stft_window_fn, __name__)
linear_to_mel_weight_matrix = bind(weights.linear_to_mel_weight_matrix, __name__)
