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

enum class Indexing { kRowColumn, kColumnRow };

struct SplineFit {
  // 2 is the thin-plate spline.
  int64_t order = 2;
  double regularization_weight = 0;
};

// Both are [count, points, 2], of (y, x).
struct ControlPoints {
  TensorList source, dest;
  // Points along each edge that stay in place.
  int64_t boundary_points = 0;
};

struct PatchGrid {
  ImageSize size;
  ImageSize stride = {1, 1};
  ImageSize rate = {1, 1};
  // One patch for each stride, with zeros beyond the image; otherwise only those that fit.
  bool padded = false;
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

// `flow` is [count, height or 1, width or 1, 2], of (dy, dx).
Step DenseImageWarp(TensorList flow);
// `points` is [count, points, 2].
Step InterpolateBilinear(TensorList points, Indexing indexing = Indexing::kRowColumn);
// `warp` is [count, ..., 2], of (x, y).
Step Resampler(TensorList warp);
// Its input is the query points: [count, points, axes].
Step InterpolateSpline(TensorList train_points, TensorList train_values, const SplineFit& fit = {});
// Its outputs are "images" and "flow".
Step SparseImageWarp(ControlPoints points, const SplineFit& fit = {});
Step ExtractPatches(const PatchGrid& grid);

Step MeanFilter(const FilterWindow& window = {});
Step GaussianFilter(std::vector<Sigma> sigmas, const FilterWindow& window = {});
Step MedianFilter(const FilterWindow& window = {});

Step AdjustHsvInYiq(const std::vector<HsvChange>& changes);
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

// Gradients are made from the step that they are of, and take floats. Each item has its own, also
// for a parameter that the items share.

// Of a step that is linear in its input. The new step's input is the gradient for that one's
// output. `input_size` is needed by InterpolateBilinear, Resampler, ExtractPatches and a Transform
// that resizes.
Step InputGradient(Step forward, std::optional<ImageSize> input_size = std::nullopt);

// The new step's input is that of `forward`, and `gradient` is for its output. It gives the
// gradient for:
//   Transform, Rotate, Translate                     the matrix, angle or shift
//   DenseImageWarp, InterpolateBilinear, Resampler   the flow or the points
//   InterpolateSpline                                "query_points", "train_points", "train_values"
//   MedianFilter, LogMelSpectrogram                  the input
Step GradientAtInput(Step forward, TensorList gradient);

// Of SparseImageWarp: from the gradient for its flow, those for "source" and "dest".
Step ControlPointGradient(Step forward);

}  // namespace steps
}  // namespace opwell
