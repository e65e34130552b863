// The ops that are colour programs, and their fusion.
#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "kernels/core/schemas.h"
#include "kernels/epilogue/fusion.h"
#include "kernels/ops/color/arguments.h"
#include "kernels/ops/color/color.h"
#include "kernels/ops/color/program.h"

namespace opwelld::color {
namespace {

constexpr KernelDef kKernel{kProgramKernelName, RunProgramOnCpu};

Plan PlanOf(const Program& program);

const Program& ProgramOf(const Plan& plan) {
  return *static_cast<const Program*>(plan.params.data());
}

EpilogueBuilder EpilogueOf(const Program& program) {
  EpilogueBuilder builder{TensorSpec()};
  static_cast<Epilogue&>(builder) = program.epilogue;
  builder.moments.assign(program.moments, program.moments + program.epilogue.moment_count);
  return builder;
}

// A plan's params are its whole program, so one object without state serves all plans.
class ProgramStep final : public Fusible {
 public:
  std::optional<Plan> Absorb(const Plan& plan, const EpilogueBuilder& next) const override {
    Program program = ProgramOf(plan);
    EpilogueBuilder epilogue = EpilogueOf(program);
    if (next.has_color_matrix || next.dtype != epilogue.out_dtype ||
        !EpilogueTypes::Has(next.out_dtype) || !epilogue.Append(next)) {
      return std::nullopt;
    }
    program.epilogue = epilogue;
    std::ranges::copy(epilogue.moments, program.moments);
    return PlanOf(program);
  }
};

const ProgramStep kProgramStep;

Plan PlanOf(const Program& program) {
  Plan plan;
  plan.kernel = &kKernel;
  plan.variant = static_cast<uint32_t>(program.epilogue.dtype);
  plan.params.Append(program);
  plan.outputs.push_back(EpilogueOf(program).Output());
  plan.scratch_bytes =
      program.measure == Measure::kNothing ? 0 : sizeof(Statistics) + sizeof(SliceCounters);
  plan.fusible = {std::shared_ptr<void>(), &kProgramStep};
  return plan;
}

// What an instruction needs to have measured, in an image of this many channels.
Measure MeasureFor(Code code, int channels) {
  if (code == Code::kContrast) return channels == 3 ? Measure::kMeanOfGray : Measure::kMeanOfRed;
  if (code == Code::kAutocontrast) return Measure::kRange;
  return code == Code::kEqualize ? Measure::kHistogram : Measure::kNothing;
}

// Returns false, and changes nothing, if the program cannot also run the instruction.
bool TryAppend(Program& program, const Instruction& next, Measure measure) {
  const bool has_tables = program.epilogue.dtype == DType::kUint8;
  const bool measures = measure != Measure::kNothing;
  if (program.count == kMostInstructions || (measures && program.measure != Measure::kNothing))
    return false;
  if (has_tables && (measures || next.mixes_channels()) &&
      std::ranges::any_of(std::span(program.instructions, program.count),
                          &Instruction::is_costly)) {
    return false;
  }
  if (measures) {
    program.measure = measure;
    program.measured_after = program.count;
  }
  program.instructions[program.count++] = next;
  if (!has_tables || next.mixes_channels()) program.per_pixel = program.count;
  return true;
}

// Appends one of a single op's instructions, which always fit.
void Append(Program& program, Code code, double a = 0, double b = 0) {
  const Instruction instruction{code, static_cast<float>(a), static_cast<float>(b)};
  const int channels = program.epilogue.channels;
  if (channels == 1 && instruction.mixes_channels()) return;
  TryAppend(program, instruction, MeasureFor(code, channels));
}

std::optional<Plan> FusePrograms(const Plan& first, const Plan& second) {
  if (first.kernel != &kKernel) return std::nullopt;
  Program program = ProgramOf(first);
  const Program& next = ProgramOf(second);
  const Epilogue& epilogue = program.epilogue;
  // Flips can wait until the end, because no statistic depends on the order of the pixels.
  if (epilogue.changes_values() || epilogue.channels_first || epilogue.out_dtype != epilogue.dtype)
    return std::nullopt;
  for (int i = 0; i < next.count; ++i) {
    const Measure measure = i == next.measured_after ? next.measure : Measure::kNothing;
    if (!TryAppend(program, next.instructions[i], measure)) return std::nullopt;
  }
  program.epilogue.channels = next.epilogue.channels;
  return PlanOf(program);
}

double NumberOf(const PlanRequest& request, int arg) { return request.args[arg].numbers[0]; }

// The rank of each value among the others, which makes a permutation of any random numbers.
template <int kCount>
absl::StatusOr<std::array<int, kCount>> RanksOf(std::string_view name,
                                                std::span<const double> values) {
  std::array<int, kCount> ranks{};
  bool are_whole = true;
  for (int i = 0; i < kCount; ++i) {
    OPWELL_RETURN_IF_ERROR(CheckFinite(name, values[i]));
    are_whole = are_whole && values[i] == std::trunc(values[i]);
    for (int j = 0; j < i; ++j) ++ranks[values[j] <= values[i] ? i : j];
  }
  if (!are_whole || std::ranges::equal(ranks, values)) return ranks;
  return Invalid(name, " is [", Listed(values, std::identity()),
                 "]; it must have each number from 0 to ", kCount - 1, " once");
}

// The four adjustments of color_jitter, in the order in which its arguments give them.
struct Adjustment {
  const char* name;
  Code code;
  double neutral;

