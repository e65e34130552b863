#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "kernels/core/schemas.h"
#include "kernels/epilogue/fusion.h"
#include "kernels/ops/color/arguments.h"
#include "kernels/ops/color/color.h"
#include "kernels/ops/color/passes.h"

namespace opwelld::color {
namespace {

constexpr KernelDef kKernel{kKernelName, RunOnCpu};

using Matrix = std::array<std::array<double, 3>, 3>;

Plan PlanOf(Op op, const TensorSpec& input) {
  const Variant variant{op, static_cast<uint16_t>(StoredAs(input.dtype))};
  return {.kernel = &kKernel, .variant = BitCast<uint32_t>(variant), .outputs = {input}};
}

Matrix Product(const Matrix& a, const Matrix& b) {
  Matrix product{};
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j < 3; ++j)
      product[i][j] = a[i][0] * b[0][j] + a[i][1] * b[1][j] + a[i][2] * b[2][j];
  }
  return product;
}

// A colour matrix is only an epilogue, so a neighbouring step's kernel can apply it.
class ColorMatrixStep final : public Fusible {
 public:
  ColorMatrixStep(const TensorSpec& image, const ColorMatrix<float>& matrix) : epilogue_(image) {
    epilogue_.has_color_matrix = true;
    epilogue_.matrix = matrix;
  }

  const EpilogueBuilder* AsEpilogue() const override { return &epilogue_; }

 private:
  EpilogueBuilder epilogue_;
};

absl::StatusOr<Plan> PlanHsv(const PlanRequest& request, bool transposed) {
  if (request.input.dims[2] != 3)
    return Invalid("the input has ", request.input.dims[2], " channels; it must have 3");
  constexpr Matrix kToYiq = {
      {{0.299, 0.587, 0.114}, {0.596, -0.274, -0.322}, {0.211, -0.523, 0.312}}};
  constexpr Matrix kToRgb = {
      {{1, 0.95617069, 0.62143257}, {1, -0.2726886, -0.64681324}, {1, -1.103744, 1.70062309}}};
  const double hue = request.args[0].numbers[0], value = request.args[2].numbers[0];
  const double chroma = value * request.args[1].numbers[0];
  const double c = chroma * std::cos(hue), s = chroma * std::sin(hue);
  const Matrix matrix = Product(kToRgb, Product({{{value, 0, 0}, {0, c, -s}, {0, s, c}}}, kToYiq));

  Plan plan = PlanOf(Op::kMatrix, request.input);
  RealTypes::Visit(request.input.dtype, [&]<class T>(T) {
    double scale = 1;
    // TensorFlow takes integers to [0, 1] by their largest value, and back by half a level more.
    if constexpr (std::is_integral_v<T>)
      scale += 0.5 / static_cast<double>(std::numeric_limits<T>::max());
    ColorMatrix<Wide<T>> scaled;
    for (int i = 0; i < 3; ++i) {
      for (int j = 0; j < 3; ++j)
        scaled.rows[i][j] =
            static_cast<Wide<T>>(scale * (transposed ? matrix[j][i] : matrix[i][j]));
    }
    plan.params.Append(scaled);
    if constexpr (EpilogueTypes::Has(DTypeOf<T>())) {
      plan.fusible = std::make_shared<ColorMatrixStep>(request.input, scaled);
    }
  });
  return plan;
}

Plan PlanBlending(Op op, const PlanRequest& request, bool quantize) {
  Plan plan = PlanOf(op, request.input);
  plan.params.Append(Blend{request.args[0].numbers[0], quantize});
  return plan;
}

absl::StatusOr<Plan> PlanBlend(const PlanRequest& request) {
  OPWELL_RETURN_IF_ERROR(CheckSpec("image2", *request.args[1].spec, request.input));
  const bool quantize = request.attrs.Bool("quantize");
  Plan plan = PlanBlending(Op::kBlend, request, quantize);
  if (request.input.dtype != DType::kFloat64 || quantize) plan.outputs[0].dtype = DType::kFloat32;
  return plan;
}

absl::StatusOr<Plan> PlanBlendGradient(const PlanRequest& request) {
  Plan plan = PlanBlending(Op::kBlendGradient, request, /*quantize=*/false);
  plan.outputs.push_back(request.input);
  return plan;
}

