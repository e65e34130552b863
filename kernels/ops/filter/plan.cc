#include <cmath>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "kernels/core/schemas.h"
#include "kernels/ops/filter/filter.h"
#include "kernels/ops/filter/linear.h"
#include "kernels/ops/filter/median.h"

namespace opwelld::filter {
namespace {

constexpr KernelDef kLinear{kLinearKernel, RunLinearOnCpu};
constexpr KernelDef kMedian{kMedianKernel, RunMedianOnCpu};
// A tap's number must fit 16 bits.
constexpr int kLargestWindow = 255;

Window WindowOf(const PlanRequest& request) {
  const auto axis = [&](int index) {
    const auto taps = static_cast<int>(request.attrs.Ints("filter_shape")[index]);
    return Axis{static_cast<int>(request.input.dims[index]), taps, (taps - 1) / 2,
                request.attrs.Choice<Padding>("padding")};
  };
  return {axis(0), axis(1), static_cast<int>(request.input.dims[2])};
}

uint32_t VariantOf(DType dtype, int side, bool gradient) {
  return BitCast<uint32_t>(Variant{static_cast<uint8_t>(dtype), static_cast<uint8_t>(side),
                                   static_cast<uint16_t>(gradient)});
}

std::vector<double> BoxWeights(const Axis& axis) {
  std::vector<double> weights(axis.taps, 1.0 / axis.taps);
  return weights;
}

// Also narrows the window to the taps that have weight: the others must not spread a NaN.
std::vector<double> GaussianWeights(Axis& axis, double sigma) {
  std::vector<double> weights;
  const int first = -axis.before;
  for (int offset = first; offset < first + axis.taps; ++offset) {
    const double weight = offset == 0 ? 1 : std::exp(-offset * offset / (2 * sigma * sigma));
    if (weight < 0x1p-100) continue;
    if (weights.empty()) axis.before = -offset;
    weights.push_back(weight);
  }
  axis.taps = static_cast<int>(weights.size());
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= total;
  return weights;
}

Plan PlanLinear(const PlanRequest& request, const Window& window, const std::vector<double>& down,
                const std::vector<double>& across, bool gradient) {
  const bool boolean = request.input.dtype == DType::kBool;
  const DType dtype = boolean ? DType::kUint8 : request.input.dtype;
  const int side = window.down.taps;
  const bool fused = !gradient && std::ranges::count(FusedTypes::kDTypes, dtype) > 0 &&
                     window.channels <= kMostFusedChannels && window.across.taps == side &&
                     side % 2 == 1 && side >= 3 && side <= kLargestFusedSide;
  Plan plan{.kernel = &kLinear,
            .variant = VariantOf(dtype, fused ? side : 0, gradient),
            .outputs = {request.input}};
  RealTypes::Visit(dtype, [&]<class T>(T) {
    using Real = Sum<T>;
    const auto constant = static_cast<Real>(gradient ? 0 : request.attrs.Float("constant_values"));
    Real column = 0;
    for (const double weight : down)
      column = MultiplyAdd(static_cast<Real>(weight), constant, column);
    plan.params.Append(LinearParams{window, boolean, constant, column});
    for (const auto* weights : {&down, &across}) {
      for (const double weight : *weights) plan.params.Append(static_cast<Real>(weight));
    }
    if (!fused) plan.scratch_bytes = ElementsOf(request.input) * int64_t{sizeof(Real)};
  });
  return plan;
}

absl::StatusOr<Plan> PlanMean(const PlanRequest& request, bool gradient) {
  const Window window = WindowOf(request);
  return PlanLinear(request, window, BoxWeights(window.down), BoxWeights(window.across), gradient);
}

absl::StatusOr<Plan> PlanGaussian(const PlanRequest& request, bool gradient) {
  const std::span<const double> sigma = request.args[0].numbers;
  if (sigma.empty() || sigma.size() > 2) {
    return Invalid("sigma has ", sigma.size(), " values; it must have 1, or 2 for y and x");
  }
  for (const double value : sigma) {
    if (!(value >= 0)) return Invalid("sigma is ", value, "; it must be 0 or more");
  }
  Window window = WindowOf(request);
  const std::vector<double> down = GaussianWeights(window.down, static_cast<float>(sigma.front()));
  const std::vector<double> across =
      GaussianWeights(window.across, static_cast<float>(sigma.back()));
  return PlanLinear(request, window, down, across, gradient);
}

absl::StatusOr<Plan> PlanMedian(const PlanRequest& request, bool gradient) {
  const TensorSpec& input = request.input;
  if (gradient) OPWELL_RETURN_IF_ERROR(CheckSpec("gradient", *request.args[0].spec, input));
  const double constant = request.attrs.Float("constant_values");
  if (input.dtype < DType::kFloat16 && constant != std::trunc(constant)) {
    return Invalid("constant_values is ", constant, "; for ", input.dtype, " it must be whole");
  }
  MedianParams params{WindowOf(request), input.dtype};
  RealTypes::Visit(input.dtype, [&]<class T>(T) {
    const T value = Narrow<T>(constant);
    std::memcpy(&params.constant, &value, sizeof(value));
  });
  const Window& window = params.window;
  const bool empty = ElementsOf(input) == 0;
  const int64_t key_bytes = empty ? 0 : KeyBytes(window, SizeOf(input.dtype));
  if (key_bytes > kItemTensorByteLimit) {
    return Invalid(input, " with its padding is over the limit of ",
                   BytesText(kItemTensorByteLimit));
  }
  const int side = window.down.taps;
  const bool network = !gradient && window.across.taps == side && (side == 3 || side == 5);
  const DType key = *std::ranges::find(KeyTypes::kDTypes, SizeOf(input.dtype), opwell::SizeOf);
  Plan plan{
      .kernel = &kMedian,
      .variant = VariantOf(gradient ? input.dtype : key, network ? side : 0, gradient),
      .outputs = {input},
      .scratch_bytes = key_bytes + (gradient ? ElementsOf(input) * int64_t{sizeof(Chosen)} : 0)};
  plan.params.Append(params);
  return plan;
}

OpSchema FilterSchema(std::string name, std::string doc, bool takes_bool) {
  OpSchema schema{
      .name = std::move(name),
      .doc = std::move(doc),
      .input_axes = {"height", "width", "channels"},
      .dtypes = DTypesOf<RealTypes>(),
      .attrs = {{.name = "filter_shape",
                 .doc = "Height and width. An even window reaches further right and down.",
                 .type = AttrType::kInts,
                 .default_value = std::vector<int64_t>{3, 3},
                 .length = 2,
                 .min = 1,
                 .max = kLargestWindow},
                {.name = "padding",
                 .doc = "What lies beyond the image: a mirror image without the edge pixel, one "
                        "with it, or constant_values.",
                 .type = AttrType::kChoice,
                 .default_value = "reflect",
                 .choices = {"reflect", "symmetric", "constant"}},
                {.name = "constant_values", .doc = "For constant padding.", .default_value = 0.0}},
      .outputs = {{"images", "The filtered images, in the input's dtype."}}};
  if (takes_bool) schema.dtypes.insert(schema.dtypes.begin(), DType::kBool);
  return schema;
}

// Adds the op, and its gradient with the same attributes.
void AddFilter(OpList& ops, const OpSchema& schema,
               absl::StatusOr<Plan> (*plan)(const PlanRequest&, bool), bool is_linear) {
  ops.push_back({schema, [plan](const PlanRequest& request) { return plan(request, false); }});
  ops.push_back({is_linear ? AdjointSchema(schema, Repeatable::kAlways)
                           : GradientSchema(schema, "_gradient", "input",
                                            {{"gradient", "In the input's dtype."}}),
                 [plan](const PlanRequest& request) { return plan(request, true); }});
}

}  // namespace

void AddOps(OpList& ops) {
  AddFilter(
      ops,
      FilterSchema("mean_filter2d", "Averages a window about each pixel. Integers truncate.", true),
      PlanMean, /*is_linear=*/true);
  OpSchema gaussian =
      FilterSchema("gaussian_filter2d",
                   "Blurs with a Gaussian that is cut to the window. Integers truncate.", true);
  gaussian.args = {{.name = "sigma",
                    .doc = "In pixels: one value, or [y, x]. 0 changes nothing.",
                    .shape = {-1},
                    .default_value = {1}}};
  AddFilter(ops, gaussian, PlanGaussian, /*is_linear=*/true);
  AddFilter(ops,
            FilterSchema("median_filter2d",
                         "Takes the median of a window about each pixel. For an even area that is "
                         "halfway between the two middle values; integers truncate.",
                         false),
            PlanMedian, /*is_linear=*/false);
}

}  // namespace opwelld::filter
