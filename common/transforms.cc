#include "opwell/transforms.h"

#include <algorithm>
#include <cmath>

namespace opwell {

FlatTransform AngleToTransform(float radians, int64_t height, int64_t width) {
  // Rounding the double result gives the same float with every maths library.
  const auto c = static_cast<float>(std::cos(double{radians}));
  const auto s = static_cast<float>(std::sin(double{radians}));
  const float w = static_cast<float>(width) - 1;
  const float h = static_cast<float>(height) - 1;
  return {c, -s, (w - (c * w - s * h)) / 2, s, c, (h - (s * w + c * h)) / 2, 0, 0};
}

FlatTransform TranslationToTransform(float dx, float dy) { return {1, 0, -dx, 0, 1, -dy, 0, 0}; }

FlatTransform ComposeTransforms(std::span<const FlatTransform> transforms) {
  TransformMatrix product = {1, 0, 0, 0, 1, 0, 0, 0, 1};
  for (const FlatTransform& transform : transforms) {
    const TransformMatrix left = product;
    const TransformMatrix right = FlatToMatrix(transform);
    for (size_t row = 0; row < 9; row += 3) {
      for (size_t column = 0; column < 3; ++column) {
        product[row + column] = left[row] * right[column] + left[row + 1] * right[3 + column] +
                                left[row + 2] * right[6 + column];
      }
    }
  }
  return MatrixToFlat(product);
}

TransformMatrix FlatToMatrix(const FlatTransform& transform) {
  TransformMatrix matrix;
  std::copy(transform.begin(), transform.end(), matrix.begin());
  matrix.back() = 1;
  return matrix;
}

FlatTransform MatrixToFlat(const TransformMatrix& matrix) {
  FlatTransform transform;
  for (size_t i = 0; i < transform.size(); ++i) transform[i] = matrix[i] / matrix.back();
  return transform;
}

}  // namespace opwell