  absl::Status Check(std::string_view argument, double amount) const {
    return code == Code::kHue ? CheckRange(argument, amount, -0.5, 0.5)
                              : CheckFactor(argument, amount);
  }
};
constexpr std::array<Adjustment, 4> kAdjustments = {{{"brightness", Code::kBrightness, 1},
                                                     {"contrast", Code::kContrast, 1},
                                                     {"saturation", Code::kSaturation, 1},
                                                     {"hue", Code::kHue, 0}}};

template <int kIndex>
absl::Status WriteAdjustment(const PlanRequest& request, Program& program) {
  constexpr Adjustment kAdjustment = kAdjustments[kIndex];
  const double amount = NumberOf(request, 0);
  OPWELL_RETURN_IF_ERROR(
      kAdjustment.Check(kAdjustment.code == Code::kHue ? "shift" : "factor", amount));
  Append(program, kAdjustment.code, amount, 1 - amount);
  return absl::OkStatus();
}

absl::Status WriteJitter(const PlanRequest& request, Program& program) {
  OPWELL_ASSIGN_OR_RETURN(const auto order, RanksOf<4>("order", request.args[4].numbers));
  for (const int index : order) {
    const Adjustment& adjustment = kAdjustments[index];
    const double amount = NumberOf(request, index);
    OPWELL_RETURN_IF_ERROR(adjustment.Check(adjustment.name, amount));
    if (amount != adjustment.neutral) Append(program, adjustment.code, amount, 1 - amount);
  }
  return absl::OkStatus();
}

absl::Status WriteGamma(const PlanRequest& request, Program& program) {
  OPWELL_RETURN_IF_ERROR(CheckFactor("gamma", NumberOf(request, 0)));
  OPWELL_RETURN_IF_ERROR(CheckFinite("gain", NumberOf(request, 1)));
  Append(program, Code::kGamma, NumberOf(request, 0), NumberOf(request, 1));
  return absl::OkStatus();
}

absl::Status WritePosterize(const PlanRequest& request, Program& program) {
  OPWELL_RETURN_IF_ERROR(CheckRange("bits", NumberOf(request, 0), 0, 8));
  Append(program, Code::kPosterize, 1 << static_cast<int>(NumberOf(request, 0)));
  return absl::OkStatus();
}

// In the order of the schema's choices.
enum class Units { kValues, kFractions };

absl::Status WriteSolarize(const PlanRequest& request, Program& program) {
  const double threshold = NumberOf(request, 0);
  const int white = request.input.dtype == DType::kUint8 ? UINT8_MAX : 1;
  const int scale = request.attrs.Choice<Units>("units") == Units::kFractions ? white : 1;
  OPWELL_RETURN_IF_ERROR(CheckFinite("threshold", threshold));
  if (threshold * scale > white) {
    return Invalid("threshold is ", threshold, "; it must be at most ", white / scale,
                   ", which is white");
  }
  Append(program, Code::kSolarize, std::max(threshold * scale, -kLargestFloat));
  return absl::OkStatus();
}

absl::Status WriteGrayscale(const PlanRequest& request, Program& program) {
  const auto channels = static_cast<int>(request.attrs.Int("channels"));
  if (channels == 2) return Invalid("channels is 2; it must be 1 or 3, or 0 for the input's");
  Append(program, Code::kGray);
  if (channels != 0) program.epilogue.channels = channels;
  return absl::OkStatus();
}

absl::Status WriteToRgb(const PlanRequest& /*request*/, Program& program) {
  program.epilogue.channels = 3;
  return absl::OkStatus();
}

absl::Status WritePermutation(const PlanRequest& request, Program& program) {
  OPWELL_ASSIGN_OR_RETURN(const auto sources, RanksOf<3>("permutation", request.args[0].numbers));
  Append(program, Code::kPermute, sources[0], sources[1]);
  return absl::OkStatus();
}

template <Code kCode>
absl::Status WritePlain(const PlanRequest& /*request*/, Program& program) {
  Append(program, kCode);
  return absl::OkStatus();
}

using Writer = absl::Status (*)(const PlanRequest&, Program&);

OpSchema& Add(OpList& ops, std::string name, Writer write, std::string doc,
              std::vector<ArgSchema> args = {}) {
  const auto plan = [write](const PlanRequest& request) -> absl::StatusOr<Plan> {
    OPWELL_RETURN_IF_ERROR(CheckGrayOrRgb(request.input));
    Program program{.input_channels = static_cast<int>(request.input.dims[2]),
                    .epilogue = EpilogueBuilder(request.input)};
    OPWELL_RETURN_IF_ERROR(write(request, program));
    return PlanOf(program);
  };
  ops.push_back({.schema = {.name = std::move(name),
                            .doc = std::move(doc),
                            .input_axes = {"height", "width", "channels"},
                            .dtypes = DTypesOf<ProgramTypes>(),
                            .args = std::move(args),
                            .outputs = {{"images", "The adjusted images, in the input's dtype."}}},
                 .plan = plan,
                 .fuse = FusePrograms});
  return ops.back().schema;
}

void AddAdjustments(OpList& ops) {
  Add(ops, "adjust_brightness", WriteAdjustment<0>,
      "Multiplies each pixel by a factor, as torchvision does.",
      {{"factor", "A factor of 0 gives a black image, and 1 gives the original."}});
  Add(ops, "adjust_contrast", WriteAdjustment<1>,
      "Scales each pixel's distance from the image's mean grey level, as torchvision does.",
      {{"factor", "A factor of 0 gives a flat grey image, and 1 gives the original."}});
  Add(ops, "adjust_saturation", WriteAdjustment<2>,
      "Scales each pixel's distance from its own grey level, as torchvision does.",
      {{"factor", "A factor of 0 gives a grey image, and 1 gives the original."}});
  Add(ops, "adjust_hue", WriteAdjustment<3>, "Rotates the hue in HSV space, as torchvision does.",
      {{"shift", "The rotation in turns, from -0.5 to 0.5."}});
  Add(ops, "color_jitter", WriteJitter,
      "Adjusts the brightness, contrast, saturation and hue, in a given order. An adjustment that "
      "has its default value is skipped.",
      {{.name = "brightness", .doc = "The factor for adjust_brightness.", .default_value = {1}},
       {.name = "contrast", .doc = "The factor for adjust_contrast.", .default_value = {1}},
       {.name = "saturation", .doc = "The factor for adjust_saturation.", .default_value = {1}},
       {.name = "hue", .doc = "The shift for adjust_hue.", .default_value = {0}},
       {.name = "order",
        .doc = "The adjustments in the order in which they run, where 0 is brightness, 1 contrast, "
               "2 saturation and 3 hue. Fractions stand for their ranks, so four uniform random "
               "numbers give a random order.",
        .shape = {4},
        .default_value = {0, 1, 2, 3}}});
  Add(ops, "adjust_gamma", WriteGamma,
      "Computes gain * pixel ** gamma, on a scale where white is 1, as torchvision does.",
      {{"gamma", "The exponent. Values above 1 darken the image, and values below 1 lighten it."},
       {.name = "gain", .doc = "The factor that multiplies the power.", .default_value = {1}}});
}

void AddLevelOps(OpList& ops) {
  Add(ops, "invert", WritePlain<Code::kInvert>,
      "Subtracts each pixel from white, which is 255 for uint8 and 1 for float32.");
  Add(ops, "posterize", WritePosterize, "Keeps only the highest bits of each pixel's level.",
      {{.name = "bits", .doc = "The number of bits to keep, from 0 to 8.", .integer = true}});
  OpSchema& solarize =
      Add(ops, "solarize", WriteSolarize, "Inverts the values that are at or above a threshold.",
          {{"threshold", "The lowest value to invert. It must not be above white."}});
  solarize.attrs = {{.name = "units",
                     .doc = "How threshold is read. With values, white is 255 for uint8 and 1 for "
                            "float32. With fractions, white is 1 for both.",
                     .type = AttrType::kChoice,
                     .default_value = "values",
                     .choices = {"values", "fractions"}}};
  Add(ops, "autocontrast", WritePlain<Code::kAutocontrast>,
      "Stretches each channel so that its darkest value becomes black and its lightest becomes "
      "white, as torchvision does. A flat channel is unchanged.");
  Add(ops, "equalize_histogram", WritePlain<Code::kEqualize>,
      "Equalizes the histogram of each channel, as torchvision does. Unlike equalize, it takes "
      "float32 pixels to lie between 0 and 1, and fuses with the other colour ops.");
}

void AddChannelOps(OpList& ops) {
  const auto set_channels = [](OpSchema& schema, const char* channels) {
    schema.outputs[0].shape = Text("[height, width, ", channels, "]");
    schema.outputs[0].axes = schema.input_axes;
  };
  OpSchema& gray = Add(ops, "grayscale", WriteGrayscale,
                       "Converts images to grey, as 0.2989 R + 0.587 G + 0.114 B. uint8 results "
                       "are truncated, as in torchvision.");
  gray.attrs = {{.name = "channels",
                 .doc = "The number of equal channels in the output: 1 or 3, or 0 for as many as "
                        "the input has.",
                 .type = AttrType::kInt,
                 .default_value = 1,
                 .min = 0,
                 .max = 3}};
  set_channels(gray, "input[2] if channels == 0 else channels");
  set_channels(Add(ops, "grayscale_to_rgb", WriteToRgb,
                   "Repeats the channel of a grey image three times. An RGB image is unchanged."),
               "3");
  Add(ops, "permute_channels", WritePermutation,
      "Reorders the channels of RGB images. A grey image is unchanged.",
      {{.name = "permutation",
        .doc = "For each channel of the output, the input channel that it takes. Fractions stand "
               "for their ranks, so three uniform random numbers give a random permutation.",
        .shape = {3}}});
}

}  // namespace

void AddProgramOps(OpList& ops) {
  AddAdjustments(ops);
  AddLevelOps(ops);
  AddChannelOps(ops);
}

}  // namespace opwelld::color
