#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "kernels/core/schemas.h"
#include "kernels/ops/pixels/decode.h"
#include "kernels/ops/pixels/pixels.h"
#include "kernels/ops/pixels/resample_builder.h"

namespace opwelld::pixels {
namespace {

enum class Units { kPixels, kFractions, kPlaced, kArea };
enum class Fit { kStretch, kInside, kCover };

// A choice that is a dtype's name, or "auto".
std::optional<DType> ChosenDType(const Attrs& attrs) {
  return opwell::DTypeFromName(attrs.ChoiceName("dtype"));
}

// [top, left, height, width] in whole pixels, which may lie outside the image.
absl::StatusOr<std::array<double, 4>> PixelsOf(std::span<const double> box, Units units,
                                               const std::array<double, 2>& image) {
  std::array<double, 4> pixels = {box[0], box[1], box[2], box[3]};
  if (units == Units::kPixels) return pixels;
  if (units == Units::kArea) {
    if (!(box[2] > 0 && box[3] > 0)) return Invalid("box's area and aspect ratio must be positive");
    const double height = std::sqrt(box[2] * image[0] * image[1] / box[3]);
    pixels[2] = std::min({height, image[0], image[1] / box[3]});
    pixels[3] = pixels[2] * box[3];
  }
  for (int axis = 0; axis < 2; ++axis) {
    double &start = pixels[axis], &size = pixels[2 + axis];
    if (units == Units::kFractions) {
      const double end = std::round((start + size) * image[axis]);
      start = std::round(start * image[axis]);
      if (size > 0 && end == start && start == image[axis]) --start;
      size = size > 0 ? std::max(end - start, 1.0) : size;
      continue;
    }
    if (units == Units::kArea) size = std::max(std::round(size), 1.0);
    // Every position is as likely as another for a uniform share, and 1/2 is the middle.
    const double slack = image[axis] - size;
    start = units == Units::kPlaced && slack < 0
                ? 0
                : (start == 1 ? slack : std::floor(start * (slack + 1) - (start == 0.5 ? 0.5 : 0)));
  }
  return pixels;
}

absl::StatusOr<Plan> PlanCrop(const PlanRequest& request) {
  const std::span<const double> box = request.args[0].numbers;
  const std::array image = {static_cast<double>(request.input.dims[0]),
                            static_cast<double>(request.input.dims[1])};
  OPWELL_ASSIGN_OR_RETURN(const auto pixels,
                          PixelsOf(box, request.attrs.Choice<Units>("units"), image));
  ResampleBuilder builder(request.input);
  for (int i = 0; i < 2; ++i) {
    const double start = pixels[i], size = pixels[2 + i];
    if (!(start >= 0 && size >= 1 && start + size <= image[i]) || start != std::trunc(start) ||
        size != std::trunc(size)) {
      return Invalid(
          "box is [", Listed(box, std::identity()),
          "]; it must be whole pixels, cover at least one pixel, and lie inside the image of ",
          ShapeText(ShapeOf(request.input).first(2)));
    }
    const auto length = static_cast<int>(size);
    (i == 0 ? builder.geometry.down : builder.geometry.across) = {static_cast<int>(start), length,
                                                                  length};
    (i == 0 ? builder.epilogue.height : builder.epilogue.width) = length;
  }
  return builder.ToPlan();
}

absl::StatusOr<Plan> PlanResize(const PlanRequest& request) {
  const Attrs& attrs = request.attrs;
  const TensorSpec& input = request.input;
  if (input.dims[0] == 0 || input.dims[1] == 0)
    return Invalid("the input is ", input, ", which is empty");
  ResampleBuilder builder(input);
  std::array size = {static_cast<int>(attrs.Ints("size")[0]),
                     static_cast<int>(attrs.Ints("size")[1])};
  if (const auto fit = attrs.Choice<Fit>("fit"); fit != Fit::kStretch) {
    const auto height = static_cast<float>(input.dims[0]),
               width = static_cast<float>(input.dims[1]);
    const auto [least, most] =
        std::minmax({static_cast<float>(size[0]) / height, static_cast<float>(size[1]) / width});
    const float scale = fit == Fit::kInside ? least : most;
    size = {std::max(Narrow<int>(std::rint(scale * height)), 1),
            std::max(Narrow<int>(std::rint(scale * width)), 1)};
  }
  builder.epilogue.height = builder.geometry.down.resized = size[0];
  builder.epilogue.width = builder.geometry.across.resized = size[1];
  const auto chosen = static_cast<int>(attrs.Int("method")) + 1;
  const bool nearest = static_cast<Method>(chosen) == Method::kNearest;
  builder.geometry.method =
      static_cast<Method>(chosen + (attrs.Bool("antialias") && !nearest ? 2 : 0));
  builder.epilogue.dtype = builder.epilogue.out_dtype =
      ChosenDType(attrs).value_or(nearest ? input.dtype : DType::kFloat32);
  OPWELL_RETURN_IF_ERROR(CheckedBytes(builder.epilogue.Output()).status());
  Plan plan = builder.ToPlan();
  if (plan.scratch_bytes <= kItemTensorByteLimit) return plan;
  return Invalid("the resize's filter weights are over the limit of ",
                 BytesText(kItemTensorByteLimit));
}

absl::StatusOr<Plan> PlanFlip(const PlanRequest& request) {
  ResampleBuilder builder(request.input);
  builder.epilogue.flips_columns = request.args[0].numbers[0] != 0;
  builder.epilogue.flips_rows = request.args[1].numbers[0] != 0;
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
  builder.epilogue.out_dtype = ChosenDType(request.attrs).value_or(DType::kFloat32);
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

AttrSchema Choice(std::string name, std::string doc, std::vector<std::string> choices,
                  int by_default = 0) {
  return {std::move(name), std::move(doc), AttrType::kChoice, choices[by_default], choices};
}

AttrSchema Switch(std::string name, std::string doc) {
  return {std::move(name), std::move(doc), AttrType::kBool, false};
}

void Add(OpList& ops, absl::StatusOr<Plan> (*plan)(const PlanRequest&), OpSchema schema) {
  schema.input_axes = {"height", "width", "channels"};
  schema.dtypes = DTypesOf<RealTypes>();
  schema.dtypes.insert(schema.dtypes.begin(), DType::kBool);
  ops.push_back({.schema = std::move(schema), .plan = plan, .fuse = Fuse});
}

void AddCrop(OpList& ops) {
  Add(ops, PlanCrop,
      {.name = "crop",
       .doc = "Crops a box out of each image. A crop directly before a resize is fused with it, "
              "and costs nothing.",
       .attrs = {Choice(
           "units",
           "How box is read. With pixels, it is [top, left, height, width]. With fractions, it is "
           "the same four values as fractions of the image's size. With placed, it is [y, x, "
           "height, width], where the size is in pixels, and y and x move the box from the top or "
           "left edge (0) to the bottom or right edge (1). With area, it is [y, x, fraction of the "
           "image's area, width / height], with y and x as for placed, and the box shrinks if it "
           "does not fit.",
           {"pixels", "fractions", "placed", "area"})},
       .args = {{.name = "box",
                 .doc = "The box to keep, as four numbers whose meaning depends on units.",
                 .shape = {4}}},
       .outputs = {
           {.name = "images",
            .doc = "The cropped images, in the input's dtype.",
            .shape =
                "[*(box[2:] if units in ('pixels', 'placed') else [unknown, unknown]), channels]",
            .axes = {"height", "width", "channels"}}}});
}

void AddResize(OpList& ops) {
  Add(ops, PlanResize,
      {.name = "resize",
       .doc = "Resizes images, as tf.image.resize does.",
       .attrs = {{.name = "size",
                  .doc = "The target height and width.",
                  .type = AttrType::kInts,
                  .length = 2,
                  .min = 1,
                  .max = 1 << 24},
                 Choice(
                     "method",
                     "The interpolation method. bicubic can give values outside the input's range.",
                     {"nearest", "bilinear", "bicubic"}, 1),
                 Switch("antialias",
                        "If true, the filter is widened when an image shrinks, to avoid aliasing. "
                        "The nearest method ignores it."),
                 Choice("fit",
                        "How the image is fitted to size. stretch gives exactly that size. inside "
                        "and cover keep the aspect ratio: inside gives the largest image that fits "
                        "within size, and cover gives the smallest that covers it.",
                        {"stretch", "inside", "cover"}),
                 Choice("dtype",
                        "The dtype of the output. auto means the input's dtype for the nearest "
                        "method, and float32 otherwise. Integer results are rounded to nearest, "
                        "and clamped to the dtype's range.",
                        {"auto", "uint8", "uint16", "float16", "bfloat16", "float32"})},
       .outputs = {{.name = "images",
                    .doc = "The resized images.",
                    .dtype = {{opwell::kInputDType, {{"dtype", "auto"}, {"method", "nearest"}}},
                              {"float32", {{"dtype", "auto"}}},
                              {"dtype"}},
                    .shape = "[*(size if fit == 'stretch' else [unknown, unknown]), channels]",
                    .axes = {"height", "width", "channels"}}}});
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
  AddCrop(ops);
  AddResize(ops);
  Add(ops, PlanFlip,
      {.name = "flip",
       .doc = "Flips images horizontally, vertically or both.",
       .args = {{.name = "left_right",
                 .doc = "A non-zero value flips the image horizontally.",
                 .default_value = {1}},
                {.name = "up_down",
                 .doc = "A non-zero value flips the image vertically.",
                 .default_value = {0}}},
       .outputs = {{"images", "The flipped images, with the input's shape and dtype."}}});
  Add(ops, PlanNormalize,
      {.name = "normalize",
       .doc = "Normalizes images by computing (pixel * scale - mean) / std in float32.",
       .attrs = {{.name = "scale",
                  .doc = "The factor that multiplies each pixel first. A scale of 1/255 maps uint8 "
                         "values to [0, 1].",
                  .default_value = 1.0},
                 Choice("dtype", "The dtype of the output.", {"float32", "float16", "bfloat16"}),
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
                    .dtype = {{"dtype"}},
                    .shape = "[channels, height, width] if channels_first else input",
                    .axes = {"height", "width", "channels"}}}});
}

}  // namespace opwelld::pixels
