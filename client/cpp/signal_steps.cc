#include "opwell/signal_steps.h"

namespace opwell::steps {
namespace {

template <class Options>
Options CosineOptions(const CosineForm& form) {
  return {.type = form.type,
          .n = form.length,
          .norm = form.orthonormal ? ops::DctNorm::kOrtho : ops::DctNorm::kNone};
}

template <class Options>
Options WithFraming(const Framing& framing, Options options) {
  options.fft_length = framing.fft_length;
  options.window = framing.window;
  if (!framing.window_weights.empty()) options.window_weights = framing.window_weights;
  return options;
}

Step LogMel(const Framing& framing, const MelBands& bands, bool pad_end, bool center) {
  ops::LogMelSpectrogramOptions options = {.pad_end = pad_end,
                                           .num_mel_bins = bands.count,
                                           .lower_edge_hertz = bands.lower_edge_hertz,
                                           .upper_edge_hertz = bands.upper_edge_hertz,
                                           .power = bands.power,
                                           .log_offset = bands.log_offset,
                                           .center = center,
                                           .mel_scale = bands.scale,
                                           .mel_norm = bands.norm,
                                           .log = bands.log,
                                           .log_floor = bands.log_floor};
  if (!bands.filters.empty()) {
    std::vector<double> spans, weights;
    for (const MelFilter& filter : bands.filters) {
      spans.push_back(static_cast<double>(filter.first_bin));
      spans.push_back(static_cast<double>(filter.weights.size()));
      weights.insert(weights.end(), filter.weights.begin(), filter.weights.end());
    }
    options.num_mel_bins = std::ssize(bands.filters);
    options.mel_spans = spans;
    options.mel_weights = weights;
  }
  return ops::LogMelSpectrogram(framing.frame_length, framing.frame_step, bands.sample_rate,
                                WithFraming(framing, options));
}

}  // namespace

Step Dct(const CosineForm& form) { return ops::Dct(CosineOptions<ops::DctOptions>(form)); }

Step Idct(const CosineForm& form) { return ops::Idct(CosineOptions<ops::IdctOptions>(form)); }

Step Stft(const Framing& framing, bool pad_end) {
  return ops::Stft(framing.frame_length, framing.frame_step,
                   WithFraming(framing, ops::StftOptions{.pad_end = pad_end}));
}

Step InverseStft(const Framing& framing) {
  return ops::InverseStft(framing.frame_length, framing.frame_step,
                          WithFraming(framing, ops::InverseStftOptions{}));
}

Step LogMelSpectrogram(const Framing& framing, const MelBands& bands, bool pad_end) {
  return LogMel(framing, bands, pad_end, /*center=*/false);
}

Step CenteredLogMelSpectrogram(const Framing& framing, const MelBands& bands) {
  return LogMel(framing, bands, /*pad_end=*/false, /*center=*/true);
}

}  // namespace opwell::steps
