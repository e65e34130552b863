// Applying an epilogue to a column of one channel, which takes each of its branches only once.
#pragma once

#include <type_traits>

#include "kernels/epilogue/epilogue.h"
#include "kernels/gpu/vendor.cuh"

namespace opwelld::filter {

OPWELL_DEVICE const Epilogue* EpilogueIn(const void* params, int offset) {
  return reinterpret_cast<const Epilogue*>(static_cast<const char*>(params) + offset);
}

OPWELL_DEVICE EpilogueTarget TargetIn(const void* params, int offset, void* out) {
  const Epilogue* epilogue = EpilogueIn(params, offset);
  return {*epilogue, reinterpret_cast<const Moments*>(epilogue + 1), out};
}

// Widen(Narrow<T>(value)), without branches.
template <class T>
OPWELL_DEVICE float Narrowed(float value) {
  if constexpr (std::is_same_v<T, uint8_t>) {
    return gpu::FloorOfSmall(fminf(fmaxf(value, 0), 255)).value;
  } else {
    return Widen(Narrow<T>(value));
  }
}

// Stores up to `rows` values, `step` elements apart. Values for bytes must be in their range.
template <class Out, int kRows>
OPWELL_DEVICE void StoreColumn(const float (&values)[kRows], int rows, int step, Out* out) {
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    Out element;
    if constexpr (std::is_integral_v<Out>) {
      element = static_cast<Out>(gpu::TruncateIntoLowByte(values[row]));
    } else {
      element = Narrow<Out>(values[row]);
    }
    if (row < rows) out[int64_t{step} * row] = element;
  }
}

// The steps after the colour matrix, for pixels of type T from row `top` down.
template <class T, int kRows>
OPWELL_DEVICE void NormalizeAndStore(const EpilogueTarget& target, int top, int x, int channel,
                                     float (&values)[kRows]) {
  if (target.moment_count > 0) {
    const Moments own = target.moments[target.moment_count == 1 ? 0 : channel];
#pragma unroll
    for (float& value : values) value = value * target.scale - own.mean;
    // Where nothing can overflow, underflow or be -0, a product with the rounded reciprocal that is
    // corrected once is the rounded quotient.
    const auto is_moderate = [](float value) { return value > 0x1p-30F && value < 0x1p30F; };
    if (sizeof(T) == 1 && is_moderate(target.scale) && is_moderate(own.deviation) &&
        (own.mean == 0 || is_moderate(fabsf(own.mean)))) {
      const float reciprocal = 1 / own.deviation;
#pragma unroll
      for (float& value : values) {
        const float quotient = value * reciprocal;
        value = fmaf(fmaf(-own.deviation, quotient, value), reciprocal, quotient);
      }
    } else {
#pragma unroll
      for (float& value : values) value /= own.deviation;
    }
  }
  const int start = target.PixelStart(top, x) + channel * target.channel_stride();
  VisitEpilogueType(target.out_dtype, [&](auto type) {
    using Out = decltype(type);
    // An epilogue that normalizes makes floats.
    if constexpr (std::is_same_v<Out, T> || !std::is_integral_v<Out>) {
      StoreColumn(values, target.height - top, target.RowStart(1) - target.RowStart(0),
                  gpu::AsGlobal(static_cast<Out*>(target.out)) + start);
    }
  });
}

}  // namespace opwelld::filter
