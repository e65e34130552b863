// One output pixel of a grid warp.
//
// The float operations and their order, fused ones included, are those of torchvision on an x86
// CPU, so the result is torchvision's to the bit. Do not simplify the arithmetic.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/core/element.h"
#include "kernels/epilogue/epilogue.h"
#include "kernels/ops/grid/params.h"

namespace opwelld::grid {

using warp::Point;

struct PlainDivisor {
  float value;

  OPWELL_HOST_DEVICE float Divide(float dividend) const { return dividend / value; }
};

template <class Divisor = PlainDivisor>
OPWELL_HOST_DEVICE Point SourceOf(const Image& image, Mapping mapping, int column, int row) {
  const Grid& grid = image.grid;
  const float x = static_cast<float>(column) + grid.left, y = static_cast<float>(row) + grid.top;
  float u = x * grid.a[0] + y * grid.a[1] + grid.a[2];
  float v = x * grid.b[0] + y * grid.b[1] + grid.b[2];
  if (mapping == Mapping::kPerspective) {
    const Divisor k{x * grid.c[0] + y * grid.c[1] + grid.c[2]};
    u = k.Divide(u) - 1;
    v = k.Divide(v) - 1;
  } else if (mapping == Mapping::kElastic) {
    const float* across = image.displacements + row * image.out_width;
    const float* down = across + image.out_height * image.out_width;
    u += across[column];
    v += down[column];
  }
  return {fmaf(u + 1, 0.5F * static_cast<float>(image.in_width), -0.5F),
          fmaf(v + 1, 0.5F * static_cast<float>(image.in_height), -0.5F)};
}

// Adding this to a coordinate rounds it, ties to even, into the low bits of the sum.
inline constexpr float kRoundingBias = 0x1.8p23F;

// The index of the nearest pixel. A coordinate that is far away or NaN gives one that is far away.
OPWELL_HOST_DEVICE uint32_t NearestIndex(float c) {
  return BitCast<uint32_t>(c + kRoundingBias) - BitCast<uint32_t>(kRoundingBias);
}

OPWELL_HOST_DEVICE bool IsInside(const Image& image, uint32_t column, uint32_t row) {
  return (column < static_cast<uint32_t>(image.in_width)) &
         (row < static_cast<uint32_t>(image.in_height));
}

// The position of a pixel among the input's, or -1 if it is outside.
OPWELL_HOST_DEVICE int PixelAt(const Image& image, uint32_t column, uint32_t row) {
  return IsInside(image, column, row) ? static_cast<int>(row * image.in_width + column) : -1;
}

OPWELL_HOST_DEVICE int NearestPixel(const Image& image, Point point) {
  return PixelAt(image, NearestIndex(point.u), NearestIndex(point.v));
}

// The four pixels around a point, in row-major order.
struct Cell {
  // As PixelAt gives them.
  int pixels[4];
  // Zero for a pixel that is outside.
  float weights[4];
};

OPWELL_HOST_DEVICE Cell CellOf(const Image& image, Point point) {
  const float near_u = (point.u + kRoundingBias) - kRoundingBias;
  const float near_v = (point.v + kRoundingBias) - kRoundingBias;
  const bool rounded_right = near_u > point.u, rounded_down = near_v > point.v;
  const uint32_t left = NearestIndex(point.u) - static_cast<uint32_t>(rounded_right);
  const uint32_t top = NearestIndex(point.v) - static_cast<uint32_t>(rounded_down);
  const float right = point.u - (rounded_right ? near_u - 1 : near_u);
  const float down = point.v - (rounded_down ? near_v - 1 : near_v);
  Cell cell;
  OPWELL_UNROLL
  for (int i = 0; i < 4; ++i) {
    const uint32_t column = left + i % 2, row = top + i / 2;
    const float weight = (i / 2 != 0 ? down : 1 - down) * (i % 2 != 0 ? right : 1 - right);
    cell.pixels[i] = PixelAt(image, column, row);
    cell.weights[i] = IsInside(image, column, row) ? weight : 0;
  }
  return cell;
}

OPWELL_HOST_DEVICE float WeightedSum(const float (&weights)[4], const float (&taps)[4]) {
  float sum = taps[0] * weights[0];
  OPWELL_UNROLL
  for (int i = 1; i < 4; ++i) sum = fmaf(taps[i], weights[i], sum);
  return sum;
}

// The share of a sample that is inside the image.
OPWELL_HOST_DEVICE float CoverageOf(const float (&weights)[4]) {
  return weights[0] + weights[1] + weights[2] + weights[3];
}

OPWELL_HOST_DEVICE float OverFill(float value, float coverage, float fill) {
  return (value - fill) * coverage + fill;
}

// One channel of a bilinear sample, before rounding. A tap that is outside must be zero.
OPWELL_HOST_DEVICE float Blend(const float (&weights)[4], const float (&taps)[4], bool has_fill,
                               float fill) {
  const float value = WeightedSum(weights, taps);
  return has_fill ? OverFill(value, CoverageOf(weights), fill) : value;
}

// Writes the output pixel that is sampled at `point`.
template <class Path, class T = typename Path::Element>
OPWELL_HOST_DEVICE void SamplePixel(const Image& image, Point point, T* pixel) {
  const int channels = Path::kChannels != 0 ? Path::kChannels : image.channels;
  const int fill_step = image.fill_per_channel ? 1 : 0;
  const T* in = static_cast<const T*>(image.in);
  if constexpr (Path::kInterpolation == Interpolation::kNearest) {
    const int source = NearestPixel(image, point);
    const T* fill = static_cast<const T*>(image.fill);
    for (int c = 0; c < channels; ++c) {
      pixel[c] = source < 0 ? fill[c * fill_step] : in[source * channels + c];
    }
  } else {
    const Cell cell = CellOf(image, point);
    const auto* fill = static_cast<const float*>(image.fill);
    for (int c = 0; c < channels; ++c) {
      float taps[4];
      OPWELL_UNROLL
      for (int i = 0; i < 4; ++i) {
        taps[i] = cell.pixels[i] < 0 ? 0 : Widen(in[cell.pixels[i] * channels + c]);
      }
      pixel[c] =
          Narrow<T>(Rounded<T>(Blend(cell.weights, taps, image.has_fill, fill[c * fill_step])));
    }
  }
}

}  // namespace opwelld::grid
