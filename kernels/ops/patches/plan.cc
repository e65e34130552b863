#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/substitute.h>

#include "kernels/core/schemas.h"
#include "kernels/ops/patches/passes.h"
#include "kernels/ops/patches/patches.h"

namespace opwelld::patches {
namespace {

constexpr KernelDef kKernel{kKernelName, RunOnCpu};

enum class Padding { kValid, kSame };

absl::StatusOr<Axis> AxisOf(const Attrs& attrs, int index, int64_t size) {
  const int64_t taps = attrs.Ints("sizes")[index], stride = attrs.Ints("strides")[index];
  const int64_t rate = attrs.Ints("rates")[index], reach = (taps - 1) * rate + 1;
  int64_t patches = (size - reach + stride) / stride, padding = 0;
  if (attrs.Choice<Padding>("padding") == Padding::kSame) {
    patches = DivideRoundingUp(size, stride);
    padding = std::max<int64_t>((patches - 1) * stride + reach - size, 0) / 2;
  } else if (patches < 0) {
    return Invalid("a patch spans ", reach, index == 0 ? " rows" : " columns",
                   ", but the image has only ", size);
  }
  return Axis{static_cast<int>(size), static_cast<int>(taps),    static_cast<int>(stride),
              static_cast<int>(rate), static_cast<int>(patches), padding};
}

// The shape rule for the number of patches along an axis.
std::string PatchCountRule(int axis) {
  return absl::Substitute(
      "ceil_div(input[$0], strides[$0]) if padding == 'same' else max(0, ceil_div(input[$0] - "
      "(sizes[$0] - 1) * rates[$0], strides[$0]))",
      axis);
}

absl::StatusOr<Plan> PlanPatches(const PlanRequest& request, bool gradient) {
  const DType dtype = request.input.dtype;
  const std::span<const int64_t> sizes = request.attrs.Ints("sizes");
  const int64_t area = sizes[0] * sizes[1];
  TensorSpec image = request.input;
  if (gradient) {
    const std::span<const int64_t> shape = request.attrs.Ints("input_shape");
    image = MakeSpec(dtype, {shape[0], shape[1], request.input.dims[2] / area});
  }
  OPWELL_ASSIGN_OR_RETURN(Axis down, AxisOf(request.attrs, 0, image.dims[0]));
  OPWELL_ASSIGN_OR_RETURN(const Axis across, AxisOf(request.attrs, 1, image.dims[1]));
  if (image.dims[2] > kItemTensorByteLimit / area) {
    return Invalid("a patch of ", ShapeText({{sizes[0], sizes[1], image.dims[2]}}),
                   " is over the limit of ", BytesText(kItemTensorByteLimit));
  }
  const TensorSpec patches = MakeSpec(dtype, {down.patches, across.patches, area * image.dims[2]});
  if (gradient) OPWELL_RETURN_IF_ERROR(CheckSpec("the input", request.input, patches));
  // With no patches there is nothing to search, however large one would be.
  if (down.patches == 0 || across.patches == 0) down.taps = 0;

  const int parts = dtype == DType::kComplex64 || dtype == DType::kComplex128 ? 2 : 1;
  const int part_bytes = SizeOf(dtype) / parts;
  const DType part = gradient && parts == 1
                         ? dtype
                         : *std::ranges::find(CopiedTypes::kDTypes, part_bytes, opwell::SizeOf);
  const Variant variant{static_cast<uint16_t>(part), static_cast<uint16_t>(gradient)};
  Plan plan{.kernel = &kKernel,
            .variant = BitCast<uint32_t>(variant),
            .outputs = {gradient ? image : patches}};
  OPWELL_ASSIGN_OR_RETURN(const int64_t bytes, CheckedBytes(plan.outputs[0]));
  plan.params.Append(Layout{down, across, static_cast<int>(image.dims[2] * parts),
                            static_cast<int>(bytes / part_bytes)});
  return plan;
}

AttrSchema Pair(std::string name, std::string doc, bool required = false) {
  AttrSchema attr{std::move(name), std::move(doc), AttrType::kInts, std::vector<int64_t>{1, 1}};
  if (required) attr.default_value.reset();
  attr.length = 2;
  attr.min = 1;
  attr.max = INT32_MAX;
  return attr;
}

}  // namespace

void AddOps(OpList& ops) {
  OpSchema schema{
      .name = "extract_patches",
      .doc =
          "Extracts a grid of patches from each image. Each patch is flattened into the channels "
          "of one output pixel.",
      .input_axes = {"height", "width", "channels"},
      .dtypes = DTypesOf<RealTypes>(),
      .attrs = {Pair("sizes", "The height and width of a patch.", /*required=*/true),
                Pair("strides",
                     "The vertical and horizontal distance from one patch to the next, in pixels."),
                Pair("rates",
                     "The vertical and horizontal distance between the pixels sampled for a patch "
                     "(the dilation rate)."),
                {.name = "padding",
                 .doc = "Which patches are extracted. valid takes only those that fit inside the "
                        "image. same takes one for each stride, and pads the image with zeros.",
                 .type = AttrType::kChoice,
                 .default_value = "valid",
                 .choices = {"valid", "same"}}},
      .outputs = {{.name = "patches",
                   .doc = "The patches. Each output pixel holds one patch, in row-major order.",
                   .shape = Text("[", PatchCountRule(0), ", ", PatchCountRule(1),
                                 ", sizes[0] * sizes[1] * channels]"),
                   .axes = {"rows", "columns", "patch"}}}};
  OpSchema adjoint = AdjointSchema(schema, Repeatable::kAlways);
  adjoint.attrs.push_back(InputShapeAttr());
  adjoint.outputs[0].shape = "[*input_shape, channels // (sizes[0] * sizes[1])]";
  adjoint.outputs[0].axes = schema.input_axes;
  for (OpSchema* each : {&schema, &adjoint}) {
    each->dtypes.insert(each->dtypes.end(), {DType::kComplex64, DType::kComplex128});
  }
  schema.moves_pixels = true;
  ops.push_back({schema, [](const PlanRequest& request) { return PlanPatches(request, false); }});
  ops.push_back({adjoint, [](const PlanRequest& request) { return PlanPatches(request, true); }});
}

}  // namespace opwelld::patches