absl::StatusOr<Plan> PlanSharpness(const PlanRequest& request, Op op) {
  if (request.input.dims[0] < 3 || request.input.dims[1] < 3) {
    return Invalid("the input is ", request.input, "; its height and width must be at least 3");
  }
  return PlanBlending(op, request, op == Op::kSharpness && request.attrs.Bool("quantize"));
}

absl::StatusOr<Plan> PlanAdjustSharpness(const PlanRequest& request) {
  const double factor = request.args[0].numbers[0];
  OPWELL_RETURN_IF_ERROR(CheckGrayOrRgb(request.input));
  OPWELL_RETURN_IF_ERROR(CheckFactor("factor", factor));
  Plan plan = PlanOf(Op::kAdjustSharpness, request.input);
  plan.params.Append(Blend{1 - factor, false});
  return plan;
}

absl::StatusOr<Plan> PlanCutout(const PlanRequest& request, std::span<const double> fill) {
  const TensorSpec& input = request.input;
  const std::span<const int64_t> size = request.attrs.Ints("mask_size");
  if (size[0] % 2 != 0 || size[1] % 2 != 0)
    return Invalid("mask_size is ", ShapeText(size), "; it must be even");
  const std::span<const double> centre = request.args[0].numbers;
  OPWELL_RETURN_IF_ERROR(CheckColour("constant_values", fill, input));
  const auto edge = [&](int axis, double side) {
    const double position = centre[axis] + side * static_cast<double>(size[axis]) / 2;
    return std::clamp(Narrow<int>(position), 0, static_cast<int>(input.dims[axis]));
  };
  const int top = edge(0, -1), left = edge(1, -1);
  return PlanFilledBox(input, /*channels_first=*/false,
                       {top, left, edge(0, 1) - top, edge(1, 1) - left}, fill);
}

absl::StatusOr<Plan> PlanEqualize(const PlanRequest& request) {
  const auto bins = static_cast<int>(request.attrs.Int("bins"));
  Plan plan = PlanOf(Op::kEqualize, request.input);
  plan.params.Append(Levels{bins, request.input.dtype == DType::kBool ? 1 : bins - 1});
  plan.scratch_bytes = request.input.dims[2] * bins * int64_t{sizeof(int32_t)};
  if (plan.scratch_bytes > kItemTensorByteLimit) {
    return Invalid(bins, " bins for each of ", request.input.dims[2],
                   " channels are over the limit of ", BytesText(kItemTensorByteLimit));
  }
  plan.scratch_bytes += sizeof(SliceCounters);
  return plan;
}

OpSchema ColorSchema(std::string name, std::string doc, bool takes_bool,
                     std::vector<ArgSchema> args, std::vector<AttrSchema> attrs = {}) {
  OpSchema schema{std::move(name),
                  std::move(doc),
                  {"height", "width", "channels"},
                  DTypesOf<RealTypes>(),
                  std::move(attrs),
                  std::move(args),
                  {{"images", "The adjusted images, with the same shape as the input."}}};
  if (takes_bool) schema.dtypes.insert(schema.dtypes.begin(), DType::kBool);
  return schema;
}

void AddHsv(OpList& ops) {
  const OpSchema schema = ColorSchema(
      "adjust_hsv_in_yiq",
      "Rotates the hue and scales the saturation and value of RGB images, in YIQ space. Integer "
      "results are clamped to the dtype's range, and float results are not clipped.",
      false,
      {{.name = "delta_hue",
        .doc = "The angle to rotate the hue by, in radians.",
        .default_value = {0}},
       {.name = "scale_saturation",
        .doc = "The factor that multiplies the saturation. A factor of 0 gives a grey image.",
        .default_value = {1}},
       {.name = "scale_value",
        .doc =
            "The factor that multiplies the value (brightness). A factor of 0 gives a black image.",
        .default_value = {1}}});
  ops.push_back({.schema = schema,
                 .plan = [](const PlanRequest& request) { return PlanHsv(request, false); },
                 .fuse = FuseEpilogue});
  ops.push_back({AdjointSchema(schema, Repeatable::kAlways),
                 [](const PlanRequest& request) { return PlanHsv(request, true); }});
}

