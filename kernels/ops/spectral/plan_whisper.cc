// The input features of OpenAI's Whisper models.
#include <algorithm>

#include "kernels/ops/spectral/tables.h"
#include "kernels/ops/spectral/whisper.h"

namespace opwelld::spectral {
namespace {

constexpr KernelDef kKernel{kWhisperKernelName, RunWhisperOnCpu};
constexpr int kSampleRate = 16000, kFrameLength = 400, kFrameStep = 160;
constexpr int kMostBands = 512;
static_assert(kMostBands * kWhisperFrames <=
              GroupMaxima::kGroup * GroupMaxima::kGroup * GroupMaxima::kGroup);

absl::StatusOr<Plan> PlanWhisper(const PlanRequest& request) {
  constexpr int kMargin = kFrameLength / 2, kExtent = kWhisperFrames * kFrameStep;
  const auto samples = static_cast<int>(std::min<int64_t>(request.input.dims[0], kExtent));
  const auto bands = static_cast<int>(request.attrs.Int("num_mel_bins"));
  const auto frames = static_cast<int>(
      std::min<int64_t>(DivideRoundingUp(samples + kMargin, kFrameStep), kWhisperFrames));
  const Draft draft{
      .op = Op::kLogMel,
      .kind = FftKind::kFromReal,
      .lengths = {kFrameLength},
      .row_rank = 1,
      .output_row = {frames, bands},
      .recipe = {.framing = {samples, frames, kFrameStep, kFrameLength, kMargin, kExtent},
                 .mel = {.bands = bands, .squared = true, .base_10 = true, .log_floor = 1e-10}},
      .output_has_frames = true,
      .fused = true};
  const Triangles triangles{kSampleRate, 0, kSampleRate / 2.0, MelScale::kSlaney, MelNorm::kSlaney};
  OPWELL_ASSIGN_OR_RETURN(Plan plan, PlanWithTables(request, draft,
                                                    {.frame_length = kFrameLength,
                                                     .triangles = triangles,
                                                     .always_double = true}));
  plan.kernel = &kKernel;
  plan.outputs = {MakeSpec(DType::kFloat32, {bands, kWhisperFrames})};
  plan.scratch_bytes = WhisperScratchFloats(frames * bands) * int64_t{sizeof(float)};
  return plan;
}

}  // namespace

void AddWhisperOp(OpList& ops) {
  ops.push_back(
      {{.name = "whisper_features",
        .doc =
            "Computes the input features of a Whisper model from a mono waveform at 16 kHz, as "
            "Hugging Face's WhisperFeatureExtractor does. The waveform is cropped or zero-padded "
            "to 30 seconds. It needs no FFT library.",
        .input_axes = {"samples"},
        .dtypes = {DType::kFloat32},
        .attrs = {LengthAttr(
            "num_mel_bins", "The number of mel bands: 128 for large-v3, and 80 for earlier models.",
            80, kMostBands)},
        .outputs = {{.name = "output",
                     .doc = "The base-10 log-mel spectrogram, raised to at least its maximum minus "
                            "8, and then scaled as (x + 4) / 4.",
                     .shape = Text("[num_mel_bins, ", kWhisperFrames, "]"),
                     .axes = {"bands", "frames"}}}},
       PlanWhisper});
}

}  // namespace opwelld::spectral
