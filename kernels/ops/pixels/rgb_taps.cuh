// Bicubic and antialiased resizing of three channels of bytes. It sums as taps_gpu.cu does, but a
// tile has only four rows, and a thread makes whole pixels, whose channels share their weights.
#pragma once

#include "kernels/epilogue/rgb_column.cuh"
#include "kernels/ops/pixels/gpu_parts.cuh"

namespace opwelld::pixels::rgb_taps {
namespace {

constexpr int kThreads = 128;
constexpr int kRows = kRgbColumnRows;
// The most elements of a source row that a tile reads.
constexpr int kSpan = 1024;
constexpr int kMaxSourceRows = 512;

struct TapsWork : Work {
  Stack stack;
  gpu::Divider tiles_down;
  int tile_width;
};

// For each element of the span, its sum for each of the tile's rows.
struct ColumnSums {
  float4 vectors[Spaced(kSpan)];

  OPWELL_DEVICE float4& operator[](uint32_t element) { return vectors[Spaced(element)]; }
};

// Rows past the image's last repeat it.
OPWELL_DEVICE TapsEntry RowTaps(const Work& work, int y) {
  return InGlobal(work.RowEntry(min(y, work.target.height - 1)));
}

OPWELL_DEVICE void AddWeighted(const float4& weights, float value, float4& sums) {
  sums = {fmaf(weights.x, value, sums.x), fmaf(weights.y, value, sums.y),
          fmaf(weights.z, value, sums.z), fmaf(weights.w, value, sums.w)};
}

// The source rows that a tile reads, and the weight of each in each output row. Most are zero, but
// every byte is then loaded and unpacked once.
struct RowWeights {
  int first, count;
  const float4* weights;

