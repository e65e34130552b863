// A kernel for ops whose output elements depend only on the inputs' elements at the same place.
//
// An Op is an item's descriptor. It has `out` and its `size` in elements. Load(at) starts the loads
// for the chunk of the output at `at`, and Make(at, loads) returns that chunk.
#pragma once

#include <vector>

#include "kernels/gpu/like_items.cuh"
#include "kernels/ops/color/packed.cuh"

namespace opwelld::color {

inline constexpr int kMapThreads = 256, kChunksPerThread = 2;

template <class Op>
inline constexpr int kMappedPerChunk = kChunkBytes / sizeof(*Op::out);

template <class Op>
__global__ void __launch_bounds__(kMapThreads) MapKernel(const gpu::GridPart<Op> part) {
  constexpr int kCount = kMappedPerChunk<Op>, kRound = kMapThreads * kCount;
  const auto item = part[blockIdx.y];
  if (blockIdx.x >= item.tiles) return;
  const Op op = item.work;
  const int first = static_cast<int>(blockIdx.x) * kChunksPerThread * kRound +
                    static_cast<int>(threadIdx.x) * kCount - SkewOf<kCount>(op.out);
  decltype(op.Load(0)) loads[kChunksPerThread];
#pragma unroll
  for (int i = 0; i < kChunksPerThread; ++i) {
    if (first + i * kRound < op.size) loads[i] = op.Load(first + i * kRound);
  }
#pragma unroll
  for (int i = 0; i < kChunksPerThread; ++i) {
    const int at = first + i * kRound;
    if (at < op.size) op.Make(at, loads[i]).Store(gpu::AsGlobal(op.out), at, op.size);
  }
}

// Runs op_of(work) for each of `works`.
template <class Op, class Work, class OpOf>
void Map(gpu::Batch& batch, const std::vector<Work>& works, OpOf op_of) {
  constexpr int kCount = kMappedPerChunk<Op>;
  std::vector<gpu::Tiled<Op>> items;
  items.reserve(works.size());
  for (const Work& work : works) {
    const Op op = op_of(work);
    if (op.size == 0) continue;
    // The first chunk starts early by the output's skew.
    items.push_back(
        gpu::Cover(op, {op.size + kCount - 1}, {kChunksPerThread * kMapThreads * kCount}));
  }
  batch.Run(MapKernel<Op>, items, kMapThreads);
}

// The loads of an op with two inputs.
template <class T, int kCount = kChunkBytes / sizeof(T)>
struct TwoLoads {
  Loading<T, kCount> own, other;
};

}  // namespace opwelld::color
