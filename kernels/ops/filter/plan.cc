#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "kernels/core/device.h"
#include "kernels/core/schemas.h"
#include "kernels/ops/filter/filter.h"
#include "kernels/ops/filter/fusion.h"
#include "kernels/ops/filter/linear.h"
#include "kernels/ops/filter/median.h"
#include "kernels/ops/filter/morphology.h"
#include "kernels/ops/filter/morphology_gradient.h"

namespace opwelld::filter {
namespace {

constexpr KernelDef kLinear{kLinearKernel, RunLinearOnCpu};
constexpr KernelDef kMedian{kMedianKernel, RunMedianOnCpu};
constexpr KernelDef kMorphology{kMorphologyKernel, RunMorphologyOnCpu};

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

// For a CPU kernel that keeps `count` rows, with their padding, on each thread.
CpuBuffers PaddedRows(const Window& window, int64_t count, int64_t element_bytes) {
  const int64_t pixels = int64_t{window.across.size} + window.across.taps - 1;
  return {count * pixels * window.channels * element_bytes, window.rows()};
}

int64_t WorkAlongBothAxes(const TensorSpec& input, const Window& window) {
  return ElementsOf(input) * (window.down.taps + window.across.taps);
}

// Also narrows the window to the taps that have weight: the others must not spread a NaN.
std::vector<double> GaussianWeights(Axis& axis, double sigma, double least_weight = 0x1p-100) {
  std::vector<double> weights;
  const int first = -axis.before;
  for (int offset = first; offset < first + axis.taps; ++offset) {
    const double weight = offset == 0 ? 1 : std::exp(-offset * offset / (2 * sigma * sigma));
    if (weight < least_weight) continue;
    if (weights.empty()) axis.before = -offset;
    weights.push_back(weight);
  }
  axis.taps = static_cast<int>(weights.size());
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= total;
  return weights;
}

// What a linear filter does besides weighting its taps.
struct LinearOptions {
  bool gradient = false;
  bool is_mean = false;
  double scale = 1;
  float byte_offset = kByteNudge;
};

template <class T>
void SetConstant(LinearParams& params, Sum<T> constant, const std::vector<double>& down) {
  using Real = Sum<T>;
  Real column = 0;
  for (const double weight : down)
    column = MultiplyAdd(static_cast<Real>(weight), constant, column);
  params.constant = constant;
  params.constant_column = column;
  params.pads_with_bytes = constant == Narrow<uint8_t>(constant);
  // A float type may not hold the value, so a kernel loads ones, and multiplies by it.
  if constexpr (std::is_same_v<T, uint8_t>) params.constant_word = Narrow<uint8_t>(constant);
  if constexpr (std::is_same_v<T, float>) params.constant_word = BitCast<uint32_t>(1.0F);
  if constexpr (!std::is_arithmetic_v<T>) params.constant_word = Narrow<T>(1.0F).bits * 0x10001U;
}

// Whether the filter's own kernel can give its gradient. With a symmetric window, a filter is its
// own adjoint, except that reflected padding needs SeparableParams::weighs_edges.
bool IsSelfAdjoint(const Window& window, DType dtype) {
  const auto is_symmetric = [](const Axis& axis) { return axis.taps == 2 * axis.before + 1; };
  return is_symmetric(window.down) && is_symmetric(window.across) &&
         TilingOf(window, SizeOf(dtype)).width != 0;
}

Plan PlanLinear(const PlanRequest& request, const Window& window, const std::vector<double>& down,
                const std::vector<double>& across, const LinearOptions& options) {
  const bool boolean = request.input.dtype == DType::kBool;
  const DType dtype = boolean ? DType::kUint8 : request.input.dtype;
  const int side = window.down.taps;
  const bool gathers = options.gradient && !IsSelfAdjoint(window, dtype);
  const bool is_tuned = !gathers && FusedTypes::Has(dtype);
  Plan plan{
      .kernel = &kLinear, .variant = VariantOf(dtype, 0, gathers), .outputs = {request.input}};
  LinearParams params{{window, is_tuned ? TilingOf(window, SizeOf(dtype)) : Tiling{}}};
  params.weighs_edges = options.gradient && window.down.padding == Padding::kReflect;
  params.boolean = boolean;
  params.is_mean = options.is_mean;
  params.byte_offset = options.byte_offset;
  params.scale = options.scale;
  RealTypes::Visit(dtype, [&]<class T>(T) {
    using Real = Sum<T>;
    const bool has_constant = !options.gradient && window.down.padding == Padding::kConstant;
    const double constant = has_constant ? request.attrs.Float("constant_values") : 0;
    SetConstant<T>(params, static_cast<Real>(constant), down);
    plan.params.Reserve(sizeof(params) + (down.size() + across.size()) * sizeof(Real));
    plan.params.Append(params);
    for (const auto* weights : {&down, &across}) {
      for (const double weight : *weights) plan.params.Append(static_cast<Real>(weight));
    }
    if (params.tiling.width == 0) {
      plan.scratch_bytes = ElementsOf(request.input) * int64_t{sizeof(Real)};
    }
    const bool groups = options.is_mean && side > kMostUngroupedMeanTaps;
    const int rows = (options.is_mean ? 3 : 2) + (groups ? kRun + 1 + GroupsIn(side) : 0);
    if (!gathers) plan.cpu_buffers = PaddedRows(window, rows, sizeof(Real));
  });
  plan.work = WorkAlongBothAxes(request.input, window);
  if (params.tiling.width != 0 && !boolean && !options.gradient) AllowEpilogue(plan);
  return plan;
}

absl::StatusOr<Plan> PlanMean(const PlanRequest& request, bool gradient) {
  const Window window = WindowOf(request);
  const int height = window.down.taps, width = window.across.taps;
  if (gradient && !IsSelfAdjoint(window, request.input.dtype)) {
    return PlanLinear(request, window, std::vector(height, 1.0 / height),
                      std::vector(width, 1.0 / width), {.gradient = true});
  }
  // With this weight the sum of floats cannot overflow, and the sum of bytes is exact.
  const double weight = 1.0 / std::bit_ceil(static_cast<uint32_t>(height * width));
  return PlanLinear(
      request, window, std::vector(height, weight), std::vector(width, 1.0),
      {.gradient = gradient, .is_mean = true, .scale = 1 / (weight * height * width)});
}

absl::Status CheckSigma(std::span<const double> sigma) {
  if (sigma.empty() || sigma.size() > 2) {
    return Invalid("sigma has ", sigma.size(), " values; it must have 1, or 2 for y and x");
  }
  for (const double value : sigma) {
    if (!(value >= 0)) return Invalid("sigma is ", value, "; it must be 0 or more");
  }
  return absl::OkStatus();
}

absl::StatusOr<Plan> PlanGaussian(const PlanRequest& request, bool gradient) {
  const std::span<const double> sigma = request.args[0].numbers;
  OPWELL_RETURN_IF_ERROR(CheckSigma(sigma));
  Window window = WindowOf(request);
  const std::vector<double> down = GaussianWeights(window.down, static_cast<float>(sigma.front()));
  const std::vector<double> across =
      GaussianWeights(window.across, static_cast<float>(sigma.back()));
  return PlanLinear(request, window, down, across, {.gradient = gradient});
}

absl::StatusOr<Plan> PlanGaussianBlur(const PlanRequest& request) {
  const std::span<const double> sigma = request.args[0].numbers;
  OPWELL_RETURN_IF_ERROR(CheckSigma(sigma));
  const std::span<const int64_t> size = request.attrs.Ints("kernel_size");
  if (size[0] % 2 == 0 || size[1] % 2 == 0)
    return Invalid("kernel_size is ", ShapeText(size), "; it must be odd");
  const auto axis = [&](int index) {
    const auto taps = static_cast<int>(size[index]);
    return Axis{static_cast<int>(request.input.dims[index]), taps, taps / 2, Padding::kReflect};
  };
  Window window{axis(0), axis(1), static_cast<int>(request.input.dims[2])};
  // A lighter tap is below the rounding error of a float32 sum, and a narrower window is faster.
  constexpr double kLeastWeight = 0x1p-24;
  const std::vector<double> down = GaussianWeights(window.down, sigma.front(), kLeastWeight);
  const std::vector<double> across = GaussianWeights(window.across, sigma.back(), kLeastWeight);
  return PlanLinear(request, window, down, across, {.byte_offset = 0.5F});
}

// The dtype of the keys that stand for the elements of `dtype`.
DType KeyDTypeOf(DType dtype) {
  return *std::ranges::find(KeyTypes::kDTypes, SizeOf(dtype), opwell::SizeOf);
}

// The bits of the padding's value in the image's dtype, saturated to its range.
absl::StatusOr<uint64_t> ConstantBitsOf(const PlanRequest& request) {
  const DType dtype = request.input.dtype;
  const double constant = request.attrs.Float("constant_values");
  if (!FloatTypes::Has(dtype) && constant != std::trunc(constant)) {
    return Invalid("constant_values is ", constant, "; for ", dtype, " it must be whole");
  }
  uint64_t bits = constant != 0 && dtype == DType::kBool ? 1 : 0;
  RealTypes::Visit(dtype, [&]<class T>(T) {
    const T value = Narrow<T>(constant);
    std::memcpy(&bits, &value, sizeof(value));
  });
  return bits;
}

// The size of a padded copy of the input. The kernels index it with int, so it has a limit.
absl::StatusOr<int64_t> PaddedBytesOf(const TensorSpec& input, const Window& window) {
  const int64_t bytes = ElementsOf(input) == 0 ? 0 : KeyBytes(window, SizeOf(input.dtype));
  if (bytes <= kItemTensorByteLimit) return bytes;
  return Invalid(input, " with its padding is over the limit of ", BytesText(kItemTensorByteLimit));
}

// An epilogue would not keep the bits of a narrower float's NaN.
bool KeepsBitsInEpilogue(DType dtype) { return dtype == DType::kUint8 || dtype == DType::kFloat32; }

absl::StatusOr<Plan> PlanMedian(const PlanRequest& request, bool gradient) {
  const TensorSpec& input = request.input;
  if (gradient) OPWELL_RETURN_IF_ERROR(CheckSpec("gradient", *request.args[0].spec, input));
  const Window window = WindowOf(request);
  OPWELL_ASSIGN_OR_RETURN(const uint64_t constant, ConstantBitsOf(request));
  OPWELL_ASSIGN_OR_RETURN(const int64_t key_bytes, PaddedBytesOf(input, window));
  const int side = window.down.taps;
  const bool network = !gradient && window.IsOddSquareUpTo(5);
  Plan plan{
      .kernel = &kMedian,
      .variant =
          VariantOf(gradient ? input.dtype : KeyDTypeOf(input.dtype), network ? side : 0, gradient),
      .outputs = {input},
      .scratch_bytes = key_bytes + (gradient ? ElementsOf(input) * int64_t{sizeof(Chosen)} : 0)};
  // Bytes slide a histogram down each column, and the CPU slides a window for any dtype.
  const bool has_histograms = !gradient && SizeOf(input.dtype) == 1;
  const bool is_on_cpu = request.device != nullptr && request.device->info().shares_host_memory;
  const bool ranks = !gradient && SuitsRanking(window, SizeOf(input.dtype));
  const bool slides = has_histograms || network || ranks || (!gradient && is_on_cpu);
  plan.work = slides ? 4 * WorkAlongBothAxes(input, window)
                     : ElementsOf(input) * SelectionCost(window, SizeOf(input.dtype));
  if (has_histograms) OPWELL_RETURN_IF_ERROR(CheckUndividedWork(request, plan.work));
  const uint64_t sign = uint64_t{1} << (8 * SizeOf(input.dtype) - 1);
  const bool is_unsigned = NameOf(input.dtype)[0] == 'u';
  plan.params.Append(MedianParams{{window},
                                  input.dtype,
                                  constant,
                                  is_unsigned ? 0 : sign,
                                  FloatTypes::Has(input.dtype) ? sign - 1 : 0});
  plan.cpu_buffers.threads = window.rows();
  // A larger window takes so long that another pass hardly shows.
  if (network && window.channels <= 4 && KeepsBitsInEpilogue(input.dtype)) AllowEpilogue(plan);
  return plan;
}

enum class Morphology { kDilate, kErode };

KeyCodec<uint64_t> CodecOf(DType dtype, Morphology op) {
  const uint64_t sign = uint64_t{1} << (8 * SizeOf(dtype) - 1);
  KeyCodec<uint64_t> codec{.flip = 0, .negative_flip = 0, .infinity = sign - 1};
  RealTypes::Visit(dtype, [&]<class T>(T) {
    if constexpr (!std::is_unsigned_v<T>) codec.flip = sign;
    if constexpr (!std::is_integral_v<T>) {
      codec.negative_flip = sign - 1;
      codec.infinity = BitCast<KeyFor<T>>(Narrow<T>(std::numeric_limits<float>::infinity()));
    }
  });
  // Reversing the keys' order turns the maximum into the minimum.
  if (op == Morphology::kErode) codec.flip = ~codec.flip;
  return codec;
}

template <Morphology kOp>
absl::StatusOr<Plan> PlanMorphology(const PlanRequest& request, bool gradient) {
  const TensorSpec& input = request.input;
  if (gradient) OPWELL_RETURN_IF_ERROR(CheckSpec("gradient", *request.args[0].spec, input));
  const Window window = WindowOf(request);
  OPWELL_ASSIGN_OR_RETURN(const uint64_t constant, ConstantBitsOf(request));
  OPWELL_RETURN_IF_ERROR(PaddedBytesOf(input, window).status());
  Plan plan{.kernel = &kMorphology,
            .variant = VariantOf(gradient ? input.dtype : KeyDTypeOf(input.dtype), 0, gradient),
            .outputs = {input},
            .scratch_bytes = BytesOf(input)};
  if (gradient) {
    FloatTypes::Visit(input.dtype, [&]<class T>(T) {
      plan.scratch_bytes = ElementsOf(input) * MorphologyGradient<T>::kScratchBytesPerElement;
    });
    plan.work = 2 * WorkAlongBothAxes(input, window);
  } else {
    plan.cpu_buffers = PaddedRows(window, 4, SizeOf(input.dtype));
  }
  const Tiling tiling = gradient ? Tiling{} : TilingOf(window, SizeOf(input.dtype));
  auto word = static_cast<uint32_t>(constant);
  for (int bits = 8 * SizeOf(input.dtype); bits < 32; bits *= 2) word |= word << bits;
  plan.params.Append(MorphologyParams{{window, tiling, word}, CodecOf(input.dtype, kOp), constant});
  if (tiling.width != 0 && KeepsBitsInEpilogue(input.dtype)) AllowEpilogue(plan);
  return plan;
}

OpSchema FilterSchema(std::string name, std::string doc, bool takes_bool) {
  OpSchema schema{
      .name = std::move(name),
      .doc = std::move(doc),
      .input_axes = {"height", "width", "channels"},
      .dtypes = DTypesOf<RealTypes>(),
      .attrs = {{.name = "filter_shape",
                 .doc = "The height and width of the window. A window of even size extends one "
                        "pixel further down and to the right than up and to the left.",
                 .type = AttrType::kInts,
                 .default_value = std::vector<int64_t>{3, 3},
                 .length = 2,
                 .min = 1,
                 .max = kLargestWindow},
                {.name = "padding",
                 .doc = "How the image is extended past its edges. reflect mirrors it without "
                        "repeating the edge pixel, symmetric mirrors it and repeats the edge "
                        "pixel, and constant fills with constant_values.",
                 .type = AttrType::kChoice,
                 .default_value = "reflect",
                 .choices = {"reflect", "symmetric", "constant"}},
                {.name = "constant_values",
                 .doc = "The value of the pixels outside the image when padding is constant.",
                 .default_value = 0.0}},
      .outputs = {{"images", "The filtered images, in the input's dtype."}}};
  if (takes_bool) schema.dtypes.insert(schema.dtypes.begin(), DType::kBool);
  return schema;
}

// Adds the op, and its gradient with the same attributes.
void AddFilter(OpList& ops, const OpSchema& schema,
               absl::StatusOr<Plan> (*plan)(const PlanRequest&, bool), bool is_linear) {
  ops.push_back({schema, [plan](const PlanRequest& request) { return plan(request, false); }});
  ops.push_back({is_linear ? AdjointSchema(schema, Repeatable::kAlways)
                           : GradientSchema(schema, "_gradient", "input", {InputGradientOutput()}),
                 [plan](const PlanRequest& request) { return plan(request, true); }});
}

template <Morphology kOp>
void AddMorphology(OpList& ops, const char* name, const char* extreme) {
  const std::string doc = Text("Replaces each pixel with the ", extreme,
                               " of the rectangular window around it, in each channel separately. "
                               "A NaN in the window gives NaN, and -0 counts as less than +0.");
  AddFilter(ops, FilterSchema(name, doc, true), PlanMorphology<kOp>, /*is_linear=*/false);
  ops.back().schema.doc +=
      Text(" Each output's gradient goes to the first ", extreme,
           " of its window in row-major order, and is dropped if that is constant padding.");
}

}  // namespace

void AddOps(OpList& ops) {
  AddFilter(ops,
            FilterSchema("mean_filter2d",
                         "Replaces each pixel with the mean of the window around it. Integer "
                         "results are truncated.",
                         true),
            PlanMean, /*is_linear=*/true);
  OpSchema gaussian = FilterSchema("gaussian_filter2d",
                                   "Blurs images with a Gaussian kernel that is cut off at the "
                                   "edge of the window. Integer results are truncated.",
                                   true);
  gaussian.args = {{.name = "sigma",
                    .doc = "The standard deviation in pixels, as one value or as [y, x]. A sigma "
                           "of 0 does not blur.",
                    .shape = {-1},
                    .default_value = {1}}};
  AddFilter(ops, gaussian, PlanGaussian, /*is_linear=*/true);
  OpSchema blur = gaussian;
  blur.name = "gaussian_blur";
  blur.doc =
      "Blurs images with a Gaussian kernel, as torchvision does. The image is mirrored at its "
      "edges, without repeating the edge pixel. Unlike gaussian_filter2d, it rounds uint8 results "
      "to nearest.";
  blur.dtypes = DTypesOf<FusedTypes>();
  blur.attrs = {{.name = "kernel_size",
                 .doc = "The height and width of the kernel. Both must be odd.",
                 .type = AttrType::kInts,
                 .length = 2,
                 .min = 1,
                 .max = kLargestWindow}};
  ops.push_back({std::move(blur), PlanGaussianBlur});
  AddFilter(ops,
            FilterSchema("median_filter2d",
                         "Replaces each pixel with the median of the window around it. If the "
                         "window has an even number of pixels, the median is halfway between the "
                         "two middle values, and integer results are truncated.",
                         false),
            PlanMedian, /*is_linear=*/false);
  AddMorphology<Morphology::kDilate>(ops, "dilate", "maximum");
  AddMorphology<Morphology::kErode>(ops, "erode", "minimum");
}

}  // namespace opwelld::filter
