// What the grid family's plans pass to its kernel.
#pragma once

#include <cstdint>

#include "kernels/core/element.h"
#include "kernels/core/launch.h"
#include "kernels/epilogue/epilogue.h"
#include "kernels/ops/warp/path.h"

namespace opwelld::grid {

inline constexpr char kKernelName[] = "grid";

// The longest side for which the kernels' rounding of coordinates is exact.
inline constexpr int64_t kMaxSide = (1 << 22) - 1;

using BilinearTypes = EpilogueTypes;

using warp::Interpolation;
using warp::Path;
using warp::Variant;

enum class Mapping : uint8_t { kAffine, kPerspective, kElastic };

// Where each output pixel is sampled, in coordinates that run from -1 to 1 across the input.
struct Grid {
  // These are added to an output pixel's column and row, which gives its (x, y).
  float left, top;
  // The point is (a . (x, y, 1), b . (x, y, 1)). A perspective divides that by c . (x, y, 1) and
  // subtracts 1. An elastic warp adds its displacement.
  float a[3], b[3], c[3];
  Mapping mapping;
};

// An item's params are Params, the fill, an elastic warp's Field, and an epilogue if it has one.
// Each part starts at a multiple of 8 bytes.
struct alignas(8) Params {
  Grid grid;
  // False if the fill is a zero that stands for none, so that bilinear sampling blends only once.
  bool has_fill;
  bool fill_per_channel;
  int out_height, out_width;
  // The fill is in the image's dtype for nearest sampling, and in floats for bilinear.
  int fill_bytes;
  int epilogue_offset;
};

// One item, as the sampling code wants it.
struct Image {
  const void* in;
  const void* fill;
  // For an elastic warp, a plane of horizontal displacements and then one of vertical ones.
  const float* displacements;
  int in_height, in_width, out_height, out_width, channels;
  Grid grid;
  bool has_fill, fill_per_channel;
};

inline const Params& ParamsOf(const Item& item) { return *static_cast<const Params*>(item.params); }

// Returns null if the item has none.
inline const Epilogue* EpilogueOf(const Item& item) {
  const int offset = ParamsOf(item).epilogue_offset;
  if (offset == item.params_bytes) return nullptr;
  return reinterpret_cast<const Epilogue*>(static_cast<const char*>(item.params) + offset);
}

template <class Runner>
Image ImageOf(Runner& runner, const Item& item) {
  const Params& params = ParamsOf(item);
  const int64_t* in = item.inputs[0].spec->dims;
  return {.in = item.inputs[0].data,
          .fill = runner.Stage(&params + 1, params.fill_bytes),
          .displacements = static_cast<const float*>(item.scratch),
          .in_height = static_cast<int>(in[0]),
          .in_width = static_cast<int>(in[1]),
          .out_height = in[2] == 0 ? 0 : params.out_height,
          .out_width = params.out_width,
          .channels = static_cast<int>(in[2]),
          .grid = params.grid,
          .has_fill = params.has_fill,
          .fill_per_channel = params.fill_per_channel};
}

// Calls `visit` with the Path that serves a launch.
template <class Visitor>
void VisitPath(const Launch& launch, Visitor&& visit) {
  const auto variant = BitCast<Variant>(launch.variant);
  if (variant.interpolation == Interpolation::kNearest) return VisitNearestPath(variant, visit);
  BilinearTypes::Visit(static_cast<DType>(variant.dtype), [&]<class T>(T) {
    warp::VisitChannels<T, Interpolation::kBilinear>(variant, visit);
  });
}

}  // namespace opwelld::grid
