// Kernels for ops whose output depends only on the inputs at the same place. An Op is an item's
// descriptor.
#pragma once

#include <type_traits>
#include <vector>

#include "kernels/gpu/like_items.cuh"
#include "kernels/ops/color/strip.cuh"

namespace opwelld::color {

// ---- Element by element. An Op has `out` and its `size` in elements. Load(at) starts the loads
// for the chunk of the output at `at`, and Make(at, loads) returns that chunk. In between, the
// whole block calls Prepare(), if the Op has it.

inline constexpr int kMapThreads = 256;

template <class Op>
concept Prepares = requires(Op op) {
  op.Prepare();
};

template <class Op>
inline constexpr int kChunksPerThread = Prepares<Op> ? 4 : 2;

template <class Op>
inline constexpr int kMappedPerChunk = kChunkBytes / sizeof(*Op::out);

template <class Op>
__global__ void __launch_bounds__(kMapThreads) MapKernel(const gpu::GridPart<Op> part) {
  constexpr int kCount = kMappedPerChunk<Op>, kRound = kMapThreads * kCount;
  const auto item = part[blockIdx.y];
  if (blockIdx.x >= item.tiles) return;
  const Op op = item.work;
  const int first = static_cast<int>(blockIdx.x) * kChunksPerThread<Op> * kRound +
                    static_cast<int>(threadIdx.x) * kCount - SkewOf<kCount>(op.out);
  decltype(op.Load(0)) loads[kChunksPerThread<Op>];
#pragma unroll
  for (int i = 0; i < kChunksPerThread<Op>; ++i) {
    if (first + i * kRound < op.size) loads[i] = op.Load(first + i * kRound);
  }
  if constexpr (Prepares<Op>) op.Prepare();
#pragma unroll
  for (int i = 0; i < kChunksPerThread<Op>; ++i) {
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
        gpu::Cover(op, {op.size + kCount - 1}, {kChunksPerThread<Op> * kMapThreads * kCount}));
  }
  batch.Run(MapKernel<Op>, items, kMapThreads);
}

// The loads of an op with two inputs.
template <class T, int kCount = kChunkBytes / sizeof(T)>
struct TwoLoads {
  Loading<T, kCount> own, other;
};

// ---- Pixel by pixel, in RGB. An Op has `in`, `out` and `pixels`. lead() is the Strip's LeadFor,
// and Finish(strip, its first pixel) takes a strip from Order::kPixels to the output.

inline constexpr int kStripThreads = 128;

template <class Op>
using StripOf = Strip<std::remove_cvref_t<decltype(*Op::in)>>;

template <class Op>
__global__ void __launch_bounds__(kStripThreads) StripKernel(const gpu::GridPart<Op> part) {
  const auto item = part[blockIdx.y];
  if (blockIdx.x >= item.tiles) return;
  const Op op = item.work;
  const auto index = static_cast<int>((blockIdx.x * kStripThreads + threadIdx.x) / kGroupLanes);
  const int first = index * StripOf<Op>::kPixels - op.lead();
  if (first >= op.pixels) return;
  StripOf<Op> strip;
  strip.template Load<Order::kPixels>(op.in, 3 * first, 3 * op.pixels);
  op.Finish(strip, first);
}

// Runs op_of(work) for each of `works`.
template <class Op, class Work, class OpOf>
void MapPixels(gpu::Batch& batch, const std::vector<Work>& works, OpOf op_of) {
  std::vector<gpu::Tiled<Op>> items;
  items.reserve(works.size());
  for (const Work& work : works) {
    const Op op = op_of(work);
    if (op.pixels == 0) continue;
    items.push_back(gpu::Cover(op, {op.pixels + StripOf<Op>::kMostLead},
                               {kStripThreads / kGroupLanes * StripOf<Op>::kPixels}));
  }
  batch.Run(StripKernel<Op>, items, kStripThreads);
}

// The start of an Op whose output is like its input.
template <class T>
struct RgbToRgb {
  using InArgument = void;

  const T* in;
  T* out;
  int pixels;

  OPWELL_DEVICE int lead() const { return Strip<T>::LeadFor(out, sizeof(T), /*is_planar=*/false); }

  OPWELL_DEVICE void Store(Strip<T>& strip, int first) const {
    strip.ToMemoryOrder();
    strip.Store(gpu::AsGlobal(out), 3 * first, 3 * pixels);
  }
};

}  // namespace opwelld::color
