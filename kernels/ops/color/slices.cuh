// A kernel for ops that may measure a whole image before they change it. A block takes a slice of
// an image, which is a run of strips.
//
// An Op has a Work that derives from Sliced, its Shared memory, its Element, and three functions:
//   Measure(work, slice, shared)  leaves a slice's statistics in shared memory
//   AddToImage(work, shared)      adds them to the image's totals; false if this thread added none
//   Apply(work, slice, shared)    stores a slice; it calls AwaitTotals before it reads the totals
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
  // Blocks draw numbered turns. A turn measures one slice, or applies one that was measured at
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

  uint32_t slices;

  // Starts a slice on its way to the L2 cache, while its block makes tables or takes other strips.
  OPWELL_DEVICE void Prefetch(int slice) const {
    const auto* bytes = static_cast<const uint8_t*>(in);
    const int length = strips_per_slice * Strip<uint8_t>::kElements;
    const int begin = slice * length + (kChunkBytes - SkewOf<kChunkBytes>(bytes)) % kChunkBytes;
    const int size = min(length, in_bytes - begin) & -kChunkBytes;
    if (threadIdx.x != 0 || size <= 0 || schedule == Schedule::kWhole) return;
    gpu::PrefetchToL2(bytes + begin, size);
  }

  // A whole group of threads calls it.
  OPWELL_DEVICE void AwaitTotals() const {
    if (schedule != Schedule::kLagged) return;
    while (gpu::GroupBallot(LaneOfThread() == 0 &&
                            atomicAdd(&totals.counters().measured, 0U) < slices) != 0) {
    }
    __threadfence();
  }

  struct Strips {
    // The first one's first pixel.
    int start, count;
  };

  template <class T>
  OPWELL_DEVICE Strips StripsOf(int slice) const {
    constexpr int kPixels = Strip<T>::kPixels;
    const int start =
        slice * strips_per_slice * kPixels - Strip<T>::LeadFor(out, out_bytes, is_planar);
    return {start, min(strips_per_slice, (covered - start + kPixels - 1) / kPixels)};
  }

  // Calls visit(the strip's first pixel) for this group's strips of a slice. Measuring goes
  // backwards, so that the strips that are applied first are the likeliest to be in a cache.
  template <class T, class Visit>
  OPWELL_DEVICE void ForEachStrip(int slice, bool is_measuring, Visit visit) const {
    const Strips strips = StripsOf<T>(slice);
#pragma unroll 1
    for (int i = threadIdx.x / kGroupLanes; i < strips.count; i += blockDim.x / kGroupLanes) {
      visit(strips.start + (is_measuring ? strips.count - 1 - i : i) * Strip<T>::kPixels);
    }
  }
};

// What a block does.
struct Turn {
  uint32_t item, slice;
  bool measures, applies;

  // For a grid with two blocks for each slice. The first turns only measure, and the last only
  // apply. In between they alternate, an image and kSlack slices apart, so that few have to wait.
  OPWELL_DEVICE static Turn Lagged(uint32_t number) {
    constexpr uint32_t kSlack = 200;
    const uint32_t per_item = gridDim.x / 2, slices = per_item * gridDim.y;
    const uint32_t lag = min(per_item + kSlack, slices), late = number - lag;
    const bool is_last = number >= 2 * slices - lag;
    const bool measures = number < lag || (!is_last && late % 2 == 0);
    const uint32_t slice =
        number < lag ? number : (is_last ? number - slices : late / 2 + (measures ? lag : 0));
    return {slice / per_item, slice % per_item, measures, !measures};
  }
};

template <class Op>
__global__ void OPWELL_LAUNCH_BOUNDS(kWholeImageThreads, 64)
    SliceKernel(const gpu::GridPart<typename Op::Work> part) {
  using Tiled = gpu::Tiled<typename Op::Work>;
  __shared__ uint4 storage[sizeof(Tiled) / sizeof(uint4)];
  auto* words = reinterpret_cast<uint64_t*>(storage);
  const auto& work = reinterpret_cast<Tiled*>(storage)->work;
  // In registers, it would make an Op spill.
  __shared__ Turn turn;
  part.CopyItem(blockIdx.y, words);
  if (threadIdx.x == 0) turn = {blockIdx.y, blockIdx.x, true, true};
  __syncthreads();
  if (work.schedule == Schedule::kLagged) {
    if (threadIdx.x == 0) turn = Turn::Lagged(atomicAdd(&part[0].work.totals.counters().turns, 1U));
    __syncthreads();
    part.CopyItem(turn.item, words);
    __syncthreads();
  }
  __shared__ typename Op::Shared shared;
  if (turn.slice >= work.slices) return;
  work.Prefetch(turn.slice);
  if (work.schedule != Schedule::kUnmeasured && turn.measures)
    Op::Measure(work, turn.slice, shared);
  if (turn.applies) return Op::Apply(work, turn.slice, shared);
  if (Op::AddToImage(work, shared)) __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(&work.totals.counters().measured, 1U);
}

// An op that `waits_on_memory` gains more from finding a slice in a cache than turns cost it.
template <class Op>
void RunInSlices(gpu::Batch& batch, std::vector<typename Op::Work> works,
                 bool waits_on_memory = false) {
  constexpr int kMeasuredStrips = 24;
  using Strip = color::Strip<typename Op::Element>;
  // One block for each image fills a card only if there are many images.
  const int most_whole_strips = batch.count() >= 64
                                    ? (waits_on_memory ? 2 : 4) * std::min(batch.count(), 128)
                                    : kMeasuredStrips;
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
    work.slices =
        (work.covered + Strip::kMostLead - 1) / (work.strips_per_slice * Strip::kPixels) + 1;
    const int turns = work.schedule == Schedule::kLagged ? 2 : 1;
    group.items.push_back(gpu::Cover(work, {int64_t{turns} * work.slices}, {1}));
  }
  ClearTotals(batch, totals);
  for (Group& group : groups) {
    batch.Run(SliceKernel<Op>, group.items,
              std::min(group.most_threads, group.most_strips * kGroupLanes));
  }
}

}  // namespace opwelld::color
