#include <string>
#include <utility>
#include <vector>

#include "kernels/core/schemas.h"
#include "kernels/ops/sample/passes.h"
#include "kernels/ops/sample/sample.h"

namespace opwelld::sample {
namespace {

constexpr KernelDef kKernel{kKernelName, RunOnCpu};

struct Form {
  // kRowColumn stands for either order, as the attribute says.
  Points kind;
  // Of the argument.
  std::string name;
};

absl::Status CheckPoints(const Form& form, const TensorSpec& image, const TensorSpec& points) {
  if (!FloatTypes::Has(points.dtype)) {
    return Invalid(form.name, " is ", points.dtype,
                   "; it must be floats (float16, bfloat16, float32 or float64)");
  }
  const auto fits = [&](int axis) {
    return points.dims[axis] == 1 || points.dims[axis] == image.dims[axis];
  };
  std::string wanted;
  if (form.kind == Points::kFlow && !(points.rank == 3 && fits(0) && fits(1))) {
    wanted = ShapeText({{image.dims[0], image.dims[1], 2}}) +
             ", or 1 along either of the first two axes";
  } else if (form.kind == Points::kRowColumn && points.rank != 2) {
    wanted = "[points, 2]";
  } else if (points.rank == 0 || points.dims[points.rank - 1] != 2) {
    wanted = "2 along its last axis";
  } else {
    return form.kind == Points::kColumnRowOverZeros ? absl::OkStatus() : CheckHasCell(image);
  }
  return Invalid(form.name, " has shape ", ShapeText(ShapeOf(points)),
                 " for each item; it must be ", wanted);
}

// The forward op's input, as the image gradient must work it out.
absl::StatusOr<TensorSpec> ImageBehind(const Form& form, const PlanRequest& request) {
  const TensorSpec& gradient = request.input;
  if (form.kind == Points::kFlow) return gradient;
  if (gradient.rank == 0) return Invalid("the input is a scalar; its last axis must be channels");
  const std::span<const int64_t> size = request.attrs.Ints("input_shape");
  const TensorSpec image =
      MakeSpec(gradient.dtype, {size[0], size[1], gradient.dims[gradient.rank - 1]});
  OPWELL_RETURN_IF_ERROR(CheckedBytes(image).status());
  return image;
}

absl::StatusOr<Plan> PlanTask(const Form& form, Task task, const PlanRequest& request) {
  TensorSpec image = request.input;
  if (task == Task::kImageGradient) {
    OPWELL_ASSIGN_OR_RETURN(image, ImageBehind(form, request));
  }
  const TensorSpec& points = *request.args[0].spec;
  OPWELL_RETURN_IF_ERROR(CheckPoints(form, image, points));
  TensorSpec values = form.kind == Points::kFlow ? image : points;
  values.dtype = image.dtype;
  values.dims[values.rank - 1] = image.dims[2];

  const bool swapped = form.kind == Points::kRowColumn && request.attrs.Int("indexing") == 1;
  const Variant variant{static_cast<uint16_t>(image.dtype), task,
                        swapped ? Points::kColumnRow : form.kind};
  Plan plan{.kernel = &kKernel, .variant = BitCast<uint32_t>(variant), .outputs = {values}};
  if (task == Task::kImageGradient) {
    OPWELL_RETURN_IF_ERROR(CheckSpec("the input", request.input, values));
    plan.outputs = {image};
    plan.scratch_bytes = BytesOfSums(image);
  } else if (task == Task::kPointGradient) {
    OPWELL_RETURN_IF_ERROR(CheckSpec("gradient", *request.args[1].spec, values));
    plan.outputs[0].dtype = points.dtype;
    plan.outputs[0].dims[values.rank - 1] = 2;
  }
  return plan;
}

// Adds the op and its two gradients.
void AddSampler(OpList& ops, Points kind, OpSchema schema, const std::string& points_noun) {
  schema.input_axes = {"height", "width", "channels"};
  schema.dtypes = DTypesOf<FloatTypes>();
  const auto add = [&, form = Form{kind, schema.args[0].name}](OpSchema of_task, Task task) {
    ops.push_back({std::move(of_task), [form, task](const PlanRequest& request) {
                     return PlanTask(form, task, request);
                   }});
  };
  OpSchema forward = schema;
  forward.moves_pixels = true;
  add(std::move(forward), Task::kSample);

  OpSchema adjoint = AdjointSchema(schema, Repeatable::kOnCpu);
  OpSchema for_points = GradientSchema(
      schema, "_" + points_noun + "_gradient", schema.args[0].name,
      {{.name = "gradient",
        .doc =
            "The gradient with respect to the two coordinates of each sampled point, in the "
            "coordinates' dtype. At an integer coordinate, it is the slope towards the next pixel.",
        .dtype = {{schema.args[0].name}},
        .shape = "[height, width, 2]",
        .axes = {"height", "width", "2"}}});
  if (kind != Points::kFlow) {
    adjoint.input_axes = {};
    adjoint.attrs.push_back(InputShapeAttr());
    adjoint.outputs[0].shape = "[*input_shape, input[-1]]";
    adjoint.outputs[0].axes = schema.input_axes;
    for_points.args.back().shape = {-1, -1};
    for_points.outputs[0].shape = schema.args[0].name;
    for_points.outputs[0].axes = {"points", "2"};
  }
  add(std::move(adjoint), Task::kImageGradient);
  add(std::move(for_points), Task::kPointGradient);
}

}  // namespace

absl::Status CheckHasCell(const TensorSpec& image) {
  if (image.dims[0] >= 2 && image.dims[1] >= 2) return absl::OkStatus();
  return Invalid("the image is ", image, "; its height and width must be at least 2");
}

void AddOps(OpList& ops) {
  AddSampler(ops, Points::kFlow,
             {.name = "dense_image_warp",
              .doc = "Warps images by a per-pixel flow field, with bilinear interpolation. Points "
                     "outside the image take the value at the nearest edge.",
              .args = {{"flow",
                        "The flow field: (dy, dx) pairs with shape [height, width, 2], in any "
                        "float dtype. Output pixel (y, x) is sampled at (y - dy, x - dx). A height "
                        "or width of 1 is broadcast.",
                        ArgKind::kData,
                        {-1, -1, 2}}},
              .outputs = {{"images", "The warped images, in the input's dtype."}}},
             "flow");
  AddSampler(
      ops, Points::kRowColumn,
      {.name = "interpolate_bilinear",
       .doc = "Samples an image at a list of points, with bilinear interpolation. Points outside "
              "the image take the value at the nearest edge.",
       .attrs = {{.name = "indexing",
                  .doc =
                      "The order of a point's coordinates: ij means (y, x), and xy means (x, y).",
                  .type = AttrType::kChoice,
                  .default_value = "ij",
                  .choices = {"ij", "xy"}}},
       .args = {{"query_points",
                 "The points to sample, with shape [points, 2], in any float dtype.",
                 ArgKind::kData,
                 {-1, 2}}},
       .outputs = {{.name = "values",
                    .doc = "The samples, in the input's dtype.",
                    .shape = "[query_points[0], channels]",
                    .axes = {"points", "channels"}}}},
      "points");
  AddSampler(ops, Points::kColumnRowOverZeros,
             {.name = "resampler",
              .doc = "Samples an image at an array of points, with bilinear interpolation. Pixels "
                     "outside the image count as zero.",
              .args = {{"warp",
                        "The points to sample: (x, y) pairs with shape [..., 2], in any float "
                        "dtype. There may be any number of leading axes.",
                        ArgKind::kData,
                        {-1, 2}}},
              .outputs = {{.name = "values",
                           .doc = "The samples, in the input's dtype. Their shape is that of warp, "
                                  "with the last axis replaced by the channels.",
                           .shape = "[*warp[:-1], channels]",
                           .axes = {opwell::kAnyAxes, "points", "channels"}}}},
             "warp");
}

}  // namespace opwelld::sample
