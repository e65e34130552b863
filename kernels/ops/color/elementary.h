// Elementary functions made of IEEE operations alone. Unlike a maths library's, they give the same
// bits on every device. They have no branches, so loops over them vectorise.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/core/element.h"

namespace opwelld::color {

inline constexpr double kLn2 = 0.693147180559945309417;

// As `condition ? a : b`. On a CPU it uses a mask, because GCC turns several choices on one
// condition into branches, and then cannot vectorise the loop.
OPWELL_HOST_DEVICE float Select(bool condition, float a, float b) {
#if OPWELL_ON_GPU
  return condition ? a : b;
#else
  const uint32_t mask = 0 - static_cast<uint32_t>(condition);
  return BitCast<float>((BitCast<uint32_t>(a) & mask) | (BitCast<uint32_t>(b) & ~mask));
#endif
}

// For `value` in [+0, 2^23), or NaN.
OPWELL_HOST_DEVICE float FloorOfSmall(float value) {
#if defined(__CUDA_ARCH__)
  // Two additions are several times faster than the rounding instruction.
  return __fadd_rz(value, 0x1p23F) - 0x1p23F;
#else
  return floorf(value);
#endif
}

// The natural logarithm of a positive, normal float, from kTerms terms of the series for atanh.
template <class Real, int kTerms>
OPWELL_HOST_DEVICE Real Logarithm(float value) {
  // The mantissa lies between the square roots of 1/2 and 2.
  const int32_t exponent = (BitCast<int32_t>(value) - BitCast<int32_t>(0.70710678F)) >> 23;
  const Real mantissa = BitCast<float>(BitCast<int32_t>(value) - exponent * (1 << 23));
  const Real ratio = (mantissa - 1) / (mantissa + 1);
  Real series = 0;
  OPWELL_UNROLL
  for (int term = kTerms - 1; term >= 0; --term) {
    series = series * (ratio * ratio) + Real{2} / static_cast<Real>(2 * term + 1);
  }
  return static_cast<Real>(exponent) * static_cast<Real>(kLn2) + ratio * series;
}

// As powf, for a finite exponent of 0 or more. It works in double, so the result is nearly always
// correctly rounded.
OPWELL_HOST_DEVICE float Power(float base, float exponent) {
  const float size = fabsf(base);
  const bool is_tiny = size < 0x1p-100F;
  const double logarithm =
      Logarithm<double, 8>(size * Select(is_tiny, 0x1p64F, 1)) - Select(is_tiny, 64, 0) * kLn2;
  const double twos = exponent * logarithm * (1 / kLn2);
  // The sum's low bits hold the nearest whole number, with the bias of a double's exponent.
  constexpr double kShift = 0x1.8p52 + 1023;
  const double shifted = twos + kShift, rest = (twos - (shifted - kShift)) * kLn2;
  double series = 1;
  OPWELL_UNROLL
  for (int term = 11; term > 0; --term) series = 1 + series * (rest * (1.0 / term));
  auto power = static_cast<float>(series * BitCast<double>(BitCast<uint64_t>(shifted) << 52));

  const auto infinity = BitCast<float>(0x7F800000), nan = BitCast<float>(0x7FC00000);
  const auto rough_twos = static_cast<float>(twos);
  power = Select(rough_twos < -200, 0, Select(rough_twos > 200, infinity, power));
  power = Select(size > 0, Select(size < infinity, power, size), size);
  const float of_negative = Select(floorf(exponent / 2) == exponent / 2, power,
                                   Select(floorf(exponent) == exponent, -power, nan));
  return Select(exponent == 0, 1, Select(base < 0, of_negative, power));
}

}  // namespace opwelld::color
