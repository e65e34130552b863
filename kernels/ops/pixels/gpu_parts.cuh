// What the family's GPU kernels share.
#pragma once

#include <vector>

#include "kernels/gpu/gpu_runner.cuh"
#include "kernels/ops/pixels/pixel_access.h"

namespace opwelld::pixels {

// A byte of a word, read as a float's bits, is its value times 2^-149, and needs no conversion. The
// two steps of a resize scale by these, which brings values back without changing how they round.
inline constexpr float kFirstScale = 0x1p100F, kSecondScale = 0x1p49F;

OPWELL_DEVICE float ByteOf(uint32_t word, int index) {
  return BitCast<float>(__byte_perm(word, 0, 0x4440 + index));
}

OPWELL_DEVICE TapsEntry InGlobal(TapsEntry entry) {
  return {gpu::AsGlobal(entry.words), entry.stride};
}

// Rounds and stores kCount channels of column `x`, in four rows from `top` down.
template <int kCount>
OPWELL_DEVICE void StoreColumn(const EpilogueTarget& target, int top, int x, int first_channel,
                               float4 (&totals)[kCount]) {
#pragma unroll 1
  for (int y = top; y < min(top + 4, target.height); ++y) {
    float values[kCount];
    OPWELL_UNROLL
    for (int c = 0; c < kCount; ++c) {
      values[c] = totals[c].x;
      totals[c] = {totals[c].y, totals[c].z, totals[c].w, 0};
    }
    StoreResized(target, y, x, first_channel, values);
  }
}

// The tuned kernels. Each enqueues the works that suit it, and returns the others.
std::vector<Work> EnqueueByteBilinear(gpu::Launcher& launcher, const std::vector<Work>& works);
// After MakeTaps.
std::vector<Work> EnqueueTiledTaps(gpu::Launcher& launcher, const Variant& variant,
                                   const std::vector<Work>& works);

void EnqueueFixedPoint(gpu::Launcher& launcher, const std::vector<Work>& works);

}  // namespace opwelld::pixels
