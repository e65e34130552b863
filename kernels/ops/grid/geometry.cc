#include "kernels/ops/grid/geometry.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/core/matrix3.h"

namespace opwelld::grid {
namespace {

using Corners = std::array<Pair, 4>;

Pair SidesOf(const TensorSpec& image) {
  return {static_cast<double>(image.dims[1]), static_cast<double>(image.dims[0])};
}

// `backward` maps the (x, y) of an output pixel to input pixels, which this scales to half sides.
Grid GridOf(const Motion& backward, Pair sides, Pair first_pixel, Mapping mapping) {
  Grid grid{.left = static_cast<float>(first_pixel[0]),
            .top = static_cast<float>(first_pixel[1]),
            .mapping = mapping};
  for (int i = 0; i < 3; ++i) {
    grid.a[i] = static_cast<float>(backward[i]) / static_cast<float>(sides[0] / 2);
    grid.b[i] = static_cast<float>(backward[3 + i]) / static_cast<float>(sides[1] / 2);
    grid.c[i] = static_cast<float>(backward[6 + i]);
  }
  return grid;
}

// From output to input, both relative to their middles. The forward map shears along x and then
// along y, scales and rotates, all about the centre, and then translates.
Motion BackwardMatrix(const Affine& affine) {
  constexpr double kDegree = std::numbers::pi / 180;
  const double angle = affine.angle * kDegree, shear_y = affine.shear[1] * kDegree;
  const double slope = std::tan(affine.shear[0] * kDegree);
  // The forward map's columns, without the scale. Their determinant is 1.
  const Pair first = {std::cos(angle - shear_y) / std::cos(shear_y),
                      std::sin(angle - shear_y) / std::cos(shear_y)};
  const Pair second = {-(first[0] * slope + std::sin(angle)), std::cos(angle) - first[1] * slope};
  Motion m = {second[1], -second[0], 0, -first[1], first[0], 0, 0, 0, 1};
  for (int axis = 0; axis < 2; ++axis) {
    double* row = &m[3 * axis];
    row[0] /= affine.scale;
    row[1] /= affine.scale;
    row[2] = affine.center[axis] - row[0] * (affine.center[0] + affine.translate[0]) -
             row[1] * (affine.center[1] + affine.translate[1]);
  }
  return m;
}

// The whole pixels that the image's corners span along an axis, after `m`. As in torchvision, the
// arithmetic is float32, and an edge that is within 1e-4 of a pixel's counts as being on it.
float SpanAfter(const Motion& m, Pair sides, int axis) {
  const auto entry = [&](int i) { return static_cast<float>(m[3 * axis + i]); };
  const float reach = std::abs(entry(0) * static_cast<float>(sides[0] / 2)) +
                      std::abs(entry(1) * static_cast<float>(sides[1] / 2));
  const auto edge = [&](float offset) {
    return std::trunc((offset + entry(2) + static_cast<float>(sides[axis] / 2)) * 1e4F) * 1e-4F;
  };
  return std::ceil(edge(reach)) - std::floor(edge(-reach));
}

Pair ExpandedSides(const Affine& affine, const Motion& backward, const Motion& forward,
                   Pair sides) {
  const bool only_rotates = affine.scale == 1 && affine.shear == Pair{};
  if (only_rotates && affine.center == Pair{} && std::fmod(affine.angle, 90) == 0) {
    return std::fmod(affine.angle, 180) == 0 ? sides : Pair{sides[1], sides[0]};
  }
  // torchvision, which expands only rotations, measures the backward one.
  const Motion& m = only_rotates ? backward : forward;
  return {SpanAfter(m, sides, 0), SpanAfter(m, sides, 1)};
}

// Twice the signed area of a triangle.
double Turn(Pair a, Pair b, Pair c) {
  return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]);
}

// Maps the three axes of homogeneous space to the first three corners, and (1, 1, 1) to the fourth.
std::optional<Motion> BasisOf(const Corners& corners) {
  if (Turn(corners[0], corners[1], corners[2]) == 0) return std::nullopt;
  Motion basis;
  for (int i = 0; i < 3; ++i) {
    const double weight = Turn(corners[3], corners[(i + 1) % 3], corners[(i + 2) % 3]);
    if (weight == 0) return std::nullopt;
    basis[i] = weight * corners[i][0];
    basis[3 + i] = weight * corners[i][1];
    basis[6 + i] = weight;
  }
  return basis;
}

// The same map, with a last entry of 1 if it can have one.
Motion Normalized(Motion m) {
  const double divisor = m[8] != 0 ? m[8] : std::hypot(m[6], m[7]);
  for (double& entry : m) entry /= divisor;
  return m;
}

}  // namespace

absl::StatusOr<Geometry> AffineGeometry(const TensorSpec& image, const Affine& affine) {
  const Pair sides = SidesOf(image);
  const Motion backward = BackwardMatrix(affine);
  const std::optional<Motion> forward = matrix3::Inverse(backward);
  if (!forward) return Invalid("scale, shear and translate give a map that cannot be inverted");
  const Pair out = affine.expands ? ExpandedSides(affine, backward, *forward, sides) : sides;
  if (!(out[0] <= kMaxSide && out[1] <= kMaxSide)) {
    return Invalid("expand gives a height of ", out[1], " and a width of ", out[0],
                   "; each must be at most ", kMaxSide);
  }
  const Motion to_middle = matrix3::Shift(-sides[0] / 2, -sides[1] / 2);
  return Geometry{GridOf(backward, sides, {(1 - out[0]) / 2, (1 - out[1]) / 2}, Mapping::kAffine),
                  static_cast<int64_t>(out[1]), static_cast<int64_t>(out[0]),
                  matrix3::Product(matrix3::Shift(out[0] / 2, out[1] / 2),
                                   matrix3::Product(*forward, to_middle))};
}

std::optional<Geometry> PerspectiveGeometry(const TensorSpec& image, const Corners& insets) {
  const Pair sides = SidesOf(image);
  const double right = sides[0] - 1, bottom = sides[1] - 1;
  const Corners start = {{{0, 0}, {right, 0}, {right, bottom}, {0, bottom}}};
  Corners end = start;
  for (int i = 0; i < 4; ++i) {
    end[i][0] += i == 0 || i == 3 ? insets[i][0] : -insets[i][0];
    end[i][1] += i < 2 ? insets[i][1] : -insets[i][1];
  }
  const std::optional<Motion> to_start = BasisOf(start), to_end = BasisOf(end);
  if (!to_start || !to_end) return std::nullopt;
  const std::optional<Motion> from_end = matrix3::Inverse(*to_end);
  if (!from_end) return std::nullopt;
  const Motion backward = Normalized(matrix3::Product(*to_start, *from_end));
  const std::optional<Motion> forward = matrix3::Inverse(backward);
  if (!forward) return std::nullopt;
  return Geometry{GridOf(backward, sides, {0.5, 0.5}, Mapping::kPerspective), image.dims[0],
                  image.dims[1], Normalized(*forward)};
}

}  // namespace opwelld::grid
