// Weighted sums of bytes, which NVIDIA's cards have instructions for.
#pragma once

#include <cstdint>

#include "kernels/gpu/vendor.cuh"

namespace opwelld::gpu {

// Adds two bytes of `bytes` to `sum`: the low pair, or the high one. Their weights are the signed
// halves of `weights`.
template <bool kHighPair>
OPWELL_DEVICE int AddBytePair(uint32_t weights, uint32_t bytes, int sum) {
#if defined(__CUDACC__) && __CUDA_ARCH__ >= 720
  if constexpr (kHighPair) {
    asm("dp2a.hi.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(weights), "r"(bytes));
  } else {
    asm("dp2a.lo.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(weights), "r"(bytes));
  }
  return sum;
#else
  const uint32_t pair = kHighPair ? bytes >> 16 : bytes;
  return sum + static_cast<int16_t>(weights) * static_cast<int>(pair & 255) +
         static_cast<int16_t>(weights >> 16) * static_cast<int>(pair >> 8 & 255);
#endif
}

// Clamps four numbers to bytes, and packs them with the first lowest.
OPWELL_DEVICE uint32_t PackBytes(int a, int b, int c, int d) {
#if defined(__CUDACC__) && __CUDA_ARCH__ >= 720
  uint32_t packed;
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, 0;" : "=r"(packed) : "r"(d), "r"(c));
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(packed) : "r"(b), "r"(a));
  return packed;
#else
  const auto clamped = [](int value) { return static_cast<uint32_t>(min(max(value, 0), 255)); };
  return clamped(a) | clamped(b) << 8 | clamped(c) << 16 | clamped(d) << 24;
#endif
}

}  // namespace opwelld::gpu
