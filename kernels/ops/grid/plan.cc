#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "kernels/core/schemas.h"
#include "kernels/epilogue/fusion.h"
#include "kernels/ops/grid/field.h"
#include "kernels/ops/grid/geometry.h"
#include "kernels/ops/grid/grid.h"

namespace opwelld::grid {
namespace {

constexpr KernelDef kKernel{kKernelName, RunOnCpu};

constexpr double kMaxSigma = 256;

// In the order of the schemas' choices.
enum class TranslateUnits { kPixels, kFractions, kRoundedFractions };
enum class CenterUnits { kPixels, kFractions };
enum class InsetUnits { kPixels, kQuantiles };

// Holds the epilogue that the plan's params end with, or one that does nothing.
class RgbWarp final : public Fusible {
 public:
  explicit RgbWarp(EpilogueBuilder epilogue) : epilogue_(std::move(epilogue)) {}

  std::optional<Plan> Absorb(const Plan& plan, const EpilogueBuilder& next) const override {
    EpilogueBuilder extended = epilogue_;
    if (!extended.Append(next)) return std::nullopt;
    Plan fused{.kernel = plan.kernel,
               .variant = plan.variant,
               .outputs = {extended.Output()},
               .scratch_bytes = plan.scratch_bytes,
               // The warped row is no larger than the epilogue's own.
               .cpu_buffers = {2 * extended.RowBufferBytes(), extended.height},
               .work = plan.work};
    const auto* params = static_cast<const Params*>(plan.params.data());
    fused.params.Reserve(params->epilogue_offset + extended.bytes());
    fused.params.AppendBytes(params, params->epilogue_offset);
    extended.WriteTo(fused.params);
    fused.fusible = std::make_shared<RgbWarp>(std::move(extended));
    return fused;
  }

