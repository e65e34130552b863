// Like vendor.cuh, this file knows which compiler it has.
#pragma once

#include <cmath>

#include "kernels/gpu/vendor.cuh"

namespace opwelld::gpu {

// Divides several numbers by one, without a branch. A quotient between 2^-60 and 2^60 in size is
// correctly rounded, or else NaN, which it is only for a divisor that is far from 1.
class Divisor {
 public:
  OPWELL_DEVICE explicit Divisor(float value) : value_(value) {
#if defined(__CUDACC__)
    // These steps, with those of Divide, are the ones that nvcc takes for moderate numbers.
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal_) : "f"(value));
    reciprocal_ = fmaf(reciprocal_, fmaf(-value, reciprocal_, 1), reciprocal_);
    if (!(fabsf(value) > 0x1p-30F && fabsf(value) < 0x1p30F)) reciprocal_ = NAN;
#endif
  }

  OPWELL_DEVICE float Divide(float dividend) const {
#if defined(__CUDACC__)
    const float quotient = dividend * reciprocal_;
    return fmaf(fmaf(-value_, quotient, dividend), reciprocal_, quotient);
#else
    return dividend / value_;
#endif
  }

 private:
  float value_;
  [[maybe_unused]] float reciprocal_ = 0;
};

}  // namespace opwelld::gpu
