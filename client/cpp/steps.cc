#include "opwell/steps.h"

#include <memory>
#include <string>
#include <utility>

namespace opwell::steps {
namespace {

template <class Value>
TensorList Owning(DType dtype, const Shape& shape, std::vector<Value> values) {
  const auto owner = std::make_shared<std::vector<Value>>(std::move(values));
  return {*Tensor::Wrap(dtype, shape, owner->data(), owner)};
}

// A parameter whose items are floats, or structs of them.
template <class Value>
TensorList Floats(std::vector<Value> items) {
  Shape shape = {std::ssize(items)};
  if constexpr (!std::is_same_v<Value, float>)
    shape.push_back(sizeof(Value) / SizeOf(DType::kFloat32));
  return Owning(DType::kFloat32, shape, std::move(items));
}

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
  const Shape shape = {1, std::ssize(replace)};
  return {.op = std::move(op),
          .args = {{arg, std::move(geometry)},
                   {"replace", Owning(DType::kFloat64, shape, std::move(replace))}}};
}

Step Filter(std::string op, const FilterWindow& window,
            std::map<std::string, TensorList> args = {}) {
  constexpr std::array kPaddings = {"reflect", "symmetric", "constant"};
  return {std::move(op),
          {{"filter_shape", Shape{window.size.height, window.size.width}},
           {"padding", kPaddings[static_cast<size_t>(window.padding)]},
           {"constant_values", window.constant_value}},
          std::move(args)};
}

}  // namespace

Step Transform(std::vector<FlatTransform> transforms, const Sampling& sampling,
               std::optional<ImageSize> output_size) {
  Step step = Sampled("transform", "transforms", Floats(std::move(transforms)), sampling);
  if (output_size) step.attrs["output_shape"] = Shape{output_size->height, output_size->width};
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

Step MeanFilter(const FilterWindow& window) { return Filter("mean_filter2d", window); }

Step GaussianFilter(std::vector<Sigma> sigmas, const FilterWindow& window) {
  return Filter("gaussian_filter2d", window, {{"sigma", Floats(std::move(sigmas))}});
}

Step MedianFilter(const FilterWindow& window) { return Filter("median_filter2d", window); }

Step MeanFilterGradient(const FilterWindow& window) {
  return Filter("mean_filter2d_gradient", window);
}

Step GaussianFilterGradient(std::vector<Sigma> sigmas, const FilterWindow& window) {
  return Filter("gaussian_filter2d_gradient", window, {{"sigma", Floats(std::move(sigmas))}});
}

Step MedianFilterGradient(TensorList gradient, const FilterWindow& window) {
  return Filter("median_filter2d_gradient", window, {{"gradient", std::move(gradient)}});
}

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

Step AdjustHsvInYiqGradient(const std::vector<HsvChange>& changes) {
  Step step = AdjustHsvInYiq(changes);
  step.op += "_gradient";
  return step;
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
  const Shape centres_shape = {std::ssize(centres), 2}, fill_shape = {1, std::ssize(fill)};
  return {"cutout",
          {{"mask_size", Shape{mask_size.height, mask_size.width}}},
          {{"offset", Owning(DType::kInt32, centres_shape, std::move(centres))},
           {"constant_values", Owning(DType::kFloat64, fill_shape, std::move(fill))}}};
}

Step EuclideanDistTransform(DType dtype) {
  return {"euclidean_dist_transform", {{"dtype", NameOf(dtype)}}};
}

Step ConnectedComponents() { return {"connected_components"}; }

}  // namespace opwell::steps