 private:
  EpilogueBuilder epilogue_;
};

// Checks what all of the family's ops need. The fill is their last argument.
absl::Status CheckRequest(const OpSchema& schema, const PlanRequest& request) {
  const TensorSpec& image = request.input;
  if (image.dims[0] > kMaxSide || image.dims[1] > kMaxSide) {
    return Invalid("the image is ", image, "; its height and width must be at most ", kMaxSide);
  }
  if (request.attrs.Choice<Interpolation>("interpolation") == Interpolation::kBilinear &&
      !BilinearTypes::Has(image.dtype)) {
    return Invalid("the image is ", image.dtype,
                   "; bilinear interpolation takes uint8, uint16, float16, bfloat16 or float32");
  }
  for (size_t i = 0; i < schema.args.size(); ++i) {
    for (const double value : request.args[i].numbers) {
      if (std::abs(value) <= std::numeric_limits<float>::max()) continue;
      return Invalid(schema.args[i].name, " has the value ", value,
                     "; it must be finite, and within the range of float32");
    }
  }
  const std::span<const double> fill = request.args.back().numbers;
  return fill.empty() ? absl::OkStatus() : CheckColour("fill", fill, image);
}

ParamBlock FillOf(std::span<const double> values, DType dtype, Interpolation interpolation) {
  ParamBlock fill;
  for (const double value : values) {
    if (dtype == DType::kBool) fill.Append(value != 0);
    RealTypes::Visit(dtype, [&]<class T>(T) {
      if (interpolation == Interpolation::kNearest) {
        fill.Append(Narrow<T>(std::is_integral_v<T> ? std::nearbyint(value) : value));
      } else if constexpr (std::is_integral_v<T>) {
        const auto most = static_cast<float>(std::numeric_limits<T>::max());
        fill.Append(std::clamp(static_cast<float>(value), 0.0F, most));
      } else {
        fill.Append(static_cast<float>(value));
      }
    });
  }
  while (fill.bytes() % alignof(Params) != 0) fill.Append('\0');
  return fill;
}

absl::StatusOr<Plan> PlanWarp(const PlanRequest& request, const Geometry& geometry,
                              const ParamBlock& field = {}) {
  const TensorSpec& image = request.input;
  const auto interpolation = request.attrs.Choice<Interpolation>("interpolation");
  Plan plan{
      .kernel = &kKernel,
      .variant = BitCast<uint32_t>(warp::VariantOf(image, interpolation)),
      .outputs = {MakeSpec(image.dtype, {geometry.out_height, geometry.out_width, image.dims[2]})},
      .motion = geometry.motion};
  OPWELL_RETURN_IF_ERROR(CheckedBytes(plan.outputs[0]).status());

  constexpr double kZero[] = {0};
  const std::span<const double> given = request.args.back().numbers;
  const ParamBlock fill = FillOf(given.empty() ? kZero : given, image.dtype, interpolation);
  const int64_t bytes = int64_t{sizeof(Params)} + fill.bytes() + field.bytes();
  plan.params.Reserve(bytes);
  plan.params.Append(Params{.grid = geometry.grid,
                            .has_fill = !given.empty(),
                            .fill_per_channel = given.size() > 1,
                            .out_height = static_cast<int>(geometry.out_height),
                            .out_width = static_cast<int>(geometry.out_width),
                            .fill_bytes = static_cast<int>(fill.bytes()),
                            .epilogue_offset = static_cast<int>(bytes)});
  plan.params.AppendBytes(fill.data(), fill.bytes());
  plan.params.AppendBytes(field.data(), field.bytes());
  if (warp::SupportsEpilogue(image)) {
    plan.fusible = std::make_shared<RgbWarp>(EpilogueBuilder(plan.outputs[0]));
  }
  return plan;
}

// The width for axis 0, and the height for axis 1.
double SideOf(const PlanRequest& request, int axis) {
  return static_cast<double>(request.input.dims[1 - axis]);
}

absl::StatusOr<Plan> PlanAffine(const PlanRequest& request) {
  Affine affine{.angle = request.args[0].numbers[0],
                .scale = request.args[2].numbers[0],
                .expands = request.attrs.Bool("expand")};
  if (affine.scale <= 0) return Invalid("scale is ", affine.scale, "; it must be positive");
  const auto units = request.attrs.Choice<TranslateUnits>("translate_units");
  const bool center_is_pixels =
      request.attrs.Choice<CenterUnits>("center_units") == CenterUnits::kPixels;
  for (int axis = 0; axis < 2; ++axis) {
    const double side = SideOf(request, axis);
    double shift = request.args[1].numbers[axis];
    if (units != TranslateUnits::kPixels) {
      // torchvision's shifts are float32, so one that is all but whole is not truncated.
      const auto pixels = static_cast<float>(shift * side);
      shift = units == TranslateUnits::kFractions ? std::trunc(pixels) : std::nearbyint(pixels);
    }
    affine.translate[axis] = shift;
    affine.shear[axis] = request.args[3].numbers[axis];
    affine.center[axis] = request.args[4].numbers[axis] * (center_is_pixels ? 1 : side) - side / 2;
  }
  OPWELL_ASSIGN_OR_RETURN(const Geometry geometry, AffineGeometry(request.input, affine));
  return PlanWarp(request, geometry);
}

absl::StatusOr<Plan> PlanPerspective(const PlanRequest& request) {
  const bool in_pixels = request.attrs.Choice<InsetUnits>("units") == InsetUnits::kPixels;
  const double distortion = request.attrs.Float("distortion_scale");
  if (!(distortion >= 0 && distortion <= 1)) {
    return Invalid("distortion_scale is ", distortion, "; it must be from 0 to 1");
  }
  std::array<Pair, 4> insets;
  for (int i = 0; i < 8; ++i) {
    double inset = request.args[0].numbers[i];
    if (!in_pixels) {
      if (inset < 0 || inset > 1) {
        return Invalid("insets has the value ", inset, "; a quantile must be from 0 to 1");
      }
      const double most = std::floor(distortion * std::floor(SideOf(request, i % 2) / 2));
      inset = std::min(std::floor(inset * (most + 1)), most);
    }
    insets[i / 2][i % 2] = inset;
  }
  if (const auto geometry = PerspectiveGeometry(request.input, insets)) {
    return PlanWarp(request, *geometry);
  }
  if (in_pixels) {
    return Invalid("three corners of the image, which is ", request.input,
                   ", lie on a line before or after insets moves them");
  }
  // A random draw must not fail its batch.
  OPWELL_ASSIGN_OR_RETURN(const Geometry unmoved, AffineGeometry(request.input, {}));
  return PlanWarp(request, unmoved);
}

void AppendGaussian(double sigma, int radius, ParamBlock& params) {
  std::vector<double> weights(2 * radius + 1, 1);
  for (int offset = 1; offset <= radius; ++offset) {
    const double distance = sigma > 0 ? offset / sigma : HUGE_VAL;
    weights[radius - offset] = weights[radius + offset] = std::exp(-distance * distance / 2);
  }
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (const double weight : weights) params.Append(static_cast<float>(weight / total));
}

absl::StatusOr<Plan> PlanElastic(const PlanRequest& request) {
  const double seed = request.args[0].numbers[0];
  const std::span<const double> alpha = request.args[1].numbers, sigma = request.args[2].numbers;
  if (seed < 0 || seed >= 0x1p53) {
    return Invalid("seed is ", seed, "; it must be at least 0, and less than 2^53");
  }
  const int64_t pixels = request.input.dims[0] * request.input.dims[1];
  if (pixels * kFieldBytesPerPixel > kItemTensorByteLimit) {
    return Invalid("the image is ", request.input,
                   "; the scratch memory for its displacements is over the limit of ",
                   BytesText(kItemTensorByteLimit));
  }
  Field field{.seed = static_cast<uint64_t>(seed)};
  for (int axis = 0; axis < 2; ++axis) {
    if (sigma[axis] < 0 || sigma[axis] > kMaxSigma) {
      return Invalid("sigma has the value ", sigma[axis], "; it must be from 0 to ", kMaxSigma);
    }
    field.radii[axis] = static_cast<int>(8 * sigma[axis] + 1) / 2;
    field.scales[axis] = static_cast<float>(alpha[axis] / std::max(SideOf(request, axis), 1.0));
  }
  ParamBlock params;
  params.Append(field);
  for (const int radius : field.radii) {
    for (const double deviation : sigma) AppendGaussian(deviation, radius, params);
  }

  OPWELL_ASSIGN_OR_RETURN(Geometry geometry, AffineGeometry(request.input, {}));
  geometry.grid.mapping = Mapping::kElastic;
  geometry.motion.reset();
  OPWELL_ASSIGN_OR_RETURN(Plan plan, PlanWarp(request, geometry, params));
  plan.scratch_bytes = pixels * kFieldBytesPerPixel;
  plan.work = pixels * 4 * (field.radii[0] + field.radii[1] + 1);
  return plan;
}

AttrSchema Choice(std::string name, std::string doc, std::string by_default,
                  std::vector<std::string> choices) {
  return {std::move(name), std::move(doc), AttrType::kChoice, std::move(by_default),
          std::move(choices)};
}

// Completes a schema with what all of the family's ops share, and adds the op.
void Add(OpList& ops, absl::StatusOr<Plan> (*plan)(const PlanRequest&), const char* interpolation,
         OpSchema schema) {
  schema.input_axes = {"height", "width", "channels"};
  schema.dtypes = DTypesOf<RealTypes>();
  schema.dtypes.push_back(DType::kBool);
  schema.attrs.insert(
      schema.attrs.begin(),
      Choice("interpolation",
             "How a point between pixels is sampled. nearest rounds ties to even. bilinear takes "
             "uint8, uint16, float16, bfloat16 and float32, and rounds integer results.",
             interpolation, {"nearest", "bilinear"}));
  schema.args.push_back(
      {.name = "fill",
       .doc = "The colour outside the image, as one value or one for each channel. It is clamped "
              "to the range of an integer dtype. As in torchvision, bilinear sampling fades the "
              "image's edge to zero, and then fades it again to the fill. An empty list gives "
              "zeros and only the first fade.",
       .shape = {-1},
       .default_value = {0}});
  schema.outputs.resize(1);
  schema.outputs[0].name = "images";
  schema.outputs[0].doc = "The warped images, in the input's dtype.";
  schema.moves_pixels = true;
  ops.push_back({schema, [schema, plan](const PlanRequest& request) -> absl::StatusOr<Plan> {
                   OPWELL_RETURN_IF_ERROR(CheckRequest(schema, request));
                   return plan(request);
                 }});
}

ArgSchema PairArg(std::string name, std::string doc, double by_default) {
  return {std::move(name), std::move(doc), ArgKind::kParameter, {2}, {by_default, by_default}};
}

OpSchema AffineSchema() {
  return {
      .name = "affine",
      .doc =
          "Shears, scales and rotates images about a centre, and then shifts them, with the "
          "conventions and the pixels of torchvision's affine.",
      .attrs = {Choice("translate_units",
                       "The units of translate. Fractions of the width and height become whole "
                       "pixels: fractions truncates them, and rounded_fractions rounds them.",
                       "pixels", {"pixels", "fractions", "rounded_fractions"}),
                Choice("center_units",
                       "The units of center: pixels, or fractions of the width and height.",
                       "fractions", {"pixels", "fractions"}),
                {.name = "expand",
                 .doc = "Whether the output is sized to hold the whole image. That assumes the "
                        "default center, and no shift.",
                 .type = AttrType::kBool,
                 .default_value = false}},
      .args = {{.name = "angle", .doc = "The clockwise angle, in degrees.", .default_value = {0}},
               PairArg("translate",
                       "The shift, as [x, y]. Positive values move the content right and down.", 0),
               {.name = "scale", .doc = "The magnification.", .default_value = {1}},
               PairArg("shear", "The angles of the shears along x and along y, in degrees.", 0),
               PairArg("center",
                       "The point that stays in place, as [x, y] from the top left corner.", 0.5)},
      .outputs = {{.shape = "[unknown, unknown, channels] if expand else input",
                   .axes = {"height", "width", "channels"}}}};
}

OpSchema PerspectiveSchema() {
  return {
      .name = "perspective",
      .doc =
          "Moves the four corners of each image, and warps it to fit them, with the pixels of "
          "torchvision's perspective. The output has the same size as the input.",
      .attrs = {Choice("units",
                       "The units of insets. A quantile from 0 to 1 picks evenly among the whole "
                       "numbers of pixels up to distortion_scale times half the side. Quantiles "
                       "that put three corners on a line leave the image as it is.",
                       "pixels", {"pixels", "quantiles"}),
                {.name = "distortion_scale",
                 .doc = "The largest inset that a quantile gives, relative to half the side.",
                 .default_value = 0.5}},
      .args = {{.name = "insets",
                .doc = "How far each corner moves inwards, as x and y for the top left, the top "
                       "right, the bottom right and the bottom left.",
                .shape = {8}}}};
}

OpSchema ElasticSchema() {
  return {.name = "elastic",
          .doc =
              "Displaces each pixel by smoothed random noise, as torchvision's ElasticTransform "
              "does. Masks can follow it, but boxes and points cannot.",
          .args = {{.name = "seed",
                    .doc = "Decides the noise, together with the image's height and width.",
                    .integer = true},
                   PairArg("alpha",
                           "The strength along x and along y. The noise runs from -alpha / 2 to "
                           "alpha / 2 pixels before it is smoothed.",
                           50),
                   PairArg("sigma",
                           "The standard deviation of the smoothing along x and along y, from 0 "
                           "to 256 pixels.",
                           5)}};
}

}  // namespace

void AddOps(OpList& ops) {
  Add(ops, PlanAffine, "nearest", AffineSchema());
  Add(ops, PlanPerspective, "bilinear", PerspectiveSchema());
  Add(ops, PlanElastic, "bilinear", ElasticSchema());
}

}  // namespace opwelld::grid
