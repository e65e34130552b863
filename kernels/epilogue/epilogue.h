// The epilogue: per-pixel steps that a kernel applies as it stores its result. In order, they are a
// colour matrix, normalization, flips and a change of layout. Each step rounds exactly as it does
// when it runs alone, so fusing it changes no bits.
//
// A new kind of step needs a field here, a rule in EpilogueBuilder::Append, and code in the
// stores: EpilogueTarget::Store, RowEpilogue, TryStoreRgbColumn, pixels::Quad::Store, and the
// filters' tile_epilogue.cuh and column_epilogue.cuh.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/core/element.h"
#include "kernels/core/launch.h"
#include "kernels/epilogue/color_matrix.h"

namespace opwelld {

// The types that an epilogue rounds to. A float holds all their values exactly.
using EpilogueTypes = ElementTypes<uint8_t, uint16_t, Float16, Bfloat16, float>;

// The same as EpilogueTypes::Visit, but device code can call it.
template <class Visitor>
OPWELL_HOST_DEVICE void VisitEpilogueType(DType dtype, Visitor visit) {
  if (dtype == DType::kUint8) return visit(uint8_t{});
  if (dtype == DType::kUint16) return visit(uint16_t{});
  if (dtype == DType::kFloat16) return visit(Float16{});
  if (dtype == DType::kBfloat16) return visit(Bfloat16{});
  visit(float{});
}

// Rounds an interpolated value to T. Integers round to nearest, and saturate.
template <class T>
OPWELL_HOST_DEVICE float Rounded(float value) {
  if constexpr (std::is_integral_v<T>) {
    constexpr auto kMax = static_cast<float>(T(~0));
    // Adding 2^23 rounds a small number, and vectorises where rint does not.
    return ((value > 0 ? (value < kMax ? value : kMax) : 0) + 0x1p23F) - 0x1p23F;
  } else {
    return Widen(Narrow<T>(value));
  }
}

// The mean and standard deviation that normalize one channel.
struct Moments {
  float mean, deviation;
};

// In a kernel's params, an epilogue is followed by its `moment_count` Moments.
struct alignas(8) Epilogue {
  int height, width, channels;
  // The dtype of the pixels before normalization, and the dtype of the output.
  DType dtype, out_dtype;
  bool flips_rows, flips_columns, has_color_matrix, channels_first;
  ColorMatrix<float> matrix;
  // Normalization computes (value * scale - mean) / deviation.
  float scale;
  // 0 for no normalization, 1 if all channels share their moments, or the number of channels.
  int moment_count;

  // False if the epilogue only moves pixels.
  OPWELL_HOST_DEVICE bool changes_values() const { return has_color_matrix || moment_count > 0; }
  // Its size in a kernel's params, including the moments.
  int64_t bytes() const {
    return int64_t{sizeof(Epilogue)} + moment_count * int64_t{sizeof(Moments)};
  }
};

// An epilogue, with device pointers to its moments and to the output.
struct EpilogueTarget : Epilogue {
  const Moments* moments;
  void* out;

  // These count elements of the output, after any flips.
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
  OPWELL_HOST_DEVICE void ApplyColorMatrix(float* rgb) const {
    const float red = rgb[0], green = rgb[1], blue = rgb[2];
    OPWELL_UNROLL
    for (int c = 0; c < 3; ++c) rgb[c] = Widen(Narrow<T>(matrix.Times(c, red, green, blue)));
  }

  // Applies the epilogue to kCount channels of a pixel, starting at channel `first`, and stores
  // them. A colour matrix needs all three channels in one call.
  template <int kCount>
  OPWELL_HOST_DEVICE void Store(int y, int x, int first, float (&values)[kCount]) const {
    if constexpr (kCount == 3) {
      if (has_color_matrix) {
        VisitEpilogueType(dtype, [&](auto type) { ApplyColorMatrix<decltype(type)>(values); });
      }
    }
    OPWELL_UNROLL
    for (int c = 0; c < kCount; ++c) values[c] = Normalized(values[c], first + c);
    const int start = PixelStart(y, x), stride = channel_stride();
    VisitEpilogueType(out_dtype, [&](auto type) {
      using T = decltype(type);
      OPWELL_UNROLL
      for (int c = 0; c < kCount; ++c) {
        static_cast<T*>(out)[start + (first + c) * stride] = Narrow<T>(values[c]);
      }
    });
  }
};

// `epilogue` must lie in the item's params, where its moments follow it.
template <class Runner>
EpilogueTarget TargetOf(Runner& runner, const Epilogue& epilogue, const Item& item) {
  const void* moments = runner.Stage(&epilogue + 1, epilogue.bytes() - int64_t{sizeof(Epilogue)});
  return {epilogue, static_cast<const Moments*>(moments), item.outputs[0].data};
}

}  // namespace opwelld
