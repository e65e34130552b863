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

// A positive, normal float, whose mantissa lies between the square roots of 1/2 and 2.
struct Split {
  int32_t exponent;
  float mantissa;

  OPWELL_HOST_DEVICE explicit Split(float value)
      : exponent((BitCast<int32_t>(value) - BitCast<int32_t>(0.70710678F)) >> 23),
        mantissa(BitCast<float>(BitCast<int32_t>(value) - exponent * (1 << 23))) {}
};

// The natural logarithm of a positive, normal float, from four terms of the series for atanh.
OPWELL_HOST_DEVICE float Logarithm(float value) {
  const auto [exponent, mantissa] = Split(value);
  const float ratio = (mantissa - 1) / (mantissa + 1);
  float series = 0;
  OPWELL_UNROLL
  for (int term = 3; term >= 0; --term) {
    series = series * (ratio * ratio) + 2 / static_cast<float>(2 * term + 1);
  }
  return static_cast<float>(exponent) * static_cast<float>(kLn2) + ratio * series;
}

// The coefficients start with the highest power's.
template <class... Rest>
OPWELL_HOST_DEVICE double Polynomial(double x, double sum, double next, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return fma(sum, x, next);
  } else {
    return Polynomial(x, fma(sum, x, next), rest...);
  }
}

// A power, and roughly its logarithm to base 2. The value is right only if that is within 1000 of
// 0.
struct Raised {
  float value, twos;
};

// It works in double, so the result is nearly always correctly rounded. Each polynomial
// interpolates at Chebyshev's nodes, and is good to 11 digits.
OPWELL_HOST_DEVICE Raised ModeratePower(Split split, float exponent) {
  const double x = split.mantissa - 1;
  // log2(1 + x) / x.
  const double slope = Polynomial(x, 0.0616434842450557, -0.1221656330567126, 0.12624166234975337,
                                  -0.11999522531685418, 0.12918126251416429, -0.14408723643734014,
                                  0.16041922068856115, -0.180352394846402, 0.20609559789891455,
                                  -0.24044867672015177, 0.2885390630797365, -0.36067376647095917,
                                  0.4808983466468056, -0.7213475204230224, 1.4426950408892767);
  const double twos = exponent * fma(slope, x, static_cast<double>(split.exponent));
  // The sum's low bits hold the nearest whole number, with the bias of a double's exponent.
  constexpr double kShift = 0x1.8p52 + 1023;
  const double shifted = twos + kShift, rest = twos - (shifted - kShift);
  // 2 to the power of `rest`.
  const double series =
      Polynomial(rest, 1.325080551750225e-06, 1.5303700711365693e-05, 0.00015403475186530786,
                 0.0013333478473685416, 0.00961812913523614, 0.055504109063258665,
                 0.24022650695888503, 0.6931471805568324, 1.0);
  return {static_cast<float>(series * BitCast<double>(BitCast<uint64_t>(shifted) << 52)),
          static_cast<float>(twos)};
}

// As powf, for a finite exponent of 0 or more.
OPWELL_HOST_DEVICE float Power(float base, float exponent) {
  const float size = fabsf(base);
  const bool is_tiny = size < 0x1p-100F;
  Split split(size * Select(is_tiny, 0x1p64F, 1));
  split.exponent -= is_tiny ? 64 : 0;
  const Raised raised = ModeratePower(split, exponent);
  const auto infinity = BitCast<float>(0x7F800000), nan = BitCast<float>(0x7FC00000);
  float power = Select(raised.twos < -200, 0, Select(raised.twos > 200, infinity, raised.value));
  power = Select(size > 0, Select(size < infinity, power, size), size);
  const float of_negative = Select(floorf(exponent / 2) == exponent / 2, power,
                                   Select(floorf(exponent) == exponent, -power, nan));
  return Select(exponent == 0, 1, Select(base < 0, of_negative, power));
}

}  // namespace opwelld::color
