// Linear separable filters: down the columns, then along the rows. Every path fuses its
// multiply-adds, and takes the taps in the same order, so that all devices agree to the bit.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "kernels/core/element.h"
#include "kernels/core/launch.h"
#include "kernels/ops/filter/separable.h"

namespace opwelld::filter {

inline constexpr char kLinearKernel[] = "linear_filter";

// These have one GPU kernel for both passes.
using FusedTypes = ElementTypes<uint8_t, Float16, Bfloat16, float>;

// The type of the sums. A float's error would show in 16-bit integers.
template <class T>
using Sum = std::conditional_t<std::is_integral_v<T> && sizeof(T) == 2, double, Wide<T>>;

// Followed by the weights as Sum: those down, then those across.
struct LinearParams : SeparableParams {
  // Bools travel as uint8, and any sum but zero is true.
  bool boolean;
  // A mean's weights down are one power of two, and its weights across are 1.
  bool is_mean;
  // Whether the padding's value, if it has one, is a uint8.
  bool pads_with_bytes;
  // What is added to a scaled sum before it is truncated to uint8.
  float byte_offset;
  // What the sums are multiplied by at the end.
  double scale;
  // The padding's value, and what the first pass makes of a column of it.
  double constant, constant_column;
};

// A mean sums an axis with more taps than this in the parts that separable.h describes.
inline constexpr int kMostUngroupedMeanTaps = 14;

template <class Real>
OPWELL_HOST_DEVICE Real MultiplyAdd(Real a, Real b, Real c) {
  if constexpr (std::is_same_v<Real, float>) {
    return fmaf(a, b, c);
  } else {
    return fma(a, b, c);
  }
}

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
  bool boolean, is_mean, weighs_edges;
  float byte_offset;
  Real scale, constant, constant_column;

  OPWELL_HOST_DEVICE const Real* weights_across() const { return weights + window.down.taps; }

  // Integers truncate, as in TensorFlow Addons, but are first nudged past the sums' error, so that
  // a flat image stays flat.
  OPWELL_HOST_DEVICE T Finish(Real sum) const {
    if constexpr (std::is_same_v<T, uint8_t>) {
      return boolean ? sum != 0 : Narrow<T>(MultiplyAdd(sum, scale, byte_offset));
    } else if constexpr (sum *= scale; std::is_same_v<T, int8_t>) {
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
          params->is_mean,
          params->weighs_edges,
          params->byte_offset,
          static_cast<Sum<T>>(params->scale),
          static_cast<Sum<T>>(params->constant),
          static_cast<Sum<T>>(params->constant_column)};
}

// The two passes of a gradient that the filter itself cannot give, for one element. They gather, so
// they are deterministic.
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
