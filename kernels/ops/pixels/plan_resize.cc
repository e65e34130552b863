#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "kernels/ops/pixels/planning.h"

namespace opwelld::pixels {
namespace {

// In the order of the attributes' choices.
enum class Filter { kNearest, kBilinear, kBicubic, kNearestExact, kLanczos };
enum class Fit { kStretch, kInside, kCover };
enum class Convention { kTensorFlow, kTorchvision };
enum class Side { kShorter, kLonger };

absl::StatusOr<Method> MethodOf(const Attrs& attrs, Convention convention) {
  const bool smooth = attrs.Bool("antialias"), torch = convention == Convention::kTorchvision;
  switch (attrs.Choice<Filter>("method")) {
    case Filter::kNearest:
      return torch ? Method::kCorner : Method::kNearest;
    case Filter::kNearestExact:
      return Method::kNearest;
    case Filter::kBilinear:
      if (torch) return smooth ? Method::kTorchSmoothBilinear : Method::kTorchBilinear;
      return smooth ? Method::kSmoothBilinear : Method::kBilinear;
    case Filter::kBicubic:
      if (torch) return smooth ? Method::kTorchSmoothBicubic : Method::kTorchBicubic;
      return smooth ? Method::kSmoothBicubic : Method::kBicubic;
    case Filter::kLanczos:
      break;
  }
  if (torch && smooth) return Method::kTorchLanczos;
  return Invalid("method is lanczos, which needs antialias and torchvision's convention");
}

absl::StatusOr<Size> SizeOfInput(const PlanRequest& request) {
  const TensorSpec& input = request.input;
  if (input.dims[0] > 0 && input.dims[1] > 0) return Size{input.dims[0], input.dims[1]};
  return Invalid("the input is ", input, ", which is empty");
}

// Truncates a side, and keeps at least one pixel.
int64_t WholePixels(double side) { return std::max(Narrow<int>(side), 1); }

absl::StatusOr<Plan> PlanResizeTo(const PlanRequest& request, const Size& size,
                                  Convention convention) {
  const TensorSpec& input = request.input;
  const Size from = {input.dims[0], input.dims[1]};
  OPWELL_ASSIGN_OR_RETURN(const Method method, MethodOf(request.attrs, convention));
  const bool interpolates = method > Method::kNearest;
  const bool torch = convention == Convention::kTorchvision;
  const DType dtype =
      ChosenDType(request.attrs).value_or(interpolates && !torch ? DType::kFloat32 : input.dtype);
  if (interpolates && !EpilogueTypes::Has(dtype)) {
    return Invalid("the input's dtype is ", dtype,
                   ", which only the nearest methods keep; choose one of them, or give dtype");
  }
  ResampleBuilder builder(input);
  if (!torch || size != from || dtype != input.dtype) builder.geometry.method = method;
  builder.epilogue.height = builder.geometry.down.resized = static_cast<int>(size[0]);
  builder.epilogue.width = builder.geometry.across.resized = static_cast<int>(size[1]);
  builder.epilogue.dtype = builder.epilogue.out_dtype = dtype;
  OPWELL_RETURN_IF_ERROR(CheckedBytes(builder.epilogue.Output()).status());
  Plan plan = builder.ToPlan();
  plan.motion = Scaling(from, size);
  if (plan.scratch_bytes <= kItemTensorByteLimit) return plan;
  return Invalid("the resize's filter weights and working memory are over the limit of ",
                 BytesText(kItemTensorByteLimit));
}

absl::StatusOr<Plan> PlanResize(const PlanRequest& request) {
  const Attrs& attrs = request.attrs;
  OPWELL_ASSIGN_OR_RETURN(const Size from, SizeOfInput(request));
  Size size = {attrs.Ints("size")[0], attrs.Ints("size")[1]};
  if (const auto fit = attrs.Choice<Fit>("fit"); fit != Fit::kStretch) {
    const auto height = static_cast<float>(from[0]), width = static_cast<float>(from[1]);
    const auto [least, most] =
        std::minmax({static_cast<float>(size[0]) / height, static_cast<float>(size[1]) / width});
    const float scale = fit == Fit::kInside ? least : most;
    size = {WholePixels(std::rint(scale * height)), WholePixels(std::rint(scale * width))};
  }
  return PlanResizeTo(request, size, attrs.Choice<Convention>("convention"));
}

absl::StatusOr<Plan> PlanResizeSide(const PlanRequest& request) {
  const Attrs& attrs = request.attrs;
  OPWELL_ASSIGN_OR_RETURN(const Size from, SizeOfInput(request));
  const double length = request.args[0].numbers[0];
  if (!(length >= 1 && length <= kLongestSide)) {
    return Invalid("length is ", length, "; it must be from 1 to ", kLongestSide);
  }
  const auto shorter = static_cast<double>(std::min(from[0], from[1]));
  const auto longer = static_cast<double>(std::max(from[0], from[1]));
  const double named = attrs.Choice<Side>("side") == Side::kShorter ? shorter : longer;
  const std::span<const int64_t> limit = attrs.Ints("max_size");
  const double most = limit.empty() ? INFINITY : static_cast<double>(limit[0]);
  std::array sides = {std::trunc(length * shorter / named), std::trunc(length * longer / named)};
  if (attrs.Bool("one_factor")) {
    const double factor = std::min(length / named, most / longer);
    sides = {shorter * factor, longer * factor};
  } else if (sides[1] > most) {
    sides = {most * sides[0] / sides[1], most};
  }
  if (from[0] >= from[1]) std::swap(sides[0], sides[1]);
  return PlanResizeTo(request, {WholePixels(sides[0]), WholePixels(sides[1])},
                      Convention::kTorchvision);
}

absl::StatusOr<Plan> PlanResizeBy(const PlanRequest& request) {
  OPWELL_ASSIGN_OR_RETURN(const Size from, SizeOfInput(request));
  const double given = request.args[0].numbers[0];
  if (!(given > 0 && given <= kLongestSide)) {
    return Invalid("factor is ", given, "; it must be above 0, and at most ", kLongestSide);
  }
  // torchvision multiplies in float32, which decides how the sides are truncated.
  auto factor = static_cast<float>(given);
  if (const std::span<const int64_t> frame = request.attrs.Ints("relative_to"); !frame.empty()) {
    const Motion fitting = Scaling(from, frame);
    factor *= static_cast<float>(std::min(fitting[0], fitting[4]));
  }
  const auto scaled = [&](int axis) {
    return WholePixels(static_cast<float>(from[axis]) * factor);
  };
  return PlanResizeTo(request, {scaled(0), scaled(1)}, Convention::kTorchvision);
}

AttrSchema MethodAttr() {
  return Choice("method",
                "The interpolation method. nearest_exact takes the pixel under each output pixel's "
                "centre. So does nearest, except in torchvision's convention, where it takes the "
                "one under the top left corner. lanczos needs that convention and antialias. "
                "bicubic and lanczos can give values outside the input's range.",
                {"nearest", "bilinear", "bicubic", "nearest_exact", "lanczos"}, 1);
}

AttrSchema AntialiasAttr(bool by_default) {
  return Switch("antialias",
                "If true, the filter is widened when an image shrinks, to avoid aliasing. The "
                "nearest methods ignore it.",
                by_default);
}

AttrSchema DTypeAttr(std::string_view auto_means) {
  return Choice("dtype",
                Text("The dtype of the output. auto means ", auto_means,
                     ". Integer results are rounded to nearest, and clamped to the dtype's range."),
                {"auto", "uint8", "uint16", "float16", "bfloat16", "float32"});
}

AttrSchema Optional(AttrSchema attr) {
  attr.default_value = std::vector<int64_t>();
  return attr;
}

// Adds an op that keeps the aspect ratio, and resizes in torchvision's convention.
void AddProportional(OpList& ops, absl::StatusOr<Plan> (*plan)(const PlanRequest&),
                     OpSchema schema) {
  schema.doc += " The pixels are those of resize in torchvision's convention.";
  schema.attrs.insert(schema.attrs.begin(), {MethodAttr(), AntialiasAttr(true)});
  schema.attrs.push_back(DTypeAttr("the input's dtype"));
  schema.outputs = {ImagesOutput("The resized images.", "[unknown, unknown, channels]")};
  schema.outputs[0].dtype = {{opwell::kInputDType, {{"dtype", "auto"}}}, {"dtype"}};
  schema.moves_pixels = true;
  AddImageOp(ops, plan, std::move(schema));
}

}  // namespace

void AddResizeOps(OpList& ops) {
  opwell::OutputSchema resized = ImagesOutput(
      "The resized images.", "[*(size if fit == 'stretch' else [unknown, unknown]), channels]");
  resized.dtype = {{opwell::kInputDType, {{"dtype", "auto"}, {"method", "nearest"}}},
                   {opwell::kInputDType, {{"dtype", "auto"}, {"method", "nearest_exact"}}},
                   {opwell::kInputDType, {{"dtype", "auto"}, {"convention", "torchvision"}}},
                   {"float32", {{"dtype", "auto"}}},
                   {"dtype"}};
  AddImageOp(
      ops, PlanResize,
      {.name = "resize",
       .doc = "Resizes images, as tf.image.resize or torchvision does.",
       .attrs = {SizeAttr("size", "The target height and width."), MethodAttr(),
                 AntialiasAttr(false),
                 Choice("fit",
                        "How the image is fitted to size. stretch gives exactly that size. inside "
                        "and cover keep the aspect ratio: inside gives the largest image that fits "
                        "within size, and cover gives the smallest that covers it.",
                        {"stretch", "inside", "cover"}),
                 DTypeAttr("the input's dtype for the nearest methods and in torchvision's "
                           "convention, and float32 otherwise"),
                 Choice("convention",
                        "Whose pixels to give. torchvision means its v2 transforms on the CPU, "
                        "which resize uint8 images in fixed point, and round between the axes.",
                        {"tensorflow", "torchvision"})},
       .outputs = {resized},
       .moves_pixels = true});
  AddProportional(
      ops, PlanResizeSide,
      {.name = "resize_side",
       .doc = "Resizes images so that one side has a given length, as torchvision's Resize does "
              "with one number. The other side keeps the aspect ratio, and is truncated.",
       .attrs = {Choice("side", "The side that gets the length.", {"shorter", "longer"}),
                 {.name = "max_size",
                  .doc = "If given, an image whose longer side would exceed this is made smaller, "
                         "so that the side has this length.",
                  .type = AttrType::kInts,
                  .default_value = std::vector<int64_t>(),
                  .length = 1,
                  .min = 1,
                  .max = kLongestSide},
                 Switch("one_factor",
                        "If true, both sides are multiplied by one factor and truncated, as in "
                        "torchvision's RandomShortestSize. Either can then be a pixel short.")},
       .args = {{.name = "length", .doc = "The side's length in pixels.", .integer = true}}});
  AddProportional(
      ops, PlanResizeBy,
      {.name = "resize_by",
       .doc = "Multiplies the height and the width of images by a factor, and truncates them.",
       .attrs = {Optional(SizeAttr("relative_to",
                                   "If given, a factor of 1 makes an image just fit inside this "
                                   "height and width, as in torchvision's ScaleJitter."))},
       .args = {{.name = "factor", .doc = "The factor, which is above 1 to enlarge."}}});
}

}  // namespace opwelld::pixels
