// One output pixel of a projective warp, for every dtype, mode and position. The tuned kernels
// take the easy pixels themselves and leave the rest to this.
//
// The float operations and their order are TensorFlow's, and the build forbids contraction, so
// the result is TensorFlow's to the bit. Do not simplify the arithmetic.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "kernels/core/element.h"
#include "kernels/ops/warp/params.h"

namespace opwelld::warp {

// Adding this and truncating rounds a non-negative float, ties away from zero.
inline constexpr float kJustUnderHalf = 0x1.fffffep-2F;

OPWELL_HOST_DEVICE float Reflect(float c, float length) {
  const float period = 2 * length;
  if (c < 0) {
    c += period * truncf(-c / period);
    return c < -length ? c + period : -c - 1;
  }
  c -= period * truncf(c / period);
  return c >= length ? period - c - 1 : c;
}

// TensorFlow divides by length - 1 but steps by length, so this is not periodic.
OPWELL_HOST_DEVICE float Wrap(float c, float length) {
  const float turns = truncf(fabsf(c) / (length - 1));
  // Fused because TensorFlow forms length * (turns + 1) in integers, and rounds once.
  return c < 0 ? c + fmaf(length, turns, length) : c - length * turns;
}

// Brings a coordinate from beyond the image's edge back in, as the fill mode says. NaN stays NaN.
OPWELL_HOST_DEVICE float Remap(float c, int size, FillMode mode) {
  const auto length = static_cast<float>(size);
  const float last = length - 1;
  if (mode == FillMode::kConstant || !(c < 0 || c > last)) return c;
  if (size <= 1) return 0;
  if (mode == FillMode::kPeriodic) return fmodf(c, length);
  if (mode == FillMode::kReflect) c = Reflect(c, length);
  if (mode == FillMode::kWrap) c = Wrap(c, length);
  return c < 0 ? 0 : (c > last ? last : c);
}

// The index of a whole-numbered coordinate, or -1 where the fill stands in.
OPWELL_HOST_DEVICE int IndexOf(float whole, int size, FillMode mode) {
  const auto length = static_cast<float>(size);
  if (mode == FillMode::kPeriodic) whole += whole < 0 ? length : (whole >= length ? -length : 0);
  return whole >= 0 && whole < length ? static_cast<int>(whole) : -1;
}

// TensorFlow rounds ties away from zero. A periodic image has no zero, so there they all go up.
OPWELL_HOST_DEVICE int NearestIndex(float c, int size, FillMode mode) {
  const float whole = roundf(c);
  return IndexOf(mode == FillMode::kPeriodic && c - whole == 0.5F ? whole + 1 : whole, size, mode);
}

template <class Real>
struct Weights {
  Real low, high;

  OPWELL_HOST_DEVICE Weights(float c, float floor)
      : low(static_cast<Real>(floor) + 1 - c), high(static_cast<Real>(c) - floor) {}

  OPWELL_HOST_DEVICE Real Mix(Real a, Real b) const { return low * a + high * b; }

  // A tap of no weight must not spread its NaN or infinity.
  OPWELL_HOST_DEVICE Real MixWeighted(Real a, Real b) const {
    return Mix(low == 0 ? 0 : a, high == 0 ? 0 : b);
  }
};

template <class T>
OPWELL_HOST_DEVICE T Interpolate(const Weights<Wide<T>>& x, const Weights<Wide<T>>& y, T top_left,
                                 T top_right, T bottom_left, T bottom_right) {
  // A double cannot hold every 64-bit integer.
  if (std::is_integral_v<T> && sizeof(T) == 8 && x.high == 0 && y.high == 0) return top_left;
  const Wide<T> a = Widen(top_left), b = Widen(top_right);
  const Wide<T> c = Widen(bottom_left), d = Widen(bottom_right);
  Wide<T> value = y.Mix(x.Mix(a, b), x.Mix(c, d));
  if constexpr (std::is_same_v<T, uint8_t>) {
    // Past 2^24 the weights can sum to two, and TensorFlow's cast then wraps.
    return static_cast<T>(IsNan(value) ? 0 : static_cast<int>(value));
  } else if constexpr (std::is_same_v<T, Flag>) {
    return value >= 0.5F ? Flag::kTrue : Flag::kFalse;
  } else {
    if (IsNan(value)) value = y.MixWeighted(x.MixWeighted(a, b), x.MixWeighted(c, d));
    return Narrow<T>(value);
  }
}

// The two pixels either side of a remapped coordinate, as IndexOf gives them.
template <class Real>
struct Taps {
  int first, second;
  Weights<Real> weights;

