// Typed steps for the built-in ops. Images are [count, height, width, channels]. A list of
// parameters has one entry for each image, or a single one that they share.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "opwell/request.h"
#include "opwell/transforms.h"

namespace opwell {

enum class Interpolation { kNearest, kBilinear };
enum class FillMode { kConstant, kNearest, kReflect, kWrap, kPeriodic };

struct Sampling {
  Interpolation interpolation = Interpolation::kNearest;
  FillMode fill_mode = FillMode::kConstant;
  double fill_value = 0;
};

struct ImageSize {
  int64_t height, width;
};

enum class Padding { kReflect, kSymmetric, kConstant };

struct FilterWindow {
  ImageSize size = {3, 3};
  Padding padding = Padding::kReflect;
  double constant_value = 0;
};

struct HsvChange {
  // In radians.
  float delta_hue = 0;
  float scale_saturation = 1;
  float scale_value = 1;
};

struct Pixel {
  int32_t y, x;
};

struct Sigma {
  float y, x;
};

// Pixels to the right, and down.
struct Shift {
  float dx, dy;
};

namespace steps {

Step Transform(std::vector<FlatTransform> transforms, const Sampling& sampling = {},
               std::optional<ImageSize> output_size = std::nullopt);
// Radians, counter-clockwise.
Step Rotate(std::vector<float> angles, const Sampling& sampling = {});
Step Translate(std::vector<Shift> translations, const Sampling& sampling = {});

// These take the nearest pixel. `replace` is for those uncovered: one value, or one per channel.
Step TranslateXy(std::vector<Shift> translate_to, std::vector<double> replace);
Step ShearX(std::vector<float> levels, std::vector<double> replace);
Step ShearY(std::vector<float> levels, std::vector<double> replace);

Step MeanFilter(const FilterWindow& window = {});
Step GaussianFilter(std::vector<Sigma> sigmas, const FilterWindow& window = {});
Step MedianFilter(const FilterWindow& window = {});

// The input of these two is the gradient for the filter's output.
Step MeanFilterGradient(const FilterWindow& window = {});
Step GaussianFilterGradient(std::vector<Sigma> sigmas, const FilterWindow& window = {});
// The input of this one is the filter's, and `gradient` is for the filter's output.
Step MedianFilterGradient(TensorList gradient, const FilterWindow& window = {});

Step AdjustHsvInYiq(const std::vector<HsvChange>& changes);
// Its input is the gradient for that op's output.
Step AdjustHsvInYiqGradient(const std::vector<HsvChange>& changes);
// `quantize` rounds to whole numbers, as TensorFlow Addons does; turn it off for images in [0, 1].
Step Blend(TensorList image2, std::vector<float> factors, bool quantize = true);
Step Sharpness(std::vector<float> factors, bool quantize = true);
Step Equalize(int64_t bins = 256);
// `fill` is one value, or one per channel.
Step Cutout(ImageSize mask_size, std::vector<Pixel> centres, std::vector<double> fill = {0});

// Of uint8 masks. `dtype` is float16, float32 or float64.
Step EuclideanDistTransform(DType dtype = DType::kFloat32);
// Of [count, height, width], or of one channel. Its outputs are "labels" and "count".
Step ConnectedComponents();

}  // namespace steps
}  // namespace opwell
