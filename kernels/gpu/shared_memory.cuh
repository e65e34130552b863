// Filling shared memory, and indexing it. Like vendor.cuh, this file knows which compiler it has.
#pragma once

#include <cstdint>

#include "kernels/gpu/vendor.cuh"

namespace opwelld::gpu {

// Starts a copy of 16 aligned bytes from global memory. Newer NVIDIA cards use no registers for it,
// so a thread can have any number in flight.
OPWELL_DEVICE void StartCopyToShared(void* to, const void* from) {
#if defined(__CUDACC__) && __CUDA_ARCH__ >= 800
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(to));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from));
#else
  *static_cast<uint4*>(to) = LoadReadOnly(static_cast<const uint4*>(from));
#endif
}

// Waits for the calling thread's copies. Other threads see them after a barrier.
OPWELL_DEVICE void FinishCopiesToShared() {
#if defined(__CUDACC__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Added to a number below 2^22 in size, this leaves its whole part in the low bits of the sum.
inline constexpr float kFloorBias = 0x1.8p23F;

// floor(value) + kFloorBias.
OPWELL_DEVICE float BiasedFloor(float value) {
#if defined(__HIP__)
  return floorf(value) + kFloorBias;
#else
  return __fadd_rz(value, kFloorBias);
#endif
}

}  // namespace opwelld::gpu
