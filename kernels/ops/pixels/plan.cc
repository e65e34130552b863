#include <algorithm>
#include <utility>

#include "kernels/core/matrix3.h"
#include "kernels/core/schemas.h"
#include "kernels/ops/pixels/decode.h"
#include "kernels/ops/pixels/pixels.h"
#include "kernels/ops/pixels/planning.h"
#include "kernels/ops/pixels/resample_builder.h"

namespace opwelld::pixels {
namespace {

absl::StatusOr<Plan> PlanFlip(const PlanRequest& request) {
  ResampleBuilder builder(request.input);
  builder.epilogue.flips_columns = request.args[0].numbers[0] != 0;
  builder.epilogue.flips_rows = request.args[1].numbers[0] != 0;
  Plan plan = builder.ToPlan();
  Motion& motion = plan.motion.emplace(matrix3::Shift(0, 0));
  if (builder.epilogue.flips_columns) motion[0] = -1, motion[2] = builder.epilogue.width;
  if (builder.epilogue.flips_rows) motion[4] = -1, motion[5] = builder.epilogue.height;
  return plan;
}

absl::StatusOr<Plan> PlanChannelsFirst(const PlanRequest& request) {
  ResampleBuilder builder(request.input);
  builder.epilogue.channels_first = true;
  return builder.ToPlan();
}

absl::StatusOr<Plan> PlanNormalize(const PlanRequest& request) {
  const std::span<const double> means = request.args[0].numbers,
                                deviations = request.args[1].numbers;
  OPWELL_RETURN_IF_ERROR(CheckColour("mean", means, request.input));
  OPWELL_RETURN_IF_ERROR(CheckColour("std", deviations, request.input));
  ResampleBuilder builder(request.input);
  for (size_t c = 0; c < std::max(means.size(), deviations.size()) && request.input.dims[2] > 0;
       ++c) {
    const Moments& added = builder.epilogue.moments.emplace_back(
        Moments{static_cast<float>(means[c % means.size()]),
                static_cast<float>(deviations[c % deviations.size()])});
    if (added.deviation == 0) return Invalid("std has a 0; every value must be non-zero");
  }
  builder.epilogue.moment_count = static_cast<int>(builder.epilogue.moments.size());
  builder.epilogue.scale = static_cast<float>(request.attrs.Float("scale"));
  const DType dtype = ChosenDType(request.attrs).value_or(request.input.dtype);
  if (!FloatTypes::Has(dtype) || dtype == DType::kFloat64) {
    return Invalid("the input's dtype is ", dtype,
                   "; to keep it, it must be float32, float16 or bfloat16, so convert it first");
  }
  builder.epilogue.out_dtype = dtype;
  builder.epilogue.channels_first = request.attrs.Bool("channels_first");
  return builder.ToPlan();
}

absl::StatusOr<Plan> PlanIdentity(const PlanRequest& request) {
  const TensorSpec& input = request.input;
  if (input.rank == 3 && RealTypes::Has(input.dtype)) return ResampleBuilder(input).ToPlan();
  const int64_t rows = input.rank > 1 ? input.dims[0] : 1;
  const int64_t row_bytes = BytesOf(input) / std::max<int64_t>(rows, 1);
  Plan plan = ResampleBuilder(MakeSpec(DType::kUint8, {rows, row_bytes, 1})).ToBarePlan();
  plan.outputs = {input};
  return plan;
}

}  // namespace

void AddOps(OpList& ops) {
  AddDecodeOps(ops);
  OpSchema identity{.name = "identity",
                    .doc = "Copies its input, which may have any shape.",
                    .dtypes = DTypesOf<RealTypes>(),
                    .outputs = {{"items", "The same items."}}};
  identity.dtypes.insert(identity.dtypes.end(),
                         {DType::kBool, DType::kComplex64, DType::kComplex128});
  ops.push_back({std::move(identity), PlanIdentity});
  AddCropOps(ops);
  AddResizeOps(ops);
  AddImageOp(ops, PlanFlip,
             {.name = "flip",
              .doc = "Flips images horizontally, vertically or both.",
              .args = {{.name = "left_right",
                        .doc = "A non-zero value flips the image horizontally.",
                        .default_value = {1}},
                       {.name = "up_down",
                        .doc = "A non-zero value flips the image vertically.",
                        .default_value = {0}}},
              .outputs = {{"images", "The flipped images, with the input's shape and dtype."}},
              .moves_pixels = true});
  AddImageOp(
      ops, PlanNormalize,
      {.name = "normalize",
       .doc = "Normalizes images by computing (pixel * scale - mean) / std in float32.",
       .attrs = {{.name = "scale",
                  .doc = "The factor that multiplies each pixel first. A scale of 1/255 maps uint8 "
                         "values to [0, 1].",
                  .default_value = 1.0},
                 Choice("dtype",
                        "The dtype of the output. auto means the input's, which must then be one "
                        "of the others.",
                        {"float32", "float16", "bfloat16", "auto"}),
                 Switch("channels_first",
                        "If true, the output's layout is [channels, height, width].")},
       .args = {{"mean",
                 "The mean to subtract, as one value or one for each channel.",
                 ArgKind::kParameter,
                 {-1},
                 {0}},
                {"std",
                 "The standard deviation to divide by, as one value or one for each channel.",
                 ArgKind::kParameter,
                 {-1},
                 {1}}},
       .outputs = {{.name = "images",
                    .doc = "The normalized images.",
                    .dtype = {{opwell::kInputDType, {{"dtype", "auto"}}}, {"dtype"}},
                    .shape = "[channels, height, width] if channels_first else input",
                    .axes = {"height", "width", "channels"}}}});
  AddToDType(ops);
  AddImageOp(
      ops, PlanChannelsFirst,
      {.name = "channels_first",
       .doc = "Transposes images to [channels, height, width], as PyTorch's models take them. The "
              "other ops take channels-last images, so this step comes last.",
       .outputs = {{.name = "images",
                    .doc = "The transposed images, in the input's dtype.",
                    .shape = "[channels, height, width]",
                    .axes = {"channels", "height", "width"}}}});
}

}  // namespace opwelld::pixels