  // By all the threads of a block.
  static OPWELL_DEVICE RowWeights Gather(const Work& work, int top, float4* storage) {
    const TapsEntry last = RowTaps(work, top + kRows - 1);
    const int first = RowTaps(work, top).first(), count = last.first() + last.count() - first;
    const TapsEntry own = RowTaps(work, top + static_cast<int>(threadIdx.x % kRows));
    const int skipped = own.first() - first, taps = own.count();
    for (int i = static_cast<int>(threadIdx.x); i < kRows * count; i += kThreads) {
      const int k = i / kRows - skipped;
      reinterpret_cast<float*>(storage)[i] = k >= 0 && k < taps ? own.weight(k) * kFirstScale : 0;
    }
    __syncthreads();
    return {first, count, storage};
  }
};

// A thread sums four neighbouring bytes. `begin` and `end` count elements of a row. If kAligned,
// `begin` starts a word in every row.
template <bool kAligned>
OPWELL_DEVICE void SumDown(const uint8_t* in, int pitch, const RowWeights& rows, int begin, int end,
                           ColumnSums& sums) {
  const uint8_t* corner = in + (rows.first * pitch + begin);
  for (int at = 4 * static_cast<int>(threadIdx.x); at < end - begin; at += 4 * kThreads) {
    const int wanted = end - begin - at;
    const uint8_t* address = corner + at;
    float4 totals[4] = {};
#pragma unroll 4
    for (int row = 0; row < rows.count; ++row, address += pitch) {
      const int skew = kAligned ? 0 : reinterpret_cast<uintptr_t>(address) % 4;
      const auto* words = reinterpret_cast<const uint32_t*>(address - skew);
      uint32_t word = gpu::LoadReadOnly(words);
      if (!kAligned) {
        const bool needs_next = skew > 0 && skew + wanted > 4;
        word = __funnelshift_r(word, needs_next ? gpu::LoadReadOnly(words + 1) : 0, 8 * skew);
      }
      const float4 weights = rows.weights[row];
      OPWELL_UNROLL
      for (int i = 0; i < 4; ++i) AddWeighted(weights, ByteOf(word, i), totals[i]);
    }
    OPWELL_UNROLL
    for (int i = 0; i < 4; ++i) sums[at + i] = totals[i];
  }
}

// Makes and stores column `x` of the tile's rows. The sums start at element `begin` of a row.
OPWELL_DEVICE void SumAcross(const TapsWork& work, ColumnSums& sums, int begin, int image, int top,
                             int x) {
  const TapsEntry across = InGlobal(work.ColumnEntry(x));
  float4 totals[3] = {};
  int element = 3 * across.first() - begin;
#pragma unroll 2
  for (int k = 0, count = across.count(); k < count; ++k, element += 3) {
    const float weight = across.weight(k) * kSecondScale;
    OPWELL_UNROLL
    for (int c = 0; c < 3; ++c) AddWeighted(sums[element + c], weight, totals[c]);
  }
  EpilogueTarget target = work.target;
  target.out = static_cast<char*>(target.out) + image * work.stack.out_step;
  if (TryStoreRgbColumn(target, top, x, totals)) return;
#pragma unroll 1
  for (int y = top; y < min(top + kRows, target.height); ++y) {
    float values[3];
    OPWELL_UNROLL
    for (int c = 0; c < 3; ++c) {
      values[c] = totals[c].x;
      totals[c] = {totals[c].y, totals[c].z, totals[c].w, 0};
    }
    StoreResized(target, y, x, 0, values);
  }
}

__global__ void __launch_bounds__(kThreads) RgbKernel(const gpu::Table<TapsWork> table) {
  __shared__ uint4 item[gpu::Table<TapsWork>::kChunks];
  __shared__ ColumnSums sums;
  const auto tile = gpu::TileOfBlock(table.Share(item));
  const TapsWork& work = tile.work;
  const auto image = static_cast<int>(work.tiles_down.Divide(tile.y));
  if (image >= work.stack.count) return;
  const int top = (tile.y - image * static_cast<int>(work.tiles_down.divisor())) * kRows;
  const int left = tile.x * work.tile_width, right = min(left + work.tile_width, work.target.width);
  const TapsEntry last = InGlobal(work.ColumnEntry(right - 1));
  int begin = 3 * InGlobal(work.ColumnEntry(left)).first();
  const int end = 3 * (last.first() + last.count()), pitch = work.IndexOf(1, 0);
  const uint8_t* in = static_cast<const uint8_t*>(work.in) + image * work.stack.in_step;
  const RowWeights rows =
      RowWeights::Gather(work, top, static_cast<float4*>(gpu::DynamicSharedMemory()));
  if (pitch % 4 == 0) {
    begin -= static_cast<int>((reinterpret_cast<uintptr_t>(in) + begin) % 4);
    SumDown<true>(in, pitch, rows, begin, end, sums);
  } else {
    SumDown<false>(in, pitch, rows, begin, end, sums);
  }
  __syncthreads();
  for (int x = left + static_cast<int>(threadIdx.x); x < right; x += kThreads) {
    SumAcross(work, sums, begin, image, top, x);
  }
}

// False if the images are not RGB bytes, or if the filters are too long for a tile.
bool AddTiles(const Works::Stacked& stacked, size_t stacks, Tiles<TapsWork>& tiles) {
  const Work& work = stacked.work;
  const EpilogueTarget& target = work.target;
  // At most.
  const float source_rows =
      (kRows - 1) * work.geometry.down.scale() + static_cast<float>(work.down_words);
  const int spare_columns = (kSpan - 4) / 3 - work.across_words;
  if (work.geometry.source_dtype != DType::kUint8 || target.channels != 3 ||
      source_rows > kMaxSourceRows || spare_columns < 0) {
    return false;
  }
  const int widest =
      std::min(static_cast<int>(spare_columns / work.geometry.across.scale()) + 1, 2 * kThreads);
  const int across = (target.width - 1) / widest + 1, down = (target.height - 1) / kRows + 1;
  const TapsWork job{work, stacked.stack, gpu::Divider(down), (target.width - 1) / across + 1};
  tiles.Add(
      gpu::Cover(job, {target.width, int64_t{down} * stacked.stack.count}, {job.tile_width, 1}),
      static_cast<size_t>(source_rows) * sizeof(float4), stacks);
  return true;
}

}  // namespace
}  // namespace opwelld::pixels::rgb_taps
