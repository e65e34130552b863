#include <string>
#include <utility>
#include <vector>

#include "kernels/ops/warp/params.h"
#include "kernels/ops/warp/warp.h"
#include "opwell/transforms.h"

namespace opwelld::warp {
namespace {

using opwell::FlatTransform;

constexpr KernelDef kKernel{kKernelName, RunOnCpu};

struct Sampling {
  Interpolation interpolation = Interpolation::kNearest;
  FillMode fill_mode = FillMode::kConstant;
  // One value, or one for each channel.
  std::span<const double> fill;
  // Height and width; empty for the input's.
  std::span<const int64_t> output_shape;
};

Plan PlanWarp(const TensorSpec& image, const FlatTransform& transform, const Sampling& sampling) {
  const int64_t channels = image.dims[2];
  const bool tuned = channels == 1 || channels == 3 || channels == 4;
  const Variant variant{static_cast<uint8_t>(image.dtype), sampling.interpolation,
                        static_cast<uint16_t>(tuned ? channels : 0)};
  Plan plan{.kernel = &kKernel, .variant = BitCast<uint32_t>(variant), .outputs = {image}};
  std::copy(sampling.output_shape.begin(), sampling.output_shape.end(), plan.outputs[0].dims);
  plan.params.Append(
      Params{BitCast<Matrix>(transform), sampling.fill_mode, sampling.fill.size() != 1});
  Types::Visit(image.dtype, [&]<class T>(T) {
    for (const double value : sampling.fill) plan.params.Append(Narrow<T>(value));
  });
  return plan;
}

float FirstArg(const PlanRequest& request, int index) {
  return static_cast<float>(request.args[0].numbers[index]);
}

FlatTransform GivenTransform(const PlanRequest& request) {
  FlatTransform transform;
  for (int i = 0; i < 8; ++i) transform[i] = FirstArg(request, i);
  return transform;
}

FlatTransform Rotation(const PlanRequest& request) {
  return opwell::AngleToTransform(FirstArg(request, 0), request.input.dims[0],
                                  request.input.dims[1]);
}

FlatTransform Translation(const PlanRequest& request) {
  return opwell::TranslationToTransform(FirstArg(request, 0), FirstArg(request, 1));
}

FlatTransform ShearAlongX(const PlanRequest& request) {
  return {1, FirstArg(request, 0), 0, 0, 1, 0, 0, 0};
}

FlatTransform ShearAlongY(const PlanRequest& request) {
  return {1, 0, 0, FirstArg(request, 0), 1, 0, 0, 0};
}

using TransformOf = FlatTransform (*)(const PlanRequest&);

OpSchema WarpSchema(std::string name, std::string doc, ArgSchema geometry) {
  return {.name = std::move(name),
          .doc = std::move(doc),
          .input_axes = {"height", "width", "channels"},
          .dtypes = {std::begin(Types::kDTypes), std::end(Types::kDTypes)},
          .args = {std::move(geometry)},
          .outputs = {{"images", "The warped images, in the input's dtype."}}};
}

// An op with a choice of interpolation and fill mode.
OpDef SamplingOp(OpSchema schema, TransformOf transform_of, bool resizes = false) {
  schema.attrs = {
      {.name = "interpolation",
       .doc = "Nearest rounds ties away from zero. Bilinear truncates an integer result, as "
              "TensorFlow does.",
       .type = AttrType::kChoice,
       .default_value = "nearest",
       .choices = {"nearest", "bilinear"}},
      {.name = "fill_mode",
       .doc = "What lies beyond the image: fill_value, the nearest edge, a mirror image, "
              "TensorFlow's wrap (which drifts and has a seam), or a true periodic tiling.",
       .type = AttrType::kChoice,
       .default_value = "constant",
       .choices = {"constant", "nearest", "reflect", "wrap", "periodic"}},
      {.name = "fill_value",
       .doc = "Rounded to float32, then saturated to the image's dtype.",
       .default_value = 0.0}};
  if (resizes) {
    schema.attrs.push_back({.name = "output_shape",
                            .doc = "Height and width; by default the input's.",
                            .type = AttrType::kInts,
                            .default_value = std::vector<int64_t>(),
                            .length = 2,
                            .min = 1,
                            .max = INT32_MAX});
  }
  return {std::move(schema), [=](const PlanRequest& request) {
            const Attrs& attrs = request.attrs;
            const double fill = static_cast<float>(attrs.Float("fill_value"));
            Sampling sampling{attrs.Choice<Interpolation>("interpolation"),
                              attrs.Choice<FillMode>("fill_mode"),
                              {&fill, 1}};
            if (resizes) sampling.output_shape = attrs.Ints("output_shape");
            return PlanWarp(request.input, transform_of(request), sampling);
          }};
}

// An op that takes the nearest pixel, and a colour for what it uncovers.
OpDef ReplacingOp(OpSchema schema, TransformOf transform_of) {
  schema.args.push_back(
      {.name = "replace",
       .doc = "For uncovered pixels: one value or one for each channel, saturated to the dtype.",
       .shape = {-1},
       .default_value = {0}});
  return {std::move(schema), [=](const PlanRequest& request) -> absl::StatusOr<Plan> {
            const std::span<const double> replace = request.args[1].numbers;
            const int64_t channels = request.input.dims[2];
            if (replace.size() != 1 && std::ssize(replace) != channels) {
              return Invalid("replace has ", replace.size(),
                             " values; it must have 1, or one for "
                             "each of the ",
                             channels, " channels");
            }
            return PlanWarp(request.input, transform_of(request), {.fill = replace});
          }};
}

}  // namespace

void AddOps(OpList& ops) {
  constexpr char kShift[] = "[dx, dy] in pixels; positive moves the content right and down.";
  ops.push_back(SamplingOp(
      WarpSchema("transform", "Applies a projective transform.",
                 {.name = "transforms",
                  .doc = "[a0, a1, a2, b0, b1, b2, c0, c1]: output pixel (x, y) comes from "
                         "((a0 x + a1 y + a2) / k, (b0 x + b1 y + b2) / k), with "
                         "k = c0 x + c1 y + 1. Where k is 0 it is fill_value.",
                  .shape = {8}}),
      GivenTransform, /*resizes=*/true));
  ops.push_back(
      SamplingOp(WarpSchema("rotate", "Turns images about their centre; the canvas does not grow.",
                            {.name = "angles", .doc = "Radians, counter-clockwise."}),
                 Rotation));
  ops.push_back(SamplingOp(WarpSchema("translate", "Shifts images.",
                                      {.name = "translations", .doc = kShift, .shape = {2}}),
                           Translation));
  ops.push_back(ReplacingOp(
      WarpSchema("translate_xy", "Shifts images by whole pixels, over a background colour.",
                 {.name = "translate_to", .doc = kShift, .shape = {2}}),
      Translation));
  ops.push_back(ReplacingOp(
      WarpSchema("shear_x", "Slants images along x, keeping the top row in place.",
                 {.name = "level", .doc = "Output pixel (x, y) comes from (x + level * y, y)."}),
      ShearAlongX));
  ops.push_back(ReplacingOp(
      WarpSchema("shear_y", "Slants images along y, keeping the left column in place.",
                 {.name = "level", .doc = "Output pixel (x, y) comes from (x, y + level * x)."}),
      ShearAlongY));
}

}  // namespace opwelld::warp
