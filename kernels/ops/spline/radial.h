// The radial basis function, of a squared distance. It calls no maths library but for the square
// root, so it is the same on every device, and it has no branch within a loop, so it vectorises.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/core/element.h"

namespace opwelld::spline {

// TensorFlow Addons' floor under the root and the logarithm.
inline constexpr double kLeastSquaredDistance = 1e-10;

// ln(x) / 2, for a positive, normal x.
OPWELL_HOST_DEVICE double HalfLog(double x) {
  // x = m 2^k, with m between the square roots of a half and two.
  constexpr uint64_t kRootHalf = 0x3FE6A09E667F3BCD, kMantissa = (uint64_t{1} << 52) - 1;
  const uint64_t bits = BitCast<uint64_t>(x) + (BitCast<uint64_t>(1.0) - kRootHalf);
  const double k = BitCast<double>(BitCast<uint64_t>(0x1p52) | bits >> 52) - (0x1p52 + 1023);
  const auto m = BitCast<double>((bits & kMantissa) + kRootHalf);
  // ln(m) / 2 = s + s^3 / 3 + s^5 / 5 + ...
  const double s = (m - 1) / (m + 1), square = s * s;
  double series = 0;
  OPWELL_UNROLL
  for (int power = 19; power > 1; power -= 2) series = (series + 1.0 / power) * square;
  constexpr double kHalfLogOfTwo = 0.34657359027997265471;
  return k * kHalfLogOfTwo + (s + s * series);
}

// r^(order / 2), times ln(r) / 2 if the order is even.
template <int kLanes>
OPWELL_HOST_DEVICE void Radial(int order, const double (&r)[kLanes], double (&phi)[kLanes]) {
  double floored[kLanes];
  for (int l = 0; l < kLanes; ++l) {
    floored[l] = r[l] < kLeastSquaredDistance ? kLeastSquaredDistance : r[l];
  }
  if (order % 2 != 0) {
    for (int l = 0; l < kLanes; ++l) phi[l] = sqrt(floored[l]);
  } else {
    for (int l = 0; l < kLanes; ++l) phi[l] = HalfLog(floored[l]);
  }
  const bool exact_at_zero = order == 2 || order == 4;
  for (int power = 0; power < order >> 1; ++power) {
    for (int l = 0; l < kLanes; ++l) phi[l] *= exact_at_zero ? r[l] : floored[l];
  }
  for (int power = 0; power > order >> 1; --power) {
    for (int l = 0; l < kLanes; ++l) phi[l] /= floored[l];
  }
}

OPWELL_HOST_DEVICE double Radial(int order, double r) {
  const double one[1] = {r};
  double phi[1];
  Radial(order, one, phi);
  return phi[0];
}

// What a point's offset from the centre is multiplied by to give the function's gradient there.
OPWELL_HOST_DEVICE double RadialSlope(int order, double r) {
  if (r < kLeastSquaredDistance) return order == 2 ? 2 * HalfLog(kLeastSquaredDistance) : 0;
  const double from_power = order * Radial(order, r) / r;
  return order % 2 != 0 ? from_power : from_power + Radial(order - 1, r) / sqrt(r);
}

template <class A, class B>
OPWELL_HOST_DEVICE double SquaredDistance(const A& a, const B& b, int axes) {
  double sum = 0;
  for (int axis = 0; axis < axes; ++axis) sum += (a[axis] - b[axis]) * (a[axis] - b[axis]);
  return sum;
}

}  // namespace opwelld::spline
