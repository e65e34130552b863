// What this family shares with the grid family, and above all what selects the code of a warp.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/core/element.h"
#include "kernels/core/launch.h"

namespace opwelld::warp {

// In the order of the schemas' choices.
enum class Interpolation : uint8_t { kNearest, kBilinear };

// A point of the input, whose pixels' centres are at whole numbers. It may be NaN or infinite.
struct Point {
  float u, v;
};

// It must agree within a launch.
struct Variant {
  uint8_t dtype;
  Interpolation interpolation;
  // 1, 3 or 4; zero stands for every other count.
  uint16_t channels;
};

inline Variant VariantOf(const TensorSpec& image, Interpolation interpolation) {
  const int64_t channels = image.dims[2];
  const bool tuned = channels == 1 || channels == 3 || channels == 4;
  return {static_cast<uint8_t>(image.dtype), interpolation,
          static_cast<uint16_t>(tuned ? channels : 0)};
}

inline bool SupportsEpilogue(const TensorSpec& image) {
  return image.dims[2] == 3 && (image.dtype == DType::kUint8 || image.dtype == DType::kFloat32);
}

// Whether bilinear sampling of T has vector code, and code for each common number of channels.
template <class T>
inline constexpr bool kIsTuned = std::is_same_v<T, uint8_t> || std::is_same_v<T, Float16> ||
                                 std::is_same_v<T, Bfloat16> || std::is_same_v<T, float>;

template <class T, Interpolation kInterpolationOfPath, int kChannelsOfPath>
struct Path {
  using Element = T;
  static constexpr Interpolation kInterpolation = kInterpolationOfPath;
  // Zero if only the image knows.
  static constexpr int kChannels = kChannelsOfPath;
};

// Calls `visit` with the Path for elements of type T.
template <class T, Interpolation kInterpolation, class Visitor>
void VisitChannels(Variant variant, Visitor&& visit) {
  if constexpr (kIsTuned<T>) {
    if (variant.channels == 1) return visit(Path<T, kInterpolation, 1>());
    if (variant.channels == 3) return visit(Path<T, kInterpolation, 3>());
    if (variant.channels == 4) return visit(Path<T, kInterpolation, 4>());
  }
  return visit(Path<T, kInterpolation, 0>());
}

// Nearest sampling only copies elements, so one type stands for all of its size.
template <class Visitor>
void VisitNearestPath(Variant variant, Visitor&& visit) {
  const int64_t size = SizeOf(static_cast<DType>(variant.dtype));
  if (size == 1) return VisitChannels<uint8_t, Interpolation::kNearest>(variant, visit);
  if (size == 2) return VisitChannels<Float16, Interpolation::kNearest>(variant, visit);
  if (size == 4) return VisitChannels<float, Interpolation::kNearest>(variant, visit);
  VisitChannels<double, Interpolation::kNearest>(variant, visit);
}

}  // namespace opwelld::warp
