// The fixed-point resize. A block filters the source under its tile across, 16 rows at a time, into
// shared memory, and then filters that down. Shared memory has four rows of a column in each word,
// which is the form in which a card weights and adds two bytes with one instruction.
#include "kernels/gpu/byte_sums.cuh"
#include "kernels/ops/pixels/fixed_point.h"
#include "kernels/ops/pixels/gpu_parts.cuh"

namespace opwelld::pixels {
namespace {

constexpr int kThreads = 128;
constexpr int kChunkRows = 16;
// A tile's limits: the bytes of a source row, the quads, the output rows, the words that have been
// filtered across, and the sets of four weights for filtering down.
constexpr int kSpan = kThreads / gpu::kGroupLanes * ByteColumns::kPerGroup;
constexpr int kMostQuads = kThreads / 2, kMostRows = 64;
constexpr int kFilteredWords = 24 * kThreads, kWeightSets = 256;

struct FixedJob : TiledWork {
  // The most words of a column that an output row's taps lie in.
  int tap_words;
};

// The taps across of one element of a quad.
struct alignas(8) Slot {
  uint16_t first_element, count;
  int x;
};

struct TileMemory {
  // A chunk of the source.
  uint4 source[Spaced(kSpan + 4)];
  // For each four rows, a vector for each quad.
  uint4 filtered[kFilteredWords / 4];
  uint2 weights[kWeightSets];
  // For each output row, the vector of `filtered` at which its taps start.
  uint16_t first_vectors[kMostRows];
  Slot slots[4 * kMostQuads];
};

OPWELL_DEVICE int End(const TapsEntry& entry) { return entry.first() + entry.count(); }

// Swaps the rows and the columns of a square of bytes.
OPWELL_DEVICE void Transpose(uint32_t* words) {
  const uint32_t low[] = {gpu::PickBytes<0x5140>(words[0], words[1]),
                          gpu::PickBytes<0x5140>(words[2], words[3])};
  const uint32_t high[] = {gpu::PickBytes<0x7362>(words[0], words[1]),
                           gpu::PickBytes<0x7362>(words[2], words[3])};
  words[0] = gpu::PickBytes<0x5410>(low[0], low[1]);
  words[1] = gpu::PickBytes<0x7632>(low[0], low[1]);
  words[2] = gpu::PickBytes<0x5410>(high[0], high[1]);
  words[3] = gpu::PickBytes<0x7632>(high[0], high[1]);
}

// Lines each output row's weights up with the words of `filtered`, which start at `first_row`.
OPWELL_DEVICE void PlaceRowWeights(const FixedJob& job, int top, int first_row,
                                   TileMemory& memory) {
  constexpr int kThreadsPerRow = kThreads / kMostRows;
  const int row = static_cast<int>(threadIdx.x) / kThreadsPerRow;
  if (row >= job.tile_height) return;
  const TapsEntry down = InGlobal(job.RowEntry(min(top + row, job.target.height - 1)));
  const int start = down.first() - first_row, count = down.count();
  memory.first_vectors[row] = static_cast<uint16_t>(start / 4 * job.layout.quads);
  auto* pairs = reinterpret_cast<uint32_t*>(memory.weights + row * job.tap_words);
  for (int i = threadIdx.x % kThreadsPerRow; i < 2 * job.tap_words; i += kThreadsPerRow) {
    const int k = 2 * i - start % 4;
    const uint32_t pair = k >= -1 && k < count ? down.Word(2 + max(k, 0)) : 0;
    pairs[i] = k < 0 ? pair << 16 : pair;
  }
}

// Filters one element of a chunk's rows, and stores `words` words, a row of `filtered` apart.
OPWELL_DEVICE void FilterAcross(const FixedJob& job, const TileMemory& memory, Slot slot,
                                int precision, int words, uint32_t* out) {
  const int channels = job.target.channels;
  const TapsEntry across = InGlobal(job.ColumnEntry(slot.x));
  int sums[kChunkRows];
  for (int& sum : sums) sum = 1 << (precision - 1);
  uint32_t element = slot.first_element;
#pragma unroll 1
  for (int k = 0; k < slot.count; k += 2, element += 2 * channels) {
    const auto weights = static_cast<uint32_t>(gpu::LoadReadOnly(&across.Word(2 + k)));
    const uint4 tap = memory.source[Spaced(element)];
    const uint4 next = memory.source[Spaced(element + channels)];
    const auto add = [&](uint32_t first, uint32_t second, int* four) {
      const uint32_t upper = gpu::PickBytes<0x5140>(first, second);
      const uint32_t lower = gpu::PickBytes<0x7362>(first, second);
      four[0] = gpu::AddBytePair<false>(weights, upper, four[0]);
      four[1] = gpu::AddBytePair<true>(weights, upper, four[1]);
      four[2] = gpu::AddBytePair<false>(weights, lower, four[2]);
      four[3] = gpu::AddBytePair<true>(weights, lower, four[3]);
    };
    add(tap.x, next.x, sums);
    add(tap.y, next.y, sums + 4);
    add(tap.z, next.z, sums + 8);
    add(tap.w, next.w, sums + 12);
  }
  OPWELL_UNROLL
  for (int word = 0; word < kChunkRows / 4; ++word) {
    const int* four = sums + 4 * word;
    const uint32_t packed = gpu::PackBytes(four[0] >> precision, four[1] >> precision,
                                           four[2] >> precision, four[3] >> precision);
    if (word < words) out[word * 4 * job.layout.quads] = packed;
  }
}

// Makes and stores four rows of a quad, from `row` of the tile down.
OPWELL_DEVICE void FilterDown(const FixedJob& job, const TileMemory& memory,
                              const TiledWork::Place& place, int row, const Quad& quad, int index,
                              int precision) {
  int sums[4][4];
  const uint4* vectors[4];
  OPWELL_UNROLL
  for (int r = 0; r < 4; ++r) {
    for (int& sum : sums[r]) sum = 1 << (precision - 1);
    vectors[r] = memory.filtered + memory.first_vectors[row + r] + index;
  }
  const int tap_words = job.tap_words, quads = job.layout.quads;
#pragma unroll 1
  for (int word = 0; word < tap_words; ++word) {
    OPWELL_UNROLL
    for (int r = 0; r < 4; ++r) {
      const uint2 weights = memory.weights[(row + r) * tap_words + word];
      const uint4 vector = vectors[r][word * quads];
      const uint32_t columns[] = {vector.x, vector.y, vector.z, vector.w};
      OPWELL_UNROLL
      for (int i = 0; i < 4; ++i) {
        sums[r][i] = gpu::AddBytePair<true>(
            weights.y, columns[i], gpu::AddBytePair<false>(weights.x, columns[i], sums[r][i]));
      }
    }
  }
  uint32_t bytes[4][4];
  float values[4][4];
  OPWELL_UNROLL
  for (int r = 0; r < 4; ++r) {
    OPWELL_UNROLL
    for (int i = 0; i < 4; ++i) {
      bytes[r][i] = min(max(sums[r][i] >> precision, 0), 255);
      values[r][i] = static_cast<float>(bytes[r][i]);
    }
  }
  uint32_t rows[4];
  job.FindRows(place.image, place.top + row, rows);
  if (StoresPlainBytes(job.target)) return quad.Write<uint8_t>(rows, bytes);
  quad.Store(rows, values, false);
}

__global__ void OPWELL_LAUNCH_BOUNDS(kThreads, 64)
    FixedKernel(const gpu::Tiled<FixedJob>* __restrict__ items) {
  __shared__ TileMemory memory;
  const auto tile = gpu::TileOfBlock(items);
  const FixedJob& job = tile.work;
  const TiledWork::Place place = job.PlaceOf(tile.x, tile.y);
  if (place.image >= job.stack.count) return;
  const int top = place.top, left = place.left;
  const int thread = static_cast<int>(threadIdx.x), channels = job.target.channels;
  const int rows = min(job.tile_height, job.target.height - top), quads = job.layout.quads;
  const StripColumns columns(job.target, job.layout, left);
  const int first_row = InGlobal(job.RowEntry(top)).first();
  const int source_rows = End(InGlobal(job.RowEntry(top + rows - 1))) - first_row;
  const int first_column = InGlobal(job.ColumnEntry(columns.first)).first();
  const int span = (End(InGlobal(job.ColumnEntry(columns.last))) - first_column) * channels;
  const Precisions& precisions = *gpu::AsGlobal(&Precisions::Of(job));

  const uint32_t pitch = job.IndexOf(1, 0);
  const ByteColumns source(place.in, job.IndexOf(first_row, first_column),
                           job.IndexOf(first_row + source_rows - 1, first_column) + span - 1);
  // A chunk's loads are in flight while the one before it is filtered.
  uint32_t words[kChunkRows] = {};
  const bool loads = ByteColumns::GroupHasAny(span);
  const auto load = [&](int first) {
    if (!loads || ByteColumns::Column() >= span + 4) return;
    OPWELL_UNROLL
    for (int r = 0; r < kChunkRows; ++r) words[r] = source.Load((first + r) * pitch);
  };
  load(0);

  PlaceRowWeights(job, top, first_row, memory);
  if (thread < quads) {
    const Quad quad(job.target, job.layout, left, thread);
    OPWELL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const TapsEntry across = InGlobal(job.ColumnEntry(quad[i].x));
      memory.slots[4 * thread + i] = {
          static_cast<uint16_t>((across.first() - first_column) * channels + quad[i].channel),
          static_cast<uint16_t>(across.count()), quad[i].x};
    }
  }

#pragma unroll 1
  for (int first = 0; first < source_rows; first += kChunkRows) {
    if (loads) {
      OPWELL_UNROLL
      for (int r = 0; r < kChunkRows; ++r) words[r] = source.Align(words[r], (first + r) * pitch);
      OPWELL_UNROLL
      for (int r = 0; r < kChunkRows; r += 4) Transpose(words + r);
      if (!ByteColumns::OnlyHelps()) {
        uint4* own = memory.source + Spaced(ByteColumns::Column());
        OPWELL_UNROLL
        for (int i = 0; i < 4; ++i) own[i] = {words[i], words[4 + i], words[8 + i], words[12 + i]};
      }
    }
    if (first + kChunkRows < source_rows) load(first + kChunkRows);
    __syncthreads();
#pragma unroll 1
    for (int slot = thread; slot < 4 * quads; slot += kThreads) {
      FilterAcross(job, memory, memory.slots[slot], precisions.of_axis[1],
                   (source_rows - first + 3) / 4,
                   reinterpret_cast<uint32_t*>(memory.filtered) + first * quads + slot);
    }
    __syncthreads();
  }

