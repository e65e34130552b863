// Arithmetic on the 3x3 matrices that plans report as their Motion.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "kernels/core/op.h"

namespace opwelld::matrix3 {

inline Motion Shift(double x, double y) { return {1, 0, x, 0, 1, y, 0, 0, 1}; }

// The matrix that applies `right` and then `left`.
inline Motion Product(const Motion& left, const Motion& right) {
  Motion product{};
  for (int i = 0; i < 9; ++i) {
    for (int k = 0; k < 3; ++k) product[i] += left[i - i % 3 + k] * right[3 * k + i % 3];
  }
  return product;
}

// Returns nullopt if the matrix is singular or not finite.
inline std::optional<Motion> Inverse(const Motion& m) {
  const auto at = [&](int row, int column) { return m[row % 3 * 3 + column % 3]; };
  Motion inverse;
  for (int i = 0; i < 9; ++i) {
    const int row = i % 3 + 1, column = i / 3 + 1;
    inverse[i] =
        at(row, column) * at(row + 1, column + 1) - at(row, column + 1) * at(row + 1, column);
  }
  const double determinant = m[0] * inverse[0] + m[1] * inverse[3] + m[2] * inverse[6];
  for (double& entry : inverse) entry /= determinant;
  if (!std::ranges::all_of(inverse, [](double x) { return std::isfinite(x); })) return std::nullopt;
  return inverse;
}

}  // namespace opwelld::matrix3
