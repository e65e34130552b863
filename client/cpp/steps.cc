#include "opwell/steps.h"

#include <string>
#include <utility>

#include "client/cpp/step_args.h"

namespace opwell::steps {
namespace {

Shape PairOf(ImageSize size) { return {size.height, size.width}; }

Step Sampled(std::string op, const std::string& arg, TensorList geometry,
             const Sampling& sampling) {
  constexpr std::array kInterpolations = {"nearest", "bilinear"};
  constexpr std::array kFillModes = {"constant", "nearest", "reflect", "wrap", "periodic"};
  return {std::move(op),
          {{"interpolation", kInterpolations[static_cast<size_t>(sampling.interpolation)]},
           {"fill_mode", kFillModes[static_cast<size_t>(sampling.fill_mode)]},
           {"fill_value", sampling.fill_value}},
          {{arg, std::move(geometry)}}};
}

Step Replacing(std::string op, const std::string& arg, TensorList geometry,
               std::vector<double> replace) {
  return {.op = std::move(op),
          .args = {{arg, std::move(geometry)}, {"replace", Shared(std::move(replace))}}};
}

Step Filter(std::string op, const FilterWindow& window,
            std::map<std::string, TensorList> args = {}) {
  constexpr std::array kPaddings = {"reflect", "symmetric", "constant"};
  return {std::move(op),
          {{"filter_shape", PairOf(window.size)},
           {"padding", kPaddings[static_cast<size_t>(window.padding)]},
           {"constant_values", window.constant_value}},
          std::move(args)};
}

}  // namespace

Step Transform(std::vector<FlatTransform> transforms, const Sampling& sampling,
               std::optional<ImageSize> output_size) {
  Step step = Sampled("transform", "transforms", Floats(std::move(transforms)), sampling);
  if (output_size) step.attrs["output_shape"] = PairOf(*output_size);
  return step;
}

Step Rotate(std::vector<float> angles, const Sampling& sampling) {
  return Sampled("rotate", "angles", Floats(std::move(angles)), sampling);
}

Step Translate(std::vector<Shift> translations, const Sampling& sampling) {
  return Sampled("translate", "translations", Floats(std::move(translations)), sampling);
}

Step TranslateXy(std::vector<Shift> translate_to, std::vector<double> replace) {
  return Replacing("translate_xy", "translate_to", Floats(std::move(translate_to)),
                   std::move(replace));
}

Step ShearX(std::vector<float> levels, std::vector<double> replace) {
  return Replacing("shear_x", "level", Floats(std::move(levels)), std::move(replace));
}

Step ShearY(std::vector<float> levels, std::vector<double> replace) {
  return Replacing("shear_y", "level", Floats(std::move(levels)), std::move(replace));
}

Step DenseImageWarp(TensorList flow) {
  return {.op = "dense_image_warp", .args = {{"flow", std::move(flow)}}};
}

Step InterpolateBilinear(TensorList points, Indexing indexing) {
  return {"interpolate_bilinear",
          {{"indexing", indexing == Indexing::kRowColumn ? "ij" : "xy"}},
          {{"query_points", std::move(points)}}};
}

Step Resampler(TensorList warp) { return {.op = "resampler", .args = {{"warp", std::move(warp)}}}; }

Step InterpolateSpline(TensorList train_points, TensorList train_values, const SplineFit& fit) {
  return {"interpolate_spline",
          {{"order", fit.order}, {"regularization_weight", fit.regularization_weight}},
          {{"train_points", std::move(train_points)}, {"train_values", std::move(train_values)}}};
}

Step SparseImageWarp(ControlPoints points, const SplineFit& fit) {
  return {"sparse_image_warp",
          {{"interpolation_order", fit.order},
           {"regularization_weight", fit.regularization_weight},
           {"num_boundary_points", points.boundary_points}},
          {{"source_control_point_locations", std::move(points.source)},
           {"dest_control_point_locations", std::move(points.dest)}}};
}

Step ExtractPatches(const PatchGrid& grid) {
  return {"extract_patches",
          {{"sizes", PairOf(grid.size)},
           {"strides", PairOf(grid.stride)},
           {"rates", PairOf(grid.rate)},
           {"padding", grid.padded ? "same" : "valid"}}};
}

Step MeanFilter(const FilterWindow& window) { return Filter("mean_filter2d", window); }

Step GaussianFilter(std::vector<Sigma> sigmas, const FilterWindow& window) {
  return Filter("gaussian_filter2d", window, {{"sigma", Floats(std::move(sigmas))}});
}

Step MedianFilter(const FilterWindow& window) { return Filter("median_filter2d", window); }

Step AdjustHsvInYiq(const std::vector<HsvChange>& changes) {
  const auto each = [&](float HsvChange::*member) {
    std::vector<float> values;
    values.reserve(changes.size());
    for (const HsvChange& change : changes) values.push_back(change.*member);
    return Floats(std::move(values));
  };
  return {.op = "adjust_hsv_in_yiq",
          .args = {{"delta_hue", each(&HsvChange::delta_hue)},
                   {"scale_saturation", each(&HsvChange::scale_saturation)},
                   {"scale_value", each(&HsvChange::scale_value)}}};
}

Step Blend(TensorList image2, std::vector<float> factors, bool quantize) {
  return {"blend",
          {{"quantize", quantize}},
          {{"image2", std::move(image2)}, {"factor", Floats(std::move(factors))}}};
}

Step Sharpness(std::vector<float> factors, bool quantize) {
  return {"sharpness", {{"quantize", quantize}}, {{"factor", Floats(std::move(factors))}}};
}

Step Equalize(int64_t bins) { return {"equalize", {{"bins", bins}}}; }

Step Cutout(ImageSize mask_size, std::vector<Pixel> centres, std::vector<double> fill) {
  const Shape centres_shape = {std::ssize(centres), 2};
  return {"cutout",
          {{"mask_size", PairOf(mask_size)}},
          {{"offset", Owning(DType::kInt32, centres_shape, std::move(centres))},
           {"constant_values", Shared(std::move(fill))}}};
}

Step EuclideanDistTransform(DType dtype) {
  return {"euclidean_dist_transform", {{"dtype", NameOf(dtype)}}};
}

Step ConnectedComponents() { return {"connected_components"}; }

Step InputGradient(Step forward, std::optional<ImageSize> input_size) {
  // None of these has a bearing on the gradient.
  for (const char* name : {"replace", "constant_values", "image2"}) forward.args.erase(name);
  for (const char* name : {"output_shape", "quantize"}) forward.attrs.erase(name);
  if (input_size) forward.attrs["input_shape"] = PairOf(*input_size);
  forward.op += "_gradient";
  return forward;
}

Step GradientAtInput(Step forward, TensorList gradient) {
  constexpr std::array<std::pair<const char*, const char*>, 6> kNouns = {{
      {"transform", "_matrix"},
      {"rotate", "_angle"},
      {"translate", "_shift"},
      {"dense_image_warp", "_flow"},
      {"interpolate_bilinear", "_points"},
      {"resampler", "_warp"},
  }};
  for (const auto& [op, noun] : kNouns) {
    if (forward.op == op) forward.op += noun;
  }
  forward.op += "_gradient";
  forward.attrs.erase("output_shape");
  forward.args["gradient"] = std::move(gradient);
  return forward;
}

Step ControlPointGradient(Step forward) {
  forward.op += "_points_gradient";
  return forward;
}

}  // namespace opwell::steps