  const int bands = kThreads / quads, band = thread / quads;
  const Quad quad(job.target, job.layout, left, thread % quads);
  if (band >= bands || quad.is_empty()) return;
#pragma unroll 1
  for (int row = 4 * band; row < rows; row += 4 * bands) {
    FilterDown(job, memory, place, row, quad, thread % quads, precisions.of_axis[0]);
  }
}

// A block makes the taps of one axis.
constexpr int kTapsThreads = 256;

__global__ void __launch_bounds__(kTapsThreads)
    TapsKernel(const gpu::Tiled<Work>* __restrict__ items) {
  __shared__ int fewest;
  const auto tile = gpu::TileOfBlock(items);
  const Work work = tile.work;
  const bool is_down = tile.x == 0;
  if (threadIdx.x == 0) fewest = Precisions::kMostBits;
  __syncthreads();
  atomicMin(&fewest, Precisions::OfEvery(work, is_down, threadIdx.x, kTapsThreads));
  __syncthreads();
  const int begin = is_down ? 0 : work.target.height;
  const int end = begin + (is_down ? work.target.height : work.target.width);
  for (int i = begin + static_cast<int>(threadIdx.x); i < end; i += kTapsThreads) {
    MakeFixedTaps::Fill(work, EntrySlot(work, i), fewest);
  }
}

// A tile's size in output pixels. Its width is zero if the filters are too long for any tile.
struct TileSize {
  int width = 0, height = 0, tap_words = 0;
};

TileSize TileSizeOf(const Work& work) {
  constexpr int kLongestAxis = 1 << 16;
  const Geometry& geometry = work.geometry;
  const EpilogueTarget& target = work.target;
  const int tap_words = work.down_words / 4 + 1;
  // The last pair of taps may have one past the span.
  const int spare_columns = kSpan / target.channels - work.across_words + 1;
  if (std::max(geometry.down.resized, geometry.across.resized) > kLongestAxis ||
      spare_columns < 1 || 4 * tap_words > kWeightSets) {
    return {};
  }
  // The words of a column that `height` rows read, with or without weights.
  const auto words_of = [&](int height) {
    return static_cast<int>(static_cast<float>(height - 1) * geometry.down.scale() + 1) / 4 +
           tap_words;
  };
  const int most_quads = std::min(kMostQuads, kFilteredWords / 4 / words_of(4));
  int widest = target.has_color_matrix ? most_quads : most_quads / target.channels * 4;
  widest = std::min(widest, static_cast<int>((spare_columns - 1) / geometry.across.scale()) + 1);
  if (widest < 1) return {};
  const int width = QuadLayout::EvenWidth(target.width, widest);
  // Tall tiles repeat less of the filtering across, but leave fewer blocks.
  constexpr int kWords = 20;
  const int most_words = std::min(kFilteredWords / 4 / QuadLayout::QuadsOf(target, width),
                                  std::max(kWords, 4 * tap_words));
  const float fitting =
      static_cast<float>(4 * (most_words - tap_words) + 2) / geometry.down.scale();
  int tallest = std::min({static_cast<int>(fitting) + 1, kMostRows, kWeightSets / tap_words});
  tallest = std::max(tallest / 4 * 4, 4);
  const int tiles = (target.height - 1) / tallest + 1;
  return {width, ((target.height - 1) / tiles / 4 + 1) * 4, tap_words};
}

// Filters that are too long for a tile take two passes, with the rows between in scratch memory.
struct Between {
  uint8_t* bytes;
  int top, length;

