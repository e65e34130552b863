// Bicubic and antialiased resizing, in tiles of four output rows. A block first sums down the
// source's columns into shared memory, and then along those sums, in the CPU's order.
#include "kernels/epilogue/rgb_column.cuh"
#include "kernels/ops/pixels/gpu_parts.cuh"

namespace opwelld::pixels {
namespace {

constexpr int kThreads = 128;
constexpr int kRows = kRgbColumnRows;
// The most elements of a source row that a tile reads.
constexpr int kSpan = 1024;
constexpr int kMaxSourceRows = 512;

struct TapsWork : Work {
  int tile_width;
};

// For each element of the span, its sum for each of the tile's rows.
struct ColumnSums {
  float4 vectors[kSpan + kSpan / 8];

  // Threads store four elements each, and the gaps spread them over the banks.
  OPWELL_DEVICE float4& operator[](uint32_t element) { return vectors[element + element / 8]; }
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
OPWELL_DEVICE void SumByteColumns(const Work& work, const RowWeights& rows, int begin, int end,
                                  ColumnSums& sums) {
  const int pitch = work.IndexOf(1, 0);
  const uint8_t* corner = static_cast<const uint8_t*>(work.in) + (rows.first * pitch + begin);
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

// Returns the element of a row at which the sums start: `begin`, or a little before.
template <class T>
OPWELL_DEVICE int SumColumns(const Work& work, int top, int begin, int end, ColumnSums& sums) {
  const int pitch = work.IndexOf(1, 0);
  if constexpr (std::is_same_v<T, uint8_t>) {
    const RowWeights rows =
        RowWeights::Gather(work, top, static_cast<float4*>(gpu::DynamicSharedMemory()));
    if (pitch % 4 != 0) {
      SumByteColumns<false>(work, rows, begin, end, sums);
      return begin;
    }
    begin -= static_cast<int>((reinterpret_cast<uintptr_t>(work.in) + begin) % 4);
    SumByteColumns<true>(work, rows, begin, end, sums);
  } else {
    // A weight of zero would spread an infinity, so each row takes only its own taps.
    for (int at = static_cast<int>(threadIdx.x); at < end - begin; at += kThreads) {
      float totals[kRows] = {};
      OPWELL_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const TapsEntry down = RowTaps(work, top + row);
        const int start = down.first() * pitch + begin + at;
        for (int k = 0, count = down.count(); k < count; ++k) {
          totals[row] = fmaf(down.weight(k), Load<T>(work, start + k * pitch), totals[row]);
        }
      }
      sums[at] = {totals[0], totals[1], totals[2], totals[3]};
    }
  }
  return begin;
}

// Makes kCount channels of column `x`, in each of the tile's rows.
template <class T, int kCount>
OPWELL_DEVICE void SumAcross(const Work& work, ColumnSums& sums, int begin, int top, int x,
                             int first_channel) {
  const int channels = kCount == 3 ? 3 : work.target.channels;
  const TapsEntry across = InGlobal(work.ColumnEntry(x));
  float4 totals[kCount] = {};
  int element = across.first() * channels + first_channel - begin;
#pragma unroll 2
  for (int k = 0, count = across.count(); k < count; ++k, element += channels) {
    const float weight = across.weight(k) * (std::is_same_v<T, uint8_t> ? kSecondScale : 1);
    OPWELL_UNROLL
    for (int c = 0; c < kCount; ++c) AddWeighted(sums[element + c], weight, totals[c]);
  }
  const EpilogueTarget target = work.target;
  if constexpr (kCount == 3) {
    if (TryStoreRgbColumn(target, top, x, totals)) return;
  }
  StoreColumn(target, top, x, first_channel, totals);
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    TapsKernel(const gpu::Tiled<TapsWork>* __restrict__ items) {
  __shared__ ColumnSums sums;
  const auto tile = gpu::TileOfBlock(items);
  const TapsWork& work = tile.work;
  const int top = tile.y * kRows, left = tile.x * work.tile_width, channels = work.target.channels;
  if (top >= work.target.height) return;
  const int right = min(left + work.tile_width, work.target.width);
  const TapsEntry first = InGlobal(work.ColumnEntry(left)),
                  last = InGlobal(work.ColumnEntry(right - 1));
  const int begin = SumColumns<T>(work, top, first.first() * channels,
                                  (last.first() + last.count()) * channels, sums);
  __syncthreads();
  for (int x = left + static_cast<int>(threadIdx.x); x < right; x += kThreads) {
    if (channels == 3) {
      SumAcross<T, 3>(work, sums, begin, top, x, 0);
    } else {
      for (int c = 0; c < channels; ++c) SumAcross<T, 1>(work, sums, begin, top, x, c);
    }
  }
}

// At most.
float SourceRowsOf(const Work& work) {
  return (kRows - 1) * work.geometry.down.scale() + static_cast<float>(work.down_words);
}

// Zero if one output pixel's taps are more than a tile can hold.
int TileWidthOf(const Work& work) {
  // Up to here a float places the taps to well within a pixel.
  constexpr int kLongestAxis = 1 << 20;
  const Axis &down = work.geometry.down, &across = work.geometry.across;
  if (std::max({down.size, down.resized, across.size, across.resized}) > kLongestAxis ||
      SourceRowsOf(work) > kMaxSourceRows || work.target.channels == 0) {
    return 0;
  }
  const int spare_columns = (kSpan - 4) / work.target.channels - work.across_words;
  if (spare_columns < 0) return 0;
  const int widest = std::min(static_cast<int>(spare_columns / across.scale()) + 1, 2 * kThreads);
  const int tiles = (work.target.width + widest - 1) / widest;
  return (work.target.width + tiles - 1) / tiles;
}

struct Enqueuer {
  gpu::Launcher& launcher;
  std::vector<gpu::Tiled<TapsWork>>& items;
  int most_rows;

  template <class T>
  void operator()(T) const {
    launcher.Run(TapsKernel<T>, items, kThreads, most_rows * sizeof(float4));
  }
};

}  // namespace

std::vector<Work> EnqueueTiledTaps(gpu::Launcher& launcher, const Variant& variant,
                                   const std::vector<Work>& works) {
  std::vector<gpu::Tiled<TapsWork>> items;
  std::vector<Work> others;
  items.reserve(works.size());
  int most_rows = 0;
  for (const Work& work : works) {
    if (const int width = TileWidthOf(work); width > 0) {
      most_rows = std::max(most_rows, static_cast<int>(SourceRowsOf(work)));
      items.push_back(gpu::Cover(TapsWork{work, width}, {work.target.width, work.target.height},
                                 {width, kRows}));
    } else {
      others.push_back(work);
    }
  }
  VisitSource(variant, Enqueuer{launcher, items, most_rows});
  return others;
}

}  // namespace opwelld::pixels