  OPWELL_HOST_DEVICE Taps(float c, int size, FillMode mode)
      : first(IndexOf(floorf(c), size, mode)),
        second(IndexOf(floorf(c) + 1, size, mode)),
        weights(c, floorf(c)) {}
};

// Where an output pixel comes from, before any remapping. Where k is zero it comes from nowhere.
struct Source : Point {
  float k;
};

OPWELL_HOST_DEVICE Source SourceOf(const Matrix& m, bool projective, int x, int y) {
  const auto fx = static_cast<float>(x), fy = static_cast<float>(y);
  const float u = m.a0 * fx + m.a1 * fy + m.a2, v = m.b0 * fx + m.b1 * fy + m.b2;
  if (!projective) return {{u, v}, 1};
  const float k = m.c0 * fx + m.c1 * fy + 1;
  return {{u / k, v / k}, k};
}

template <class T>
OPWELL_HOST_DEVICE Source SourceOf(const Image<T>& image, int x, int y) {
  return SourceOf(image.matrix, image.projective, x, y);
}

// kChannels is zero if only the image knows it.
template <int kChannels = 0, class T>
OPWELL_HOST_DEVICE T TapOf(const Image<T>& image, int row, int column, int c) {
  if ((row | column) < 0) return image.fill[image.fill_per_channel ? c : 0];
  return image
      .in[(row * image.in_width + column) * (kChannels != 0 ? kChannels : image.channels) + c];
}

// Writes the output pixel whose source, after remapping, is `source`.
template <class T, Interpolation kInterpolation, int kChannels = 0>
OPWELL_HOST_DEVICE void SampleRemapped(const Image<T>& image, Source source, T* pixel) {
  const int channels = kChannels != 0 ? kChannels : image.channels;
  const FillMode mode = image.fill_mode;
  const auto tap = [&](int row, int column, int c) {
    return TapOf<kChannels>(image, row, column, c);
  };
  if (source.k == 0) {
    for (int c = 0; c < channels; ++c) pixel[c] = tap(-1, -1, c);
    return;
  }
  const float u = source.u, v = source.v;

  if constexpr (kInterpolation == Interpolation::kNearest) {
    const int column = NearestIndex(u, image.in_width, mode);
    const int row = NearestIndex(v, image.in_height, mode);
    for (int c = 0; c < channels; ++c) pixel[c] = tap(row, column, c);
  } else {
    const Taps<Wide<T>> across(u, image.in_width, mode), down(v, image.in_height, mode);
    for (int c = 0; c < channels; ++c) {
      pixel[c] = Interpolate(across.weights, down.weights, tap(down.first, across.first, c),
                             tap(down.first, across.second, c), tap(down.second, across.first, c),
                             tap(down.second, across.second, c));
    }
  }
}

// Writes output pixel (x, y) to `pixel`.
template <class T, Interpolation kInterpolation, int kChannels = 0>
OPWELL_HOST_DEVICE void SamplePixel(const Image<T>& image, int x, int y, T* pixel) {
  Source source = SourceOf(image, x, y);
  source.u = Remap(source.u, image.in_width, image.fill_mode);
  source.v = Remap(source.v, image.in_height, image.fill_mode);
  SampleRemapped<T, kInterpolation, kChannels>(image, source, pixel);
}

}  // namespace opwelld::warp
