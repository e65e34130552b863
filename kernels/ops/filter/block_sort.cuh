// Sorting the keys of a block, to learn the order of the positions that they came from.
#pragma once

#include <cstdint>

#include "kernels/gpu/vendor.cuh"

namespace opwelld::filter {

// An odd number, so that the threads' parts of an array start in different banks.
inline constexpr int kKeysPerThread = 15;

struct ThreadKeys {
  uint32_t keys[kKeysPerThread];
  uint32_t positions[kKeysPerThread];
};

// Batcher's odd-even merge sort.
OPWELL_DEVICE void SortInRegisters(ThreadKeys& own) {
#pragma unroll
  for (int stage = 0; stage < 16; ++stage) {
    const int sorted = 1 << stage / 4, gap = sorted >> stage % 4;
    if (gap == 0) continue;
#pragma unroll
    for (int a = 0; a < kKeysPerThread; ++a) {
      const int b = a + gap;
      if (b >= kKeysPerThread || a / (2 * sorted) != b / (2 * sorted)) continue;
      if (a / gap % 2 != (gap == sorted ? 0 : 1)) continue;
      const bool swaps = own.keys[b] < own.keys[a];
      const uint32_t key = own.keys[a], position = own.positions[a];
      own.keys[a] = swaps ? own.keys[b] : key;
      own.keys[b] = swaps ? key : own.keys[b];
      own.positions[a] = swaps ? own.positions[b] : position;
      own.positions[b] = swaps ? position : own.positions[b];
    }
  }
}

// A merge sort. `keys` is working memory for one more than the block's keys. A barrier must follow.
OPWELL_DEVICE void MergeSort(ThreadKeys& own, uint32_t* keys, uint16_t* positions) {
  const int first = threadIdx.x * kKeysPerThread, count = blockDim.x * kKeysPerThread;
  SortInRegisters(own);
#pragma unroll 1
  for (uint32_t threads = 1;; threads *= 2) {
#pragma unroll
    for (int i = 0; i < kKeysPerThread; ++i) {
      keys[first + i] = own.keys[i];
      positions[first + i] = own.positions[i];
    }
    if (threads >= blockDim.x) return;
    __syncthreads();

    // Two sorted lists meet at `middle`. Find where in each this thread's part of the result
    // starts.
    const int start = (threadIdx.x & ~(2 * threads - 1)) * kKeysPerThread;
    const int length = threads * kKeysPerThread;
    const int middle = min(start + length, count), end = min(middle + length, count);
    int a = max(start, first - (end - middle));
    for (int last = min(first, middle); a < last;) {
      const int trial = (a + last) / 2;
      if (keys[middle + first - 1 - trial] < keys[trial]) {
        last = trial;
      } else {
        a = trial + 1;
      }
    }
    int b = middle + first - a;
    uint32_t key_a = keys[a], key_b = keys[b];
#pragma unroll
    for (int i = 0; i < kKeysPerThread; ++i) {
      const bool takes_b = b < end && (a >= middle || key_b < key_a);
      const int taken = takes_b ? b : a;
      own.keys[i] = takes_b ? key_b : key_a;
      own.positions[i] = positions[taken];
      const uint32_t next = keys[taken + 1];
      if (takes_b) {
        key_b = next, ++b;
      } else {
        key_a = next, ++a;
      }
    }
    __syncthreads();
  }
}

// For keys below this, CountingSort is much faster.
inline constexpr int kCountedKeys = 288;

// `counts` is working memory for kCountedKeys. A barrier must follow.
OPWELL_DEVICE void CountingSort(ThreadKeys& own, uint32_t* counts, uint16_t* positions) {
#pragma unroll 1
  for (int key = threadIdx.x; key < kCountedKeys; key += blockDim.x) counts[key] = 0;
  __syncthreads();
  uint32_t among_equals[kKeysPerThread];
#pragma unroll
  for (int i = 0; i < kKeysPerThread; ++i) among_equals[i] = atomicAdd(&counts[own.keys[i]], 1U);
  __syncthreads();

  if (const int lane = threadIdx.x; lane < gpu::kGroupLanes) {
    constexpr int kPerLane = kCountedKeys / gpu::kGroupLanes;
    uint32_t* part = counts + lane * kPerLane;
    int through = 0;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) through += part[i];
#pragma unroll
    for (int gap = 1; gap < gpu::kGroupLanes; gap *= 2) {
      const int before = gpu::GroupShuffle(through, max(lane - gap, 0));
      if (lane >= gap) through += before;
    }
#pragma unroll
    for (int i = kPerLane - 1; i >= 0; --i) part[i] = through -= part[i];
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kKeysPerThread; ++i) {
    positions[counts[own.keys[i]] + among_equals[i]] = own.positions[i];
  }
}

}  // namespace opwelld::filter
