// An elastic warp's displacements, as passes: uniform noise, blurred along each axis in turn.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "kernels/core/passes.h"
#include "kernels/ops/grid/params.h"

namespace opwelld::grid {

// Each array has an entry for the horizontal displacements, and one for the vertical. The weights
// follow: for each of those, 2 radius + 1 of the horizontal blur, and as many of the vertical.
struct alignas(8) Field {
  uint64_t seed;
  int radii[2];
  float scales[2];
};

// The planes of displacements, and as many for the blurs to work in.
inline constexpr int64_t kFieldBytesPerPixel = 4 * sizeof(float);

// The output function of the SplitMix64 generator.
OPWELL_HOST_DEVICE uint64_t Scramble(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
  return bits ^ bits >> 31;
}

// Fills two planes with numbers from -1 up to 1. Each depends only on the key and on its position.
struct Noise {
  float* planes;
  uint64_t key;
  int pixels;

  OPWELL_HOST_DEVICE static int Count(const Noise& noise) { return noise.pixels; }
  OPWELL_HOST_DEVICE static void Apply(const Noise& noise, int i) {
    const uint64_t bits = Scramble(noise.key + (uint64_t{1} + i) * 0x9E3779B97F4A7C15U);
    noise.planes[i] = static_cast<float>(static_cast<int>(bits >> 40)) * 0x1p-23F - 1;
    noise.planes[noise.pixels + i] =
        static_cast<float>(static_cast<int>(bits >> 16 & 0xFFFFFF)) * 0x1p-23F - 1;
  }
};

// Blurs the columns of a plane, which is mirrored about its first and last rows.
struct ColumnBlur {
  static constexpr bool kVectorize = true;

  const float* in;
  float* out;
  const float* weights;
  int rows, columns, radius;
  float scale;
  bool transposes;

  OPWELL_HOST_DEVICE int period() const { return rows > 1 ? 2 * (rows - 1) : 1; }
  const float* Row(int row) const {
    if (row < 0 || row >= rows) {
      row = (row < 0 ? -row : row) % period();
      if (row >= rows) row = period() - row;
    }
    return in + row * columns;
  }
  OPWELL_HOST_DEVICE void Store(int row, int column, float sum) const {
    out[transposes ? column * rows + row : row * columns + column] = sum * scale;
  }

  static int Count(const ColumnBlur& blur) { return blur.rows * blur.columns; }
  static int64_t Cost(const ColumnBlur& blur) { return 2 * blur.radius + 1; }

  // For the CPU, a run of a row at a time. A GPU makes the same sums in a pass of its own.
  static void ApplyToRange(const ColumnBlur& blur, int begin, int end) {
    constexpr int kRun = 256;
    while (begin < end) {
      const int row = begin / blur.columns, first = begin % blur.columns;
      const int count = std::min({kRun, end - begin, blur.columns - first});
      float sums[kRun];
      std::fill_n(sums, count, 0);
      for (int tap = 0; tap <= 2 * blur.radius; ++tap) {
        const float weight = blur.weights[tap], *in = blur.Row(row + tap - blur.radius) + first;
        for (int i = 0; i < count; ++i) sums[i] += weight * in[i];
      }
      for (int i = 0; i < count; ++i) blur.Store(row, first + i, sums[i]);
      begin += count;
    }
  }
};

// Leaves the displacements of each elastic warp of the launch at the start of its scratch memory.
// The noise is stored transposed, so that both blurs run down columns.
template <class Blur = ColumnBlur, class Runner>
void MakeDisplacements(Runner& runner, const Launch& launch) {
  std::vector<Noise> noises;
  std::vector<ColumnBlur> across, down;
  for (const Item* item = launch.items; item < launch.items + launch.count; ++item) {
    const Params& params = ParamsOf(*item);
    if (params.grid.mapping != Mapping::kElastic) continue;
    const int offset = static_cast<int>(sizeof(Params)) + params.fill_bytes;
    const auto* field =
        reinterpret_cast<const Field*>(static_cast<const char*>(item->params) + offset);
    const auto* weights = static_cast<const float*>(
        runner.Stage(field + 1, params.epilogue_offset - offset - int64_t{sizeof(Field)}));
    const int height = params.out_height, width = params.out_width, pixels = height * width;
    auto* plane = static_cast<float*>(item->scratch);
    noises.push_back({plane, Scramble(field->seed), pixels});
    for (int axis = 0; axis < 2; ++axis, plane += pixels) {
      const int radius = field->radii[axis], taps = 2 * radius + 1;
      float* between = plane + 2 * pixels;
      across.push_back({plane, between, weights, width, height, radius, 1, true});
      down.push_back(
          {between, plane, weights + taps, height, width, radius, field->scales[axis], false});
      weights += 2 * taps;
    }
  }
  if (noises.empty()) return;
  runner.template Run<Noise>(noises);
  runner.template Run<Blur>(across);
  runner.template Run<Blur>(down);
}

}  // namespace opwelld::grid
