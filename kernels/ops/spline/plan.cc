#include <algorithm>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "kernels/core/schemas.h"
#include "kernels/ops/sample/sample.h"
#include "kernels/ops/spline/fit.h"
#include "kernels/ops/spline/passes.h"
#include "kernels/ops/spline/spline.h"

namespace opwelld::spline {
namespace {

constexpr KernelDef kKernel{kKernelName, RunOnCpu};
// A fit takes the cube of this in time, and 128 MiB.
constexpr int64_t kMostCentres = 4096;
constexpr int64_t kMostAxes = 256;
constexpr char kSource[] = "source_control_point_locations",
               kDest[] = "dest_control_point_locations";

using SplineTypes = ElementTypes<float, double>;

double RoundingOf(DType dtype) {
  return dtype == DType::kFloat32 ? std::numeric_limits<float>::epsilon()
                                  : std::numeric_limits<double>::epsilon();
}

absl::Status CheckCentreCount(const char* name, int64_t centres, int64_t axes) {
  if (centres <= axes) {
    return Invalid(name, " are singular: there are ", centres, ", and ", axes, " axes need ",
                   axes + 1, " or more");
  }
  if (centres <= kMostCentres) return absl::OkStatus();
  return Invalid(name, " have a total of ", centres, " points; the limit is ", kMostCentres);
}

// All but the outputs and the host stage.
absl::StatusOr<Plan> PlanOf(Task task, DType dtype, Params params) {
  const bool gradient = task == Task::kInterpolateGradient || task == Task::kWarpGradient;
  Plan plan{.kernel = &kKernel,
            .variant = BitCast<uint32_t>(Variant{static_cast<uint16_t>(dtype), task}),
            .staged = MakeSpec(DType::kFloat64, {params.model.size(gradient)}),
            .host_scratch_bytes = FitScratchBytes(params.model)};
  // Each pair of a query and a term takes a distance, a basis function and a sum over the channels.
  // A gradient takes them again for each axis.
  const double pairs = static_cast<double>(params.queries) * params.model.terms();
  const double work = pairs * (4.0 + params.sum_columns()) * (gradient ? 1 + params.model.axes : 1);
  plan.work = static_cast<int64_t>(std::min(work, 0x1p40));
  // As many as keep the scratch near the size of the values.
  const int64_t values = int64_t{params.queries} * params.model.channels;
  params.strands = static_cast<int>(std::clamp<int64_t>(values / params.sum_size(), 1, 1024));
  if (gradient) plan.scratch_bytes = params.scratch_bytes();
  if (plan.scratch_bytes > kItemTensorByteLimit) {
    return Invalid("the gradient needs ", BytesText(plan.scratch_bytes),
                   " of scratch memory; the limit is ", BytesText(kItemTensorByteLimit));
  }
  plan.params.Append(params);
  return plan;
}

std::span<double> TablesOf(const TensorView& staged) {
  return {static_cast<double*>(staged.data), static_cast<size_t>(ElementsOf(*staged.spec))};
}

void CopyAsDoubles(const TensorView& from, double* to) {
  SplineTypes::Visit(from.spec->dtype, [&]<class T>(T) {
    std::copy_n(static_cast<const T*>(from.data), ElementsOf(*from.spec), to);
  });
}

absl::StatusOr<Plan> PlanInterpolation(const PlanRequest& request, Task task) {
  const TensorSpec &queries = request.input, &points = *request.args[0].spec;
  const TensorSpec& values = *request.args[1].spec;
  for (const auto& [name, spec] : {std::pair("train_points", points), {"train_values", values}}) {
    if (spec.rank != 2 || !SplineTypes::Has(spec.dtype)) {
      return Invalid(name, " is ", spec,
                     " for each item; it must be float32 or float64, of rank 2");
    }
  }
  const int64_t centres = points.dims[0], axes = points.dims[1], channels = values.dims[1];
  if (values.dims[0] != centres || queries.dims[1] != axes) {
    return Invalid("train_points is ", points, ", train_values ", values, " and the queries ",
                   queries, "; they must be [n, d], [n, k] and [m, d]");
  }
  if (axes < 1 || axes > kMostAxes) {
    return Invalid("the points have ", axes, " axes; they must have from 1 to ", kMostAxes);
  }
  OPWELL_RETURN_IF_ERROR(CheckCentreCount("train_points", centres, axes));

  const Model model{static_cast<int>(centres), static_cast<int>(axes), static_cast<int>(channels),
                    static_cast<int>(request.attrs.Int("order"))};
  OPWELL_ASSIGN_OR_RETURN(
      Plan plan,
      PlanOf(task, queries.dtype, {model, static_cast<int>(queries.dims[0]), 0, model.centres}));
  plan.outputs = {MakeSpec(queries.dtype, {queries.dims[0], channels})};
  if (task == Task::kInterpolateGradient) {
    OPWELL_RETURN_IF_ERROR(CheckSpec("gradient", *request.args[2].spec, plan.outputs[0]));
    plan.outputs = {queries, points, values};
    for (TensorSpec& output : plan.outputs) output.dtype = queries.dtype;
  }
  const FitOptions options{request.attrs.Float("regularization_weight"), RoundingOf(points.dtype),
                           "train_points"};
  plan.host_stage = [=](std::span<const TensorView> inputs, const TensorView& staged,
                        HostContext& context) {
    const std::span<double> tables = TablesOf(staged);
    CopyAsDoubles(inputs[1], tables.data());
    CopyAsDoubles(inputs[2], tables.data() + model.coefficients_at());
    return Fit(model, options, tables, context);
  };
  return plan;
}

// The border of a lattice with `steps` cells a side.
void AddBoundary(const TensorSpec& image, int64_t steps, std::vector<double>& points) {
  const auto at = [&](int axis, int64_t step) {
    return static_cast<double>((image.dims[axis] - 1) * step) / static_cast<double>(steps);
  };
  for (int64_t step = 0; step < steps; ++step) {
    points.insert(points.end(), {0, at(1, step), at(0, step), at(1, steps), at(0, steps),
                                 at(1, step + 1), at(0, step + 1), 0});
  }
}

absl::StatusOr<Plan> PlanWarp(const PlanRequest& request, Task task) {
  const TensorSpec& image = request.input;
  const ArgValue &source = request.args[0], &dest = request.args[1];
  const int64_t given = dest.spec->dims[0], boundary = request.attrs.Int("num_boundary_points");
  if (source.spec->dims[0] != given) {
    return Invalid(kSource, " has ", source.spec->dims[0], " points, and ", kDest, " has ", given);
  }
  OPWELL_RETURN_IF_ERROR(sample::CheckHasCell(image));
  OPWELL_RETURN_IF_ERROR(CheckCentreCount(kDest, given + 4 * boundary, 2));
  const DType flow_dtype = image.dtype == DType::kFloat64 ? image.dtype : DType::kFloat32;
  const TensorSpec flow = MakeSpec(flow_dtype, {image.dims[0], image.dims[1], 2});

  const Model model{static_cast<int>(given + 4 * boundary), 2, 2,
                    static_cast<int>(request.attrs.Int("interpolation_order"))};
  const Params params{model, static_cast<int>(image.dims[0] * image.dims[1]),
                      static_cast<int>(image.dims[1]), static_cast<int>(given)};
  OPWELL_ASSIGN_OR_RETURN(Plan plan, PlanOf(task, image.dtype, params));
  plan.outputs = {image, flow};
  if (task == Task::kWarpGradient) {
    OPWELL_RETURN_IF_ERROR(CheckSpec("the input", image, flow));
    plan.outputs.assign(2, MakeSpec(flow_dtype, {given, 2}));
  }

  const std::vector<double> moved(dest.numbers.begin(), dest.numbers.end());
  std::vector<double> motions(2 * given);
  for (int64_t i = 0; i < 2 * given; ++i) motions[i] = dest.numbers[i] - source.numbers[i];
  const FitOptions options{
      request.attrs.Float("regularization_weight"), RoundingOf(dest.spec->dtype),
      boundary > 0 ? "the dest points and the boundary points after them" : kDest};
  plan.host_stage = [=](std::span<const TensorView>, const TensorView& staged,
                        HostContext& context) {
    std::vector<double> known = moved;
    AddBoundary(image, boundary, known);
    known.insert(known.end(), motions.begin(), motions.end());
    known.resize(2 * model.coefficients_at());
    std::ranges::copy(known, TablesOf(staged).begin());
    return Fit(model, options, TablesOf(staged), context);
  };
  return plan;
}

std::vector<AttrSchema> FitAttrs(std::string order_name) {
  return {{.name = std::move(order_name),
           .doc = "The order of the spline, which is the power of the distance in its radial basis "
                  "function. Order 2 is the thin-plate spline.",
           .type = AttrType::kInt,
           .default_value = 2,
           .min = -32,
           .max = 32},
          {.name = "regularization_weight",
           .doc = "The amount of smoothing. With a weight above 0, the spline need not pass "
                  "through the points. For order 1 its sign is the opposite of SciPy's smoothing "
                  "parameter, as in TensorFlow Addons.",
           .default_value = 0.0}};
}

void Add(OpList& ops, OpSchema schema, absl::StatusOr<Plan> (*plan)(const PlanRequest&, Task),
         Task task) {
  ops.push_back({std::move(schema), [=](const PlanRequest& request) { return plan(request, task); },
                 /*has_host_stage=*/true});
}

void AddInterpolation(OpList& ops) {
  const OpSchema interpolation{
      .name = "interpolate_spline",
      .doc =
          "Fits a polyharmonic spline to the training points in float64, and evaluates it at the "
          "query points, which are the op's input.",
      .input_axes = {"query points", "axes"},
      .dtypes = DTypesOf<SplineTypes>(),
      .attrs = FitAttrs("order"),
      .args =
          {{"train_points",
            Text(
                "The points to fit the spline to, with shape [points, axes]. There may be at most ",
                kMostCentres, " points."),
            ArgKind::kData,
            {-1, -1}},
           {"train_values",
            "The values at train_points, with shape [points, channels].",
            ArgKind::kData,
            {-1, -1}}},
      .outputs = {{.name = "values",
                   .doc = "The spline's values, in the input's dtype.",
                   .shape = "[input[0], train_values[1]]",
                   .axes = {"query points", "channels"}}}};
  Add(ops, interpolation, PlanInterpolation, Task::kInterpolate);
  Add(ops,
      GradientSchema(
          interpolation, "_gradient", "input and both its arguments",
          {{"query_points", "The gradient with respect to the query points, in the input's dtype."},
           {.name = "train_points",
            .doc = "The gradient with respect to train_points, in that argument's shape and the "
                   "input's dtype.",
            .shape = "train_points",
            .axes = {"points", "axes"}},
           {.name = "train_values",
            .doc = "The gradient with respect to train_values, in that argument's shape and the "
                   "input's dtype.",
            .shape = "train_values",
            .axes = {"points", "channels"}}}),
      PlanInterpolation, Task::kInterpolateGradient);
}

void AddWarp(OpList& ops) {
  OpSchema warp{
      .name = "sparse_image_warp",
      .doc =
          "Warps images so that a few control points move to new positions. A spline interpolates "
          "the motion of all other pixels.",
      .input_axes = {"height", "width", "channels"},
      .dtypes = DTypesOf<FloatTypes>(),
      .attrs = FitAttrs("interpolation_order"),
      .args = {{.name = kSource,
                .doc = "The position of each control point in the input, as (y, x).",
                .shape = {-1, 2}},
               {.name = kDest,
                .doc = "The position of each control point in the output, as (y, x).",
                .shape = {-1, 2}}},
      .outputs = {{"images", "The warped images, in the input's dtype."},
                  {.name = "flow",
                   .doc = "The flow field that gives the same warp with dense_image_warp. It is "
                          "float64 for a float64 input, and float32 otherwise.",
                   .dtype = {{opwell::kRealDType}},
                   .shape = "[height, width, 2]",
                   .axes = {"height", "width", "2"}}}};
  warp.attrs.push_back({.name = "num_boundary_points",
                        .doc = "The number of extra control points along each edge that stay in "
                               "place. A value of 1 fixes only the corners.",
                        .type = AttrType::kInt,
                        .default_value = 0,
                        .min = 0,
                        .max = kMostCentres / 4});
  OpSchema forward = warp;
  forward.moves_pixels = true;
  Add(ops, std::move(forward), PlanWarp, Task::kWarp);
  warp.doc = Text("Computes the gradients of ", warp.name,
                  " with respect to its control points. This op's input is the gradient with "
                  "respect to the flow. ",
                  RepeatabilityText(Repeatable::kAlways),
                  " The gradient ops of dense_image_warp give the gradients with respect to the "
                  "flow and the image.");
  warp.name += "_points_gradient";
  warp.dtypes = DTypesOf<SplineTypes>();
  warp.outputs = {
      {"source", "The gradient with respect to the source points, in the input's dtype."},
      {"dest", "The gradient with respect to the destination points, in the input's dtype."}};
  for (opwell::OutputSchema& output : warp.outputs) {
    output.shape = Text("[len(", kSource, "), 2]");
    output.axes = {"points", "2"};
  }
  Add(ops, warp, PlanWarp, Task::kWarpGradient);
}

}  // namespace

void AddOps(OpList& ops) {
  AddInterpolation(ops);
  AddWarp(ops);
}

}  // namespace opwelld::spline
