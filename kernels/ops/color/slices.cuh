// A kernel for ops that may measure a whole image before they change it. A block takes a slice of
// an image, which is a run of strips.
//
// An Op has a Work that derives from Sliced, its Shared memory, its Element, and three functions:
//   Measure(work, slice, shared)  leaves a slice's statistics in shared memory
//   AddToImage(work, shared)      adds them to the image's totals
//   Apply(work, slice, shared)    stores a slice, with the statistics that the schedule says
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "kernels/gpu/like_items.cuh"
#include "kernels/ops/color/passes.h"
#include "kernels/ops/color/strip.cuh"

namespace opwelld::color {

// The threads of a block that takes a slice, and of one that takes a whole image.
inline constexpr int kSliceThreads = 256, kWholeImageThreads = 512;

// Both ways of measuring read an image again while it is still in a cache.
enum class Schedule : uint8_t {
  kUnmeasured,
  // One block has the whole image, and its statistics stay in shared memory.
  kWhole,
  // Blocks draw numbered turns. A turn measures one slice, and applies one that was measured at
  // least an image earlier. It waits only for earlier turns' measuring, which waits for nothing, so
  // the grid ends in whatever order its blocks run.
  kLagged
};

// An image's statistics in its scratch, and then its SliceCounters.
struct Totals {
  using InArgument = void;

  uint32_t* words;
  // Zero if the image is not measured.
  int64_t count;

  OPWELL_HOST_DEVICE int64_t words_with_counters() const {
    return count + sizeof(SliceCounters) / 4;
  }

  OPWELL_DEVICE SliceCounters& counters() const {
    return *gpu::AsGlobal(reinterpret_cast<SliceCounters*>(words + count));
  }
};

void ClearTotals(gpu::Batch& batch, const std::vector<Totals>& totals);

struct Sliced {
  using InArgument = void;

  Totals totals;
  const void* in;
  void* out;
  // Zero unless the strips read the input in order.
  int in_bytes;
  // The RGB pixels that the strips cover.
  int covered;
  // An op sets this only for an image that it does not measure.
  int strips_per_slice;
  Schedule schedule;
  // The output's elements have this many bytes.
  uint8_t out_bytes;
  bool is_planar;

  // Starts a slice on its way to the L2 cache, while its block makes tables or takes other strips.
  OPWELL_DEVICE void Prefetch([[maybe_unused]] int slice) const {
#if defined(__CUDACC__) && __CUDA_ARCH__ >= 900
    const auto* bytes = static_cast<const uint8_t*>(in);
    const int length = strips_per_slice * Strip<uint8_t>::kElements;
    const int begin = slice * length + (kChunkBytes - SkewOf<kChunkBytes>(bytes)) % kChunkBytes;
    const int size = min(length, in_bytes - begin) & -kChunkBytes;
    if (threadIdx.x != 0 || size <= 0 || schedule == Schedule::kWhole) return;
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(bytes + begin), "r"(size));
#endif
  }

  // Calls visit(the strip's first pixel) for this group's strips of a slice. Measuring goes
  // backwards, so that the strips that are applied first are the likeliest to be in a cache.
  template <class T, class Visit>
  OPWELL_DEVICE void ForEachStrip(int slice, bool is_measuring, Visit visit) const {
    constexpr int kPixels = Strip<T>::kPixels;
    const int start =
        slice * strips_per_slice * kPixels - Strip<T>::LeadFor(out, out_bytes, is_planar);
    const int count = min(strips_per_slice, (covered - start + kPixels - 1) / kPixels);
#pragma unroll 1
    for (int i = threadIdx.x / kGroupLanes; i < count; i += blockDim.x / kGroupLanes) {
      visit(start + (is_measuring ? count - 1 - i : i) * kPixels);
    }
  }
};

// Orders this thread's accesses to global memory as other blocks see them.
OPWELL_DEVICE void Fence() {
#if defined(__CUDACC__) || defined(__HIPCC__)
  __threadfence();
#endif
}

