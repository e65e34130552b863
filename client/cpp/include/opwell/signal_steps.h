// Typed steps for the spectral ops. Items have any rank, and their innermost axes are transformed.
// Fft, Ifft, Rfft, Irfft, MfccsFromLogMelSpectrograms and WhisperFeatures come from opwell/ops.h.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "opwell/ops.h"
#include "opwell/request.h"

namespace opwell {

struct CosineForm {
  // The DCT type, from 1 to 4.
  int64_t type = 2;
  // If given, the input is cropped or padded to this length.
  std::optional<int64_t> length;
  bool orthonormal = false;
};

using ops::Window;

struct Framing {
  int64_t frame_length, frame_step;
  // The default is the smallest power of two that holds a frame.
  std::optional<int64_t> fft_length;
  Window window = Window::kHann;
  // Optional weights that multiply the window, one for each sample of a frame.
  std::vector<double> window_weights;
};

using MelScale = ops::LogMelSpectrogramMelScale;
using MelNorm = ops::LogMelSpectrogramMelNorm;
using Logarithm = ops::LogMelSpectrogramLog;

// A band's weights for the spectrum's bins, from `first_bin` on.
struct MelFilter {
  int64_t first_bin = 0;
  std::vector<double> weights;
};

struct MelBands {
  double sample_rate;
  int64_t count = 80;
  double lower_edge_hertz = 125, upper_edge_hertz = 3800;
  // 1 sums magnitudes, and 2 their squares.
  int64_t power = 1;
  double log_offset = 1e-6;
  MelScale scale = MelScale::kHtk;
  MelNorm norm = MelNorm::kNone;
  Logarithm log = Logarithm::kLn;
  // Smaller sums are raised to this before the logarithm is taken.
  double log_floor = 0;
  // If there are any, they replace the sample rate, the count and the edges.
  std::vector<MelFilter> filters;
};

namespace steps {

Step Dct(const CosineForm& form = {});
// The result is unscaled, unless `form.orthonormal` is set.
Step Idct(const CosineForm& form = {});

// With `pad_end` a frame starts at every step.
Step Stft(const Framing& framing, bool pad_end = false);
Step InverseStft(const Framing& framing);
// GradientAtInput gives the gradient for this step's waveforms.
Step LogMelSpectrogram(const Framing& framing, const MelBands& bands, bool pad_end = false);
// Frame i is centred on sample i * frame_step, and the waveform is reflected at both ends.
Step CenteredLogMelSpectrogram(const Framing& framing, const MelBands& bands);

// Gives the gradient for the input of `forward`, which is any spectral step except for the
// log-mel ones. The new step's input is the gradient for the output of `forward`.
// `input_shape` has the sizes of the input axes that `forward` transforms. Fft, Ifft and
// MfccsFromLogMelSpectrograms do not need it.
Step SpectralGradient(Step forward, Shape input_shape = {});

}  // namespace steps
}  // namespace opwell
