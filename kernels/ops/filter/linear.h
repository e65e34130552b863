// Separable filters: down the columns, then along the rows. Every path fuses its multiply-adds, in
// the order of the taps, so that all devices agree to the bit.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "kernels/core/element.h"
#include "kernels/core/launch.h"
#include "kernels/ops/filter/window.h"

namespace opwelld::filter {

inline constexpr char kLinearKernel[] = "linear_filter";

// These have one GPU kernel for both passes, for square windows of 3, 5, 7 and 9.
using FusedTypes = ElementTypes<uint8_t, Float16, Bfloat16, float>;
inline constexpr int kMostFusedChannels = 4;
inline constexpr int kLargestFusedSide = 9;

// The type of the sums. A float's error would show in 16-bit integers.
template <class T>
using Sum = std::conditional_t<std::is_integral_v<T> && sizeof(T) == 2, double, Wide<T>>;

// Followed by the weights as Sum: those down, then those across.
struct LinearParams {
  Window window;
  // Bools travel as uint8, and any sum but zero is true.
  bool boolean;
  // What is added to a sum before it is truncated to uint8.
  float byte_offset;
  // The padding's value, and what the first pass makes of a column of it.
  double constant, constant_column;
};

template <class Real>
OPWELL_HOST_DEVICE Real MultiplyAdd(Real a, Real b, Real c) {
  if constexpr (std::is_same_v<Real, float>) {
    return fmaf(a, b, c);
  } else {
    return fma(a, b, c);
  }
}

// One axis's weights, for code that keeps them in registers.
template <int kTaps>
struct Weights {
  float of_tap[kTaps];

  OPWELL_HOST_DEVICE explicit Weights(const float* weights) {
    OPWELL_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) of_tap[tap] = weights[tap];
  }

  OPWELL_HOST_DEVICE float Dot(const float* values, int stride) const {
    float sum = 0;
    OPWELL_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) sum = fmaf(of_tap[tap], values[tap * stride], sum);
    return sum;
  }
};

// See Finish.
inline constexpr float kByteNudge = 0x1p-7F;

template <class T>
struct LinearImage {
  using Real = Sum<T>;

  const T* in;
  T* out;
  // The first pass's result, unless the two are fused.
  Real* between;
  const Real* weights;
  Window window;
  bool boolean;
  float byte_offset;
  Real constant, constant_column;

  OPWELL_HOST_DEVICE const Real* weights_across() const { return weights + window.down.taps; }

  // Integers truncate, as in TensorFlow Addons, but are first nudged past the sums' error, so that
  // a flat image stays flat.
  OPWELL_HOST_DEVICE T Finish(Real sum) const {
    if constexpr (std::is_same_v<T, uint8_t>) {
      return boolean ? sum != 0 : Narrow<T>(sum + byte_offset);
    } else if constexpr (std::is_same_v<T, int8_t>) {
      return Narrow<T>(sum + (sum < 0 ? -kByteNudge : kByteNudge));
    } else if constexpr (std::is_integral_v<T>) {
      return Narrow<T>(sum + fmin(fmax(sum * 0x1p-43, -0.5), 0.5));
    } else {
      return Narrow<T>(sum);
    }
  }
};

template <class T>
LinearImage<T> LinearImageOf(const Item& item) {
  const auto* params = static_cast<const LinearParams*>(item.params);
  return {static_cast<const T*>(item.inputs[0].data),
          static_cast<T*>(item.outputs[0].data),
          static_cast<Sum<T>*>(item.scratch),
          reinterpret_cast<const Sum<T>*>(params + 1),
          params->window,
          params->boolean,
          params->byte_offset,
          static_cast<Sum<T>>(params->constant),
          static_cast<Sum<T>>(params->constant_column)};
}

// The two passes of the gradient, for one element. They gather, so they are deterministic.
struct AdjointDown {
  template <class T>
  OPWELL_HOST_DEVICE static void Apply(const LinearImage<T>& image, int y, int element) {
    const int length = image.window.row_length();
    Sum<T> sum = 0;
    image.window.down.ForEachUse(y, [&](int row, int tap) {
      sum = MultiplyAdd(image.weights[tap], Widen(image.in[row * length + element]), sum);
    });
    image.between[y * length + element] = sum;
  }
};

struct AdjointAcross {
  template <class T>
  OPWELL_HOST_DEVICE static void Apply(const LinearImage<T>& image, int y, int element) {
    const int channels = image.window.channels, start = y * image.window.row_length();
    const Sum<T>* row = image.between + start + element % channels;
    Sum<T> sum = 0;
    image.window.across.ForEachUse(element / channels, [&](int x, int tap) {
      sum = MultiplyAdd(image.weights_across()[tap], row[x * channels], sum);
    });
    image.out[start + element] = Narrow<T>(sum);
  }
};

}  // namespace opwelld::filter
