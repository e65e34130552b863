#include "opwell/signal_steps.h"

#include <array>
#include <string>
#include <utility>

#include "client/cpp/step_args.h"

namespace opwell::steps {
namespace {

Shape ListOf(std::optional<int64_t> size) { return size ? Shape{*size} : Shape(); }

Step Cosine(std::string op, const CosineForm& form) {
  return {std::move(op),
          {{"type", form.type},
           {"n", ListOf(form.length)},
           {"norm", form.orthonormal ? "ortho" : "none"}}};
}

Step Framed(std::string op, const Framing& framing, AttrMap attrs = {}) {
  constexpr std::array kWindows = {"hann", "hamming", "rectangular"};
  attrs.insert({{"frame_length", framing.frame_length},
                {"frame_step", framing.frame_step},
                {"fft_length", ListOf(framing.fft_length)},
                {"window", kWindows[static_cast<size_t>(framing.window)]}});
  Step step{std::move(op), std::move(attrs)};
  if (!framing.window_weights.empty()) step.args["window_weights"] = Shared(framing.window_weights);
  return step;
}

}  // namespace

Step Fft(int64_t axes) { return {"fft", {{"axes", axes}}}; }

Step Ifft(int64_t axes) { return {"ifft", {{"axes", axes}}}; }

Step Rfft(int64_t axes, Shape fft_length) {
  return {"rfft", {{"axes", axes}, {"fft_length", std::move(fft_length)}}};
}

Step Irfft(int64_t axes, Shape fft_length) {
  return {"irfft", {{"axes", axes}, {"fft_length", std::move(fft_length)}}};
}

Step Dct(const CosineForm& form) { return Cosine("dct", form); }

Step Idct(const CosineForm& form) { return Cosine("idct", form); }

Step MfccsFromLogMelSpectrograms() { return {"mfccs_from_log_mel_spectrograms"}; }

Step Stft(const Framing& framing, bool pad_end) {
  return Framed("stft", framing, {{"pad_end", pad_end}});
}

Step InverseStft(const Framing& framing) { return Framed("inverse_stft", framing); }

Step LogMelSpectrogram(const Framing& framing, const MelBands& bands, bool pad_end) {
  return Framed("log_mel_spectrogram", framing,
                {{"pad_end", pad_end},
                 {"sample_rate", bands.sample_rate},
                 {"num_mel_bins", bands.count},
                 {"lower_edge_hertz", bands.lower_edge_hertz},
                 {"upper_edge_hertz", bands.upper_edge_hertz},
                 {"power", bands.power},
                 {"log_offset", bands.log_offset}});
}

Step SpectralGradient(Step forward, Shape input_shape) {
  if (!input_shape.empty()) forward.attrs["input_shape"] = std::move(input_shape);
  forward.op += "_gradient";
  return forward;
}

}  // namespace opwell::steps