  OPWELL_DEVICE explicit Between(const Work& work)
      : bytes(reinterpret_cast<uint8_t*>(&Precisions::Of(work) + 1)),
        top(work.RowEntry(0).first()),
        length(work.target.width * work.target.channels) {}
};

OPWELL_DEVICE int Filtered(const TapsEntry& taps, const uint8_t* first, int step, int precision) {
  int sum = 0;
  for (int k = 0, count = taps.count(); k < count; ++k)
    sum += FixedWeight(taps, k) * first[k * step];
  return RoundedByte(sum, precision);
}

struct AcrossPass {
  OPWELL_HOST_DEVICE static int Count(const Work& work) {
    return MostSourceRows(work.geometry, work.target.height) * work.target.width;
  }
  static int64_t Cost(const Work& work) {
    return int64_t{work.target.channels} * work.across_words;
  }

  OPWELL_DEVICE static void Apply(const Work& work, int i) {
    const Between between(work);
    const int row = between.top + i / work.target.width, channels = work.target.channels;
    if (row >= End(work.RowEntry(work.target.height - 1))) return;
    const TapsEntry across = work.ColumnEntry(i % work.target.width);
    const uint8_t* first = static_cast<const uint8_t*>(work.in) + work.IndexOf(row, across.first());
    for (int c = 0; c < channels; ++c) {
      between.bytes[i * channels + c] = static_cast<uint8_t>(
          Filtered(across, first + c, channels, Precisions::Of(work).of_axis[1]));
    }
  }
};

struct DownPass {
  OPWELL_HOST_DEVICE static int Count(const Work& work) {
    return work.target.height * work.target.width;
  }
  static int64_t Cost(const Work& work) { return int64_t{work.target.channels} * work.down_words; }

