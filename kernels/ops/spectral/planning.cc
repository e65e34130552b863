#include "kernels/ops/spectral/planning.h"

#include <algorithm>
#include <utility>

#include "kernels/core/schemas.h"
#include "kernels/cpu/fft.h"
#include "kernels/ops/spectral/spectral.h"

namespace opwelld::spectral {
namespace {

constexpr KernelDef kKernel{.name = kKernelName, .run_on_cpu = RunOnCpu, .library = kFftLibrary};
constexpr KernelDef kFusedKernel{kFusedKernelName, RunFusedOnCpu};
constexpr int64_t kBufferAlignment = 256;

std::vector<DType> DTypesFor(bool complex) {
  return complex ? std::vector{DType::kComplex64, DType::kComplex128}
                 : std::vector{DType::kFloat32, DType::kFloat64};
}

Box3 BoxOf(std::span<const int64_t> sizes) {
  Box3 box;
  std::ranges::copy(sizes, std::end(box.sizes) - sizes.size());
  return box;
}

absl::Status CheckFits(const char* what, DType dtype, std::vector<int64_t> shape) {
  for (int64_t& size : shape) size = std::max<int64_t>(size, 1);
  const absl::StatusOr<int64_t> bytes = opwell::CheckedBytes(dtype, shape);
  if (bytes.ok() && *bytes <= kItemTensorByteLimit) return absl::OkStatus();
  return Invalid(what, " of ", ShapeText(shape), " are over the limit of ",
                 BytesText(kItemTensorByteLimit), " for one item");
}

// cuFFT needs at most eight times a transform's size, and for small factors about its size. If the
// area is too small for all the transforms at once, they go in pieces of two or more.
int64_t WorkBytes(const FftShape& fft, int64_t count) {
  const bool small_factors = std::ranges::all_of(
      fft.lengths.sizes, [](int length) { return HasOnlyFactorsUpTo(length, 7); });
  const int64_t whole = fft.lengths.volume() * fft.complex_bytes();
  return std::max(count * fft.spectrum().volume() * fft.complex_bytes(),
                  std::min<int64_t>(count, 2) * (small_factors ? 2 : 8) * whole);
}

// Fills in the recipe's buffers, and returns all the scratch that is needed.
int64_t ReserveScratch(Op op, Recipe& recipe) {
  const FftShape& fft = recipe.fft;
  const int64_t lines = int64_t{recipe.rows.count} * recipe.framing.frames;
  // A real side may be misaligned for the library, which only the launch knows.
  const bool in_place = op == Op::kFourier && !fft.reads_real() && !fft.writes_real();
  const bool straight_out = (op == Op::kFourier || op == Op::kAnalysis) && !fft.writes_real() &&
                            recipe.rows.out == fft.out();
  const int64_t band_bytes = op == Op::kLogMelGradient ? fft.complex_bytes() / 2 : 0;
  const int64_t bytes[] = {in_place ? 0 : fft.in_bytes(), straight_out ? 0 : fft.out_bytes(),
                           recipe.mel.bands * band_bytes};
  int64_t total = RoundUp(WorkBytes(fft, lines), kBufferAlignment);
  for (int i = 0; i < 3; ++i) {
    total += recipe.buffer_bytes[i] = RoundUp(lines * bytes[i], kBufferAlignment);
  }
  return total;
}

}  // namespace

bool IsDouble(DType dtype) { return dtype == DType::kFloat64 || dtype == DType::kComplex128; }

absl::StatusOr<Plan> PlanOf(const TensorSpec& input, const Draft& draft) {
  const bool is_double = IsDouble(input.dtype);
  const bool gives_complex =
      (draft.op == Op::kFourier || draft.op == Op::kAnalysis) && draft.kind != FftKind::kToReal;
  const DType dtype = DTypesFor(gives_complex)[is_double ? 1 : 0];
  const std::span<const int64_t> leading = ShapeOf(input).first(input.rank - draft.row_rank);
  std::vector<int64_t> shape(leading.begin(), leading.end());
  int64_t rows = 1;
  for (const int64_t size : leading) rows *= size;
  shape.insert(shape.end(), draft.output_row.begin(), draft.output_row.end());
  if (std::ssize(shape) > kMaxRank) {
    return Invalid("the output would have rank ", shape.size(), "; the limit is ", kMaxRank);
  }
  OPWELL_RETURN_IF_ERROR(CheckFits("the results", dtype, shape));
  std::vector<int64_t> transforms = draft.lengths;
  if (!draft.fused) transforms.insert(transforms.begin(), {rows, draft.recipe.framing.frames});
  OPWELL_RETURN_IF_ERROR(
      CheckFits("the transforms", DTypesFor(true)[is_double ? 1 : 0], transforms));

  Recipe recipe = draft.recipe;
  recipe.fft = {draft.kind, is_double, BoxOf(draft.lengths)};
  recipe.rows = {static_cast<int>(rows),
                 BoxOf(ShapeOf(input).last(draft.row_rank - (draft.input_has_frames ? 1 : 0))),
                 BoxOf(std::span(draft.output_row).subspan(draft.output_has_frames ? 1 : 0))};
  Plan plan{.kernel = &kFusedKernel,
            .variant = static_cast<uint32_t>(draft.lengths.back()),
            .outputs = {MakeSpec(dtype, shape)}};
  if (!draft.fused) {
    plan.kernel = &kKernel;
    plan.variant =
        BitCast<uint32_t>(Variant{draft.op, draft.kind, static_cast<uint16_t>(is_double)});
    plan.scratch_bytes = ReserveScratch(draft.op, recipe);
  }
  const int64_t lines = rows * recipe.framing.frames;
  plan.cpu_buffers = CpuBuffersOf(recipe.fft, lines);
  // A fused transform keeps no frames, so no limit on memory bounds its work.
  if (draft.fused) plan.work = 8 * lines * recipe.fft.lengths.volume();
  // A caller's own filters may be dense.
  plan.work += lines * recipe.mel.weights;
  plan.params.Append(recipe);
  return plan;
}

absl::StatusOr<std::vector<int64_t>> RowOf(const TensorSpec& input, int64_t rank) {
  if (input.rank < rank) {
    return Invalid("the input has shape ", ShapeText(ShapeOf(input)),
                   " for each item; its rank must be at least ", rank);
  }
  return std::vector(input.dims + input.rank - rank, input.dims + input.rank);
}

absl::StatusOr<std::vector<int64_t>> ForwardRowOf(const Attrs& attrs, int64_t rank) {
  const std::span<const int64_t> row = attrs.Ints("input_shape");
  if (std::ssize(row) == rank) return std::vector(row.begin(), row.end());
  return Invalid("input_shape is ", ShapeText(row), "; it must have ", rank, " values");
}

absl::Status CheckIsGradient(const TensorSpec& input, std::span<const int64_t> row) {
  if (input.rank >= std::ssize(row) && std::ranges::equal(ShapeOf(input).last(row.size()), row)) {
    return absl::OkStatus();
  }
  return Invalid("the input is ", input,
                 "; it is the gradient of the forward op's output, so its shape must end in ",
                 ShapeText(row));
}

AttrSchema LengthAttr(std::string name, std::string doc, std::optional<AttrValue> default_value,
                      int64_t most) {
  // One that has a default is a list, so that it can be empty.
  const bool optional = default_value == AttrValue(std::vector<int64_t>());
  return {.name = std::move(name),
          .doc = std::move(doc),
          .type = optional ? AttrType::kInts : AttrType::kInt,
          .default_value = std::move(default_value),
          .length = optional ? 1 : 0,
          .min = 1,
          .max = most};
}

OpSchema SpectralSchema(std::string name, std::string doc, bool takes_complex,
                        std::vector<std::string> input_axes, std::vector<AttrSchema> attrs,
                        opwell::OutputSchema output) {
  input_axes.insert(input_axes.begin(), opwell::kAnyAxes);
  if (!output.shape.empty()) output.axes.insert(output.axes.begin(), opwell::kAnyAxes);
  output.name = "output";
  return {.name = std::move(name),
          .doc = std::move(doc),
          .input_axes = std::move(input_axes),
          .dtypes = DTypesFor(takes_complex),
          .attrs = std::move(attrs),
          .outputs = {std::move(output)}};
}

void AddLinearOp(OpList& ops, OpSchema schema, bool gives_complex,
                 const std::function<absl::StatusOr<Plan>(const PlanRequest&, bool)>& plan) {
  OpSchema adjoint = AdjointSchema(schema, Repeatable::kAlways);
  adjoint.dtypes = DTypesFor(gives_complex);
  opwell::OutputSchema &output = schema.outputs[0], &gradient = adjoint.outputs[0];
  gradient.doc =
      "The gradient with respect to the forward op's input, with that input's shape and dtype.";
  if (adjoint.dtypes != schema.dtypes) {
    output.dtype = {{gives_complex ? opwell::kComplexDType : opwell::kRealDType}};
    gradient.dtype = {{gives_complex ? opwell::kRealDType : opwell::kComplexDType}};
  }
  if (!output.shape.empty()) {
    AttrSchema& shape = adjoint.attrs.emplace_back(InputShapeAttr());
    shape.doc = "The sizes of the forward op's input along the axes that it transforms.";
    shape.length = 0;
    adjoint.input_axes = output.axes;
    gradient.axes = schema.input_axes;
    const bool keeps_rank = output.axes.size() == schema.input_axes.size();
    gradient.shape =
        Text("[*input[:-", keeps_rank ? "len(input_shape)" : Text(output.axes.size() - 1),
             "], *input_shape]");
  }
  for (const bool is_adjoint : {false, true}) {
    ops.push_back({.schema = is_adjoint ? adjoint : schema,
                   .plan = [=](const PlanRequest& request) { return plan(request, is_adjoint); },
                   .library = kFftLibrary});
  }
}

void AddOps(OpList& ops) {
  AddFourierOps(ops);
  AddCosineOps(ops);
  AddFramedOps(ops);
  AddWhisperOp(ops);
}

}  // namespace opwelld::spectral
