// The per-pixel steps that a kernel can do as it stores its result. Each rounds as it does alone.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/core/element.h"
#include "kernels/core/launch.h"
#include "kernels/ops/color/passes.h"

namespace opwelld::pixels {

// Whose values a float holds exactly.
using FinishedTypes = ElementTypes<uint8_t, uint16_t, Float16, Bfloat16, float>;

// Calls `visit` with a value of the type that `dtype` names. Device code can call this one.
template <class Visitor>
OPWELL_HOST_DEVICE void VisitFinished(DType dtype, Visitor visit) {
  if (dtype == DType::kUint8) return visit(uint8_t{});
  if (dtype == DType::kUint16) return visit(uint16_t{});
  if (dtype == DType::kFloat16) return visit(Float16{});
  if (dtype == DType::kBfloat16) return visit(Bfloat16{});
  visit(float{});
}

struct Moments {
  float mean, deviation;
};

// In params it is followed by its moments.
struct alignas(8) Finish {
  int height, width, channels;
  // Before normalizing, and of the output.
  DType dtype, out_dtype;
  bool flips_rows, flips_columns, mixes, channels_first;
  color::ColorMatrix<float> matrix;
  float scale;
  // None, one, or one for each channel.
  int moment_count;

  OPWELL_HOST_DEVICE bool computes() const { return mixes || moment_count > 0; }
  int64_t bytes() const {
    return int64_t{sizeof(Finish)} + moment_count * int64_t{sizeof(Moments)};
  }
};

// A finish, with its memory where the device can reach it.
struct Target : Finish {
  const Moments* moments;
  void* out;

  OPWELL_HOST_DEVICE int RowStart(int y) const {
    return (flips_rows ? height - 1 - y : y) * width * pixel_stride();
  }
  OPWELL_HOST_DEVICE int PixelStart(int y, int x) const {
    return RowStart(y) + (flips_columns ? width - 1 - x : x) * pixel_stride();
  }
  OPWELL_HOST_DEVICE int pixel_stride() const { return channels_first ? 1 : channels; }
  OPWELL_HOST_DEVICE int channel_stride() const { return channels_first ? height * width : 1; }

  OPWELL_HOST_DEVICE float Normalized(float value, int c) const {
    if (moment_count == 0) return value;
    const Moments own = moments[moment_count == 1 ? 0 : c];
    return (value * scale - own.mean) / own.deviation;
  }

  template <class T>
  OPWELL_HOST_DEVICE void Mix(float* rgb) const {
    const float red = rgb[0], green = rgb[1], blue = rgb[2];
    OPWELL_UNROLL
    for (int c = 0; c < 3; ++c) rgb[c] = Widen(Narrow<T>(matrix.Times(c, red, green, blue)));
  }

  // Stores `count` channels of a pixel from channel `first` on. To mix, that must be all three.
  template <int kCount>
  OPWELL_HOST_DEVICE void Store(int y, int x, int first, float (&values)[kCount]) const {
    if constexpr (kCount == 3) {
      if (mixes) VisitFinished(dtype, [&](auto type) { Mix<decltype(type)>(values); });
    }
    OPWELL_UNROLL
    for (int c = 0; c < kCount; ++c) values[c] = Normalized(values[c], first + c);
    const int start = PixelStart(y, x), stride = channel_stride();
    VisitFinished(out_dtype, [&](auto type) {
      using T = decltype(type);
      OPWELL_UNROLL
      for (int c = 0; c < kCount; ++c) {
        static_cast<T*>(out)[start + (first + c) * stride] = Narrow<T>(values[c]);
      }
    });
  }
};

// `finish` lies in an item's params.
template <class Runner>
Target TargetOf(Runner& runner, const Finish& finish, const Item& item) {
  const void* moments = runner.Stage(&finish + 1, finish.bytes() - int64_t{sizeof(Finish)});
  return {finish, static_cast<const Moments*>(moments), item.outputs[0].data};
}

}  // namespace opwelld::pixels