// Adds `quantize` to the op, and returns the schema of its gradient without it.
OpSchema AddQuantize(OpSchema& schema) {
  OpSchema adjoint = AdjointSchema(schema, Repeatable::kAlways);
  adjoint.doc += " The gradient is computed as if quantize were false.";
  schema.attrs = {{.name = "quantize",
                   .doc = "If true, results are rounded to whole numbers, and clipped to [0, 255] "
                          "when factor is outside (0, 1), as in TensorFlow Addons. Set it to false "
                          "for images with values in [0, 1].",
                   .type = AttrType::kBool,
                   .default_value = true}};
  return adjoint;
}

void AddBlend(OpList& ops) {
  OpSchema schema = ColorSchema(
      "blend",
      "Interpolates linearly between the input and image2. The result is float64 if the input is "
      "float64 and quantize is false, and float32 otherwise.",
      true,
      {{"factor", "The weight of image2. A factor of 0 gives the input, and 1 gives image2."}});
  OpSchema adjoint = AddQuantize(schema);
  adjoint.outputs = {
      {"image1",
       "The gradient with respect to the input of blend, in the same dtype as this op's input."},
      {"image2", "The gradient with respect to image2, in the same dtype as this op's input."}};
  schema.args.push_back({"image2",
                         "The image to blend with. It must have the input's dtype and shape.",
                         ArgKind::kData,
                         {-1, -1, -1}});
  schema.outputs[0].dtype = {{"float32", {{"quantize", true}}}, {opwell::kRealDType}};
  ops.push_back({schema, PlanBlend});
  ops.push_back({adjoint, PlanBlendGradient});
}

void AddSharpness(OpList& ops) {
  OpSchema schema = ColorSchema("sharpness",
                                "Sharpens or blurs images by blending each with a 3x3 blur of "
                                "itself. The outermost pixels are not blurred.",
                                false,
                                {{"factor",
                                  "The amount of sharpening. A factor of 0 gives the blurred "
                                  "image, 1 gives the original, and larger values sharpen."}});
  OpSchema adjust = schema;
  adjust.name = "adjust_sharpness";
  adjust.doc +=
      " Unlike sharpness, it rounds as torchvision does, takes float32 pixels to lie between 0 and "
      "1, and accepts images of any size.";
  adjust.dtypes = DTypesOf<AdjustSharpnessTypes>();
  ops.push_back({std::move(adjust), PlanAdjustSharpness});
  const OpSchema adjoint = AddQuantize(schema);
  ops.push_back(
      {schema, [](const PlanRequest& request) { return PlanSharpness(request, Op::kSharpness); }});
  ops.push_back({adjoint, [](const PlanRequest& request) {
                   return PlanSharpness(request, Op::kSharpnessGradient);
                 }});
}

void AddCutout(OpList& ops) {
  OpSchema schema =
      ColorSchema("cutout", "Fills a rectangle of each image with a constant colour.", true,
                  {{.name = "offset",
                    .doc = "The centre of the rectangle, as [y, x].",
                    .shape = {2},
                    .default_value = {0, 0},
                    .integer = true}},
                  {{.name = "mask_size",
                    .doc = "The height and width of the rectangle. Both must be even.",
                    .type = AttrType::kInts,
                    .length = 2,
                    .min = 0,
                    .max = INT32_MAX}});
  const OpSchema adjoint = AdjointSchema(schema, Repeatable::kAlways);
  schema.args.push_back({.name = "constant_values",
                         .doc = "The fill colour, as one value or one for each channel. It is "
                                "clamped to the range of the image's dtype.",
                         .shape = {-1},
                         .default_value = {0}});
  ops.push_back({schema, [](const PlanRequest& request) {
                   return PlanCutout(request, request.args[1].numbers);
                 }});
  ops.push_back(
      {adjoint, [](const PlanRequest& request) { return PlanCutout(request, std::array{0.0}); }});
}

}  // namespace

void AddOps(OpList& ops) {
  AddHsv(ops);
  AddBlend(ops);
  AddSharpness(ops);
  ops.push_back({ColorSchema("equalize",
                             "Equalizes the histogram of each channel, as Pillow does. Pixel "
                             "values are first truncated to integers.",
                             true, {},
                             {{.name = "bins",
                               .doc = "The number of histogram bins. Levels run from 0 to bins - "
                                      "1, and pixel values outside that range are clamped.",
                               .type = AttrType::kInt,
                               .default_value = 256,
                               .min = 2,
                               .max = 65536}}),
                 PlanEqualize});
  AddCutout(ops);
  AddProgramOps(ops);
  AddMixOps(ops);
}

}  // namespace opwelld::color