template <class Op>
__global__ void OPWELL_LAUNCH_BOUNDS(kWholeImageThreads, 64)
    SliceKernel(const gpu::GridPart<typename Op::Work> part) {
  // The lag is an image and this many slices, so that a turn seldom has to wait.
  constexpr uint32_t kSlack = 400, kNone = ~0U;
  __shared__ typename Op::Shared shared;
  __shared__ uint4 storage[sizeof(part[0]) / sizeof(uint4)];
  auto* words = reinterpret_cast<uint64_t*>(storage);
  const auto& item = *reinterpret_cast<gpu::Tiled<typename Op::Work>*>(storage);
  __shared__ uint32_t turn;
  __shared__ uint32_t* turns;
  part.CopyItem(blockIdx.y, words);
  __syncthreads();
  const bool is_lagged = item.work.schedule == Schedule::kLagged;
  const uint32_t slices = gridDim.x * gridDim.y, lag = min(gridDim.x + kSlack, slices);
  // Makes `item` that of a slice of the grid, and returns the slice's place in it.
  const auto take = [&](uint32_t slice) {
    if (slice >= slices) return kNone;
    __syncthreads();
    part.CopyItem(slice / gridDim.x, words);
    __syncthreads();
    return slice % gridDim.x;
  };
  if (is_lagged) {
    take(0);
    if (threadIdx.x == 0) turns = &item.work.totals.counters().turns;
  }
  // There are `lag` more turns than blocks, so a block that draws a late one draws again.
  do {
    uint32_t slice = item.work.schedule == Schedule::kWhole ? 0 : kNone;
    if (is_lagged) {
      __syncthreads();
      if (threadIdx.x == 0) turn = atomicAdd(gpu::AsGlobal(turns), 1U);
      __syncthreads();
      slice = take(turn);
    }
    if (slice < item.tiles) {
      item.work.Prefetch(slice);
      Op::Measure(item.work, slice, shared);
      if (is_lagged) {
        Op::AddToImage(item.work, shared);
        Fence();
        __syncthreads();
        if (threadIdx.x == 0) atomicAdd(&item.work.totals.counters().measured, 1U);
      }
    }
    slice = is_lagged ? take(turn - lag) : blockIdx.x;
    if (slice >= item.tiles) continue;
    item.work.Prefetch(slice);
    if (is_lagged) {
      if (threadIdx.x == 0) {
        while (atomicAdd(&item.work.totals.counters().measured, 0U) < item.tiles) {
        }
        Fence();
      }
      __syncthreads();
    }
    Op::Apply(item.work, slice, shared);
  } while (is_lagged && turn >= slices - lag && turn < slices);
}

template <class Op>
void RunInSlices(gpu::Batch& batch, std::vector<typename Op::Work> works) {
  constexpr int kMeasuredStrips = 24;
  // One block for each image fills a card only if there are many images.
  const int most_whole_strips =
      batch.count() >= 64 ? 4 * std::min(batch.count(), 128) : kMeasuredStrips;
  using Strip = color::Strip<typename Op::Element>;
  // There is one for each Schedule.
  struct Group {
    int most_threads, most_strips = 0;
    std::vector<gpu::Tiled<typename Op::Work>> items;
  } groups[] = {{kSliceThreads}, {kWholeImageThreads}, {kSliceThreads}};
  std::vector<Totals> totals;
  for (typename Op::Work& work : works) {
    if (work.covered == 0) continue;
    const int strips = (work.covered + Strip::kPixels - 1) / Strip::kPixels;
    if (work.totals.count == 0) {
      work.schedule = Schedule::kUnmeasured;
    } else if (strips <= most_whole_strips) {
      work.schedule = Schedule::kWhole;
      work.strips_per_slice = strips + 1;
    } else {
      work.schedule = Schedule::kLagged;
      work.strips_per_slice = kMeasuredStrips;
      totals.push_back(work.totals);
    }
    Group& group = groups[static_cast<int>(work.schedule)];
    group.most_strips = std::max(group.most_strips, strips);
    group.items.reserve(works.size());
    group.items.push_back(gpu::Cover(work, {work.covered + Strip::kMostLead},
                                     {work.strips_per_slice * Strip::kPixels}));
  }
  ClearTotals(batch, totals);
  for (Group& group : groups) {
    batch.Run(SliceKernel<Op>, group.items,
              std::min(group.most_threads, group.most_strips * kGroupLanes));
  }
}

}  // namespace opwelld::color
