// The ops that cut a signal into windowed frames: stft, its inverse, and the log-mel features.
#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <utility>

#include "kernels/core/schemas.h"
#include "kernels/ops/spectral/tables.h"

namespace opwelld::spectral {
namespace {

// The tables are worked out on the thread that reads the request.
constexpr int64_t kMaxFrameLength = 1 << 16;

enum class Log { kNatural, kBase10 };

struct FrameSizes {
  int64_t length, step, fft_length;
  // As in Framing.
  int64_t margin = 0;

  int64_t bins() const { return fft_length / 2 + 1; }
  int64_t used() const { return std::min(length, fft_length); }
  int64_t Frames(int64_t samples, bool pad_end) const {
    if (pad_end) return DivideRoundingUp(samples, step);
    const int64_t padded = samples + 2 * margin;
    return padded < length ? 0 : 1 + (padded - length) / step;
  }
  Framing Over(int64_t samples, int64_t frames) const {
    return {static_cast<int>(samples), static_cast<int>(frames), static_cast<int>(step),
            static_cast<int>(used()),  static_cast<int>(margin), static_cast<int>(samples)};
  }
};

absl::StatusOr<FrameSizes> SizesOf(const PlanRequest& request) {
  const int64_t length = request.attrs.Int("frame_length");
  const auto weights = std::ssize(request.args[0].numbers);
  if (weights != 1 && weights != length) {
    return Invalid("window_weights has ", weights, " values; it must have 1, or ", length,
                   " (frame_length)");
  }
  const std::span<const int64_t> given = request.attrs.Ints("fft_length");
  return FrameSizes{
      length, request.attrs.Int("frame_step"),
      given.empty() ? static_cast<int64_t>(std::bit_ceil<uint64_t>(length)) : given[0]};
}

TableSettings WindowOf(const PlanRequest& request, const FrameSizes& sizes) {
  const std::span<const double> weights = request.args[0].numbers;
  return {sizes.length, request.attrs.Choice<Window>("window"), {weights.begin(), weights.end()}};
}

Draft Analysis(const FrameSizes& sizes, int64_t samples, int64_t frames, int64_t bins) {
  return {Op::kAnalysis,
          FftKind::kFromReal,
          {sizes.fft_length},
          1,
          {frames, bins},
          {.framing = sizes.Over(samples, frames)},
          false,
          /*output_has_frames=*/true};
}

Draft Synthesis(const FrameSizes& sizes, int64_t samples, int64_t frames) {
  return {Op::kSynthesis,
          FftKind::kToReal,
          {sizes.fft_length},
          2,
          {samples},
          {.framing = sizes.Over(samples, frames)},
          /*input_has_frames=*/true};
}

absl::StatusOr<Plan> PlanStft(const PlanRequest& request, bool adjoint) {
  OPWELL_ASSIGN_OR_RETURN(const FrameSizes sizes, SizesOf(request));
  OPWELL_ASSIGN_OR_RETURN(const std::vector<int64_t> in,
                          adjoint ? ForwardRowOf(request.attrs, 1) : RowOf(request.input, 1));
  const int64_t frames = sizes.Frames(in[0], request.attrs.Bool("pad_end"));
  Draft draft = Analysis(sizes, in[0], frames, sizes.bins());
  if (adjoint) {
    OPWELL_RETURN_IF_ERROR(CheckIsGradient(request.input, draft.output_row));
    draft = Synthesis(sizes, in[0], frames);
    draft.recipe.scaling.paired = 0.5;
  }
  return PlanWithTables(request, draft, WindowOf(request, sizes));
}

absl::StatusOr<Plan> PlanInverseStft(const PlanRequest& request, bool adjoint) {
  OPWELL_ASSIGN_OR_RETURN(const FrameSizes sizes, SizesOf(request));
  OPWELL_ASSIGN_OR_RETURN(const std::vector<int64_t> in,
                          adjoint ? ForwardRowOf(request.attrs, 2) : RowOf(request.input, 2));
  const int64_t samples = std::max<int64_t>((in[0] - 1) * sizes.step + sizes.length, 0);
  Draft draft = Synthesis(sizes, samples, in[0]);
  if (adjoint) {
    OPWELL_RETURN_IF_ERROR(CheckIsGradient(request.input, draft.output_row));
    draft = Analysis(sizes, samples, in[0], in[1]);
    draft.recipe.scaling.paired = 2;
  }
  draft.recipe.scaling.all = 1 / static_cast<double>(sizes.fft_length);
  return PlanWithTables(request, draft, WindowOf(request, sizes));
}

absl::StatusOr<Triangles> TrianglesOf(const Attrs& attrs) {
  const double rate = attrs.Float("sample_rate");
  const double lower = attrs.Float("lower_edge_hertz"), upper = attrs.Float("upper_edge_hertz");
  const auto scale = attrs.Choice<MelScale>("mel_scale");
  if (!(rate > 0 && std::isfinite(rate)))
    return Invalid("sample_rate is ", rate, "; it must be positive");
  if (!(lower >= 0 && MelOf(lower, scale) < MelOf(upper, scale))) {
    return Invalid("lower_edge_hertz is ", lower, "; it must be from 0 up to upper_edge_hertz, ",
                   upper);
  }
  if (upper <= rate / 2)
    return Triangles{rate, lower, upper, scale, attrs.Choice<MelNorm>("mel_norm")};
  return Invalid("upper_edge_hertz is ", upper, ", above the Nyquist frequency of ", rate / 2);
}

absl::StatusOr<MelFilters> OwnFiltersOf(const PlanRequest& request, int64_t bands, int64_t bins) {
  const std::span<const double> spans = request.args[1].numbers, weights = request.args[2].numbers;
  if (request.attrs.Choice<MelScale>("mel_scale") != MelScale::kHtk ||
      request.attrs.Choice<MelNorm>("mel_norm") != MelNorm::kNone) {
    return Invalid("mel_scale and mel_norm cannot be set together with your own mel filters");
  }
  if (std::ssize(spans) != 2 * bands) {
    return Invalid("mel_spans has ", spans.size(), " values; it must have 2 for each of the ",
                   bands, " bands (num_mel_bins)");
  }
  double total = 0;
  for (int64_t band = 0; band < bands; ++band) {
    const double first = spans[2 * band], count = spans[2 * band + 1];
    if (!(first >= 0 && count >= 0 && first + count <= static_cast<double>(bins))) {
      return Invalid("mel_spans gives band ", band, ' ', count, " bins from bin ", first,
                     "; the spectrum has ", bins);
    }
    total += count;
  }
  if (total != static_cast<double>(weights.size())) {
    return Invalid("mel_weights has ", weights.size(), " values; mel_spans needs ", total);
  }
  for (const double weight : weights) {
    if (!(weight >= 0 && weight <= FLT_MAX)) {
      return Invalid("a mel weight is ", weight, "; it must be finite, and 0 or more");
    }
  }
  return MelFilters{{spans.begin(), spans.end()}, {weights.begin(), weights.end()}};
}

absl::StatusOr<Mel> MelSettingsOf(const Attrs& attrs) {
  for (const char* name : {"log_offset", "log_floor"}) {
    if (const double value = attrs.Float(name); !(value >= 0)) {
      return Invalid(name, " is ", value, "; it must be 0 or more");
    }
  }
  return Mel{.bands = static_cast<int>(attrs.Int("num_mel_bins")),
             .squared = attrs.Int("power") == 2,
             .base_10 = attrs.Choice<Log>("log") == Log::kBase10,
             .log_offset = attrs.Float("log_offset"),
             .log_floor = attrs.Float("log_floor")};
}

absl::StatusOr<Plan> PlanLogMel(const PlanRequest& request, bool for_gradient) {
  const Attrs& attrs = request.attrs;
  OPWELL_ASSIGN_OR_RETURN(FrameSizes sizes, SizesOf(request));
  OPWELL_ASSIGN_OR_RETURN(const std::vector<int64_t> in, RowOf(request.input, 1));
  OPWELL_ASSIGN_OR_RETURN(const Mel mel, MelSettingsOf(attrs));
  TableSettings settings = WindowOf(request, sizes);
  const auto is_default = [&](int arg) {
    return std::ranges::equal(request.args[arg].numbers, std::array{0.0});
  };
  if (is_default(1) && is_default(2)) {
    OPWELL_ASSIGN_OR_RETURN(settings.triangles, TrianglesOf(attrs));
  } else {
    OPWELL_ASSIGN_OR_RETURN(settings.filters, OwnFiltersOf(request, mel.bands, sizes.bins()));
  }
  if (attrs.Bool("center")) {
    if (attrs.Bool("pad_end")) return Invalid("center and pad_end cannot both be set");
    sizes.margin = sizes.length / 2;
  }
  Draft draft = Analysis(sizes, in[0], sizes.Frames(in[0], attrs.Bool("pad_end")), mel.bands);
  draft.op = Op::kLogMel;
  draft.recipe.mel = mel;
  if (for_gradient) {
    OPWELL_ASSIGN_OR_RETURN(const Plan forward, PlanOf(request.input, draft));
    OPWELL_RETURN_IF_ERROR(CheckSpec("gradient", *request.args.back().spec, forward.outputs[0]));
    draft.op = Op::kLogMelGradient;
    draft.output_row = in;
    draft.output_has_frames = false;
  } else {
    draft.fused = request.input.dtype == DType::kFloat32 &&
                  std::ranges::count(kFusedLengths, sizes.fft_length) > 0;
  }
  return PlanWithTables(request, std::move(draft), std::move(settings));
}

// The shape rule for a signal's frames, each of which becomes `size` values.
std::string FramesRule(const char* size, const char* padding = "") {
  return Text("[*input[:-1], ceil_div(samples, frame_step) if pad_end else max(0, 1 + (samples",
              padding, " - frame_length) // frame_step), ", size, "]");
}

OpSchema FramedSchema(const char* name, const char* doc, bool inverse,
                      opwell::OutputSchema output) {
  using Axes = std::vector<std::string>;
  OpSchema schema = SpectralSchema(
      name, doc, inverse, inverse ? Axes{"frames", "bins"} : Axes{"samples"},
      {LengthAttr("frame_length", "The number of samples in a frame.", std::nullopt,
                  kMaxFrameLength),
       LengthAttr("frame_step",
                  "The number of samples from the start of one frame to the start of the next.",
                  std::nullopt),
       LengthAttr("fft_length",
                  "The length of each frame's transform. Frames are cropped or zero-padded to this "
                  "length. The default is the smallest power of two that is at least frame_length.",
                  std::vector<int64_t>(), kMaxFrameLength),
       {.name = "window",
        .doc = "The window function. It is periodic if frame_length is even and symmetric if it is "
               "odd, as in TensorFlow.",
        .type = AttrType::kChoice,
        .default_value = "hann",
        .choices = {"hann", "hamming", "rectangular"}}},
      std::move(output));
  schema.args = {
      {.name = "window_weights",
       .doc =
           "The weights that multiply the window, as one value or one for each sample of a frame.",
       .shape = {-1},
       .default_value = {1}}};
  if (inverse) return schema;
  schema.attrs.push_back({.name = "pad_end",
                          .doc = "If true, a frame starts at every step up to the end of the "
                                 "signal, which is padded with zeros.",
                          .type = AttrType::kBool,
                          .default_value = false});
  return schema;
}

void AddLogMel(OpList& ops) {
  OpSchema schema = FramedSchema(
      "log_mel_spectrogram",
      "Computes log-mel features from a waveform, as log(max(mel(|stft| ^ power) + "
      "log_offset, log_floor)). For float32 with an fft_length of 256, 400, 512, 1024 or 2048, it "
      "runs as one kernel and needs no FFT library.",
      false,
      {.doc = "The features, in the input's dtype.",
       .shape = FramesRule("num_mel_bins", " + center * (frame_length // 2 * 2)"),
       .axes = {"frames", "bands"}});
  schema.attrs.insert(
      schema.attrs.end(),
      {{.name = "sample_rate", .doc = "The sample rate of the waveform, in hertz."},
       LengthAttr("num_mel_bins",
                  "The number of mel bands. Their filters are triangles, evenly spaced on the mel "
                  "scale, unless mel_spans and mel_weights give others.",
                  80, kMaxFrameLength),
       {.name = "lower_edge_hertz",
        .doc = "The frequency at which the first mel band begins, in hertz.",
        .default_value = 125.0},
       {.name = "upper_edge_hertz",
        .doc = "The frequency at which the last mel band ends, in hertz.",
        .default_value = 3800.0},
       LengthAttr("power",
                  "The exponent applied to the spectrum's magnitudes: 1 sums the magnitudes, and 2 "
                  "sums their squares.",
                  1, 2),
       {.name = "log_offset",
        .doc =
            "The value added before the logarithm is taken, so that silence gives a finite result.",
        .default_value = 1e-6},
       {.name = "center",
        .doc = "If true, frame i is centred on sample i * frame_step, and the signal is reflected "
               "at both ends. It excludes pad_end.",
        .type = AttrType::kBool,
        .default_value = false},
       {.name = "mel_scale",
        .doc = "The mel scale. With htk the filters are TensorFlow's, and with slaney they are "
               "librosa's, whose sides are straight in hertz.",
        .type = AttrType::kChoice,
        .default_value = "htk",
        .choices = {"htk", "slaney"}},
       {.name = "mel_norm",
        .doc = "With none, each filter has a peak of 1. With slaney, its peak is 2 divided by its "
               "width in hertz.",
        .type = AttrType::kChoice,
        .default_value = "none",
        .choices = {"none", "slaney"}},
       {.name = "log",
        .doc = "The logarithm: natural, or to base 10.",
        .type = AttrType::kChoice,
        .default_value = "ln",
        .choices = {"ln", "log10"}},
       {.name = "log_floor",
        .doc = "The least value whose logarithm is taken. Smaller values are raised to it, and "
               "have no gradient.",
        .default_value = 0.0}});
  schema.args.insert(
      schema.args.end(),
      {{.name = "mel_spans",
        .doc = "For your own mel filters: each band's first bin and number of bins, one band after "
               "another. The sample rate and the edges are then unused.",
        .shape = {-1},
        .default_value = {0},
        .integer = true},
       {.name = "mel_weights",
        .doc = "For your own mel filters: the weights of the bins in mel_spans, one band after "
               "another.",
        .shape = {-1},
        .default_value = {0}}});
  ops.push_back({schema, [](const PlanRequest& request) { return PlanLogMel(request, false); }});
  ops.push_back(
      {.schema = GradientSchema(
           schema, "_gradient", "input",
           {{"gradient",
             "The gradient with respect to the waveform, with the input's shape and dtype."}}),
       .plan = [](const PlanRequest& request) { return PlanLogMel(request, true); },
       .library = kFftLibrary});
  ops.back().schema.args.back().shape = {-1, -1};
}

}  // namespace

void AddFramedOps(OpList& ops) {
  AddLinearOp(
      ops,
      FramedSchema(
          "stft",
          "Computes the short-time Fourier transform along the last axis, which is the spectrum of "
          "each windowed frame. The first frame starts at the first sample.",
          false,
          {.doc = "The complex spectra, with fft_length / 2 + 1 bins for each frame. Without "
                  "pad_end, a signal shorter than one frame gives no frames.",
           .shape = FramesRule("(fft_length or [next_power_of_two(frame_length)])[0] // 2 + 1"),
           .axes = {"frames", "bins"}}),
      true, PlanStft);
  AddLinearOp(ops,
              FramedSchema(
                  "inverse_stft",
                  "Computes the inverse short-time Fourier transform of an input of shape [..., "
                  "frames, bins], by overlapping and adding the windowed frames. The result is not "
                  "normalized, so the window must include any normalization.",
                  true,
                  {.doc = "The real signal, with (frames - 1) * frame_step + frame_length samples.",
                   .shape = "[*input[:-2], max(0, (frames - 1) * frame_step + frame_length)]",
                   .axes = {"samples"}}),
              false, PlanInverseStft);
  AddLogMel(ops);
}

}  // namespace opwelld::spectral
