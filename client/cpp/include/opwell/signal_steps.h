// Typed steps for the spectral ops. Items have any rank, and their innermost axes are transformed.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "opwell/request.h"

namespace opwell {

struct CosineForm {
  // From 1 to 4.
  int64_t type = 2;
  // Crops or pads the input.
  std::optional<int64_t> length;
  bool orthonormal = false;
};

enum class Window { kHann, kHamming, kRectangular };

struct Framing {
  int64_t frame_length, frame_step;
  // By default the first power of two that holds a frame.
  std::optional<int64_t> fft_length;
  Window window = Window::kHann;
  // If given, one for each sample of a frame. They multiply the window.
  std::vector<double> window_weights;
};

struct MelBands {
  double sample_rate;
  int64_t count = 80;
  double lower_edge_hertz = 125, upper_edge_hertz = 3800;
  // 1 sums magnitudes, and 2 their squares.
  int64_t power = 1;
  double log_offset = 1e-6;
};

namespace steps {

// Over 1, 2 or 3 axes. `fft_length` has a size for each, and crops or pads the input.
Step Fft(int64_t axes = 1);
Step Ifft(int64_t axes = 1);
Step Rfft(int64_t axes = 1, Shape fft_length = {});
Step Irfft(int64_t axes = 1, Shape fft_length = {});

Step Dct(const CosineForm& form = {});
// Unscaled, unless it is orthonormal.
Step Idct(const CosineForm& form = {});
Step MfccsFromLogMelSpectrograms();

// With `pad_end` a frame starts at every step.
Step Stft(const Framing& framing, bool pad_end = false);
Step InverseStft(const Framing& framing);
// GradientAtInput gives the gradient for its waveforms.
Step LogMelSpectrogram(const Framing& framing, const MelBands& bands, bool pad_end = false);

// Of any other of these: from the gradient for its output, that for its input. `input_shape` has
// the sizes of the axes that it works on; Fft, Ifft and the cepstral coefficients need none.
Step SpectralGradient(Step forward, Shape input_shape = {});

}  // namespace steps
}  // namespace opwell