  OPWELL_DEVICE static void Apply(const Work& work, int i) {
    const int y = i / work.target.width, x = i % work.target.width;
    if (work.target.channels == 3) return Channels<3>(work, y, x, 0);
    for (int c = 0; c < work.target.channels; ++c) Channels<1>(work, y, x, c);
  }

  template <int kCount>
  OPWELL_DEVICE static void Channels(const Work& work, int y, int x, int first_channel) {
    const Between between(work);
    const TapsEntry down = work.RowEntry(y);
    const uint8_t* first = between.bytes + (down.first() - between.top) * between.length +
                           x * work.target.channels + first_channel;
    float values[kCount];
    for (int c = 0; c < kCount; ++c) {
      values[c] = static_cast<float>(
          Filtered(down, first + c, between.length, Precisions::Of(work).of_axis[0]));
    }
    work.target.Store(y, x, first_channel, values);
  }
};

}  // namespace

void EnqueueFixedPoint(gpu::Launcher& launcher, const Works& works) {
  Tiles<FixedJob> tiles;
  std::vector<gpu::Tiled<Work>> axes;
  std::vector<Work> others;
  axes.reserve(works.stacks.size());
  for (const Works::Stacked& stacked : works.stacks) {
    if (IsEmpty(stacked.work.target)) continue;
    const TileSize size = TileSizeOf(stacked.work);
    if (size.width == 0) {
      works.Unstack(stacked, others);
      continue;
    }
    axes.push_back(gpu::Cover(stacked.work, {2}, {1}));
    const FixedJob job{{stacked, size.width, size.height}, size.tap_words};
    tiles.Add(TiledWork::Cover(job), 0, works.stacks.size());
  }
  launcher.Run(TapsKernel, axes, kTapsThreads);
  tiles.Run(launcher, FixedKernel, kThreads);

  gpu::GpuRunner runner(launcher);
  MakeFixedPointTaps(runner, others);
  runner.Run<AcrossPass>(others);
  runner.Run<DownPass>(others);
}

}  // namespace opwelld::pixels
