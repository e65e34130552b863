// Bicubic and antialiased resizing. A block goes down its tile four output rows at a time. It sums
// down the source's columns into shared memory, and then along those sums, in the CPU's order.
#include "kernels/ops/pixels/gpu_parts.cuh"
#include "kernels/ops/pixels/rgb_taps.cuh"
#include "kernels/ops/pixels/torch_taps.h"

namespace opwelld::pixels {
namespace {

constexpr int kThreads = 128;
constexpr int kRows = 4;
// The elements of a source row that the block sums down at once, and how often it may do so.
constexpr int kSweep = kThreads / gpu::kGroupLanes * ByteColumns::kPerGroup, kMostSweeps = 4;
constexpr int kMostListed = 512, kMostSteps = 8;

// A tile has several steps of four rows.
struct TapsJob : TiledWork {
  // At least one more than the source rows that a step reads.
  int listed;

  OPWELL_HOST_DEVICE int all_listed() const { return tile_height / kRows * listed; }
};

// The source rows that each step reads, with the weight of each in the step's four rows. Every
// element is then loaded and unpacked once for the four.
struct RowList {
  float4* weights;
  // In elements, from the source's first row. A step's last word is its count of rows.
  uint32_t* offsets;

  OPWELL_HOST_DEVICE static int BytesFor(int rows) {
    return rows * int{sizeof(float4)} + (rows + 3) / 4 * int{sizeof(uint4)};
  }
};

// A weight of zero would spread an infinity, so floats skip the taps that a row does not have.
template <class T>
OPWELL_DEVICE float AbsentWeight() {
  return std::is_same_v<T, uint8_t> ? 0 : BitCast<float>(~0U);
}

template <class T>
OPWELL_DEVICE void AddWeighted(const float4& weights, float value, float4& sums) {
  const auto add = [&](float weight, float& sum) {
    if (std::is_same_v<T, uint8_t> || !IsNan(weight)) sum = fmaf(weight, value, sum);
  };
  add(weights.x, sums.x);
  add(weights.y, sums.y);
  add(weights.z, sums.z);
  add(weights.w, sums.w);
}

template <class T>
OPWELL_DEVICE void ListRows(const TapsJob& job, int top, const RowList& list) {
  for (int i = static_cast<int>(threadIdx.x); i < job.all_listed(); i += kThreads) {
    const int step = i / job.listed, place = i % job.listed;
    float weights[kRows];
    // A row's taps are listed from `start` on. Rows past the image's last repeat it.
    int start = 0, first = 0, count = 0, source_row = 0;
    OPWELL_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const TapsEntry down =
          InGlobal(job.RowEntry(min(top + kRows * step + r, job.target.height - 1)));
      start += min(down.first() - first, count);
      first = down.first();
      count = down.count();
      const int k = place - start;
      if (k >= 0) source_row = first + min(k, count - 1);
      weights[r] = AbsentWeight<T>();
      if (k >= 0 && k < count) {
        weights[r] = down.weight(k) * (std::is_same_v<T, uint8_t> ? kFirstScale : 1);
      }
    }
    list.weights[i] = {weights[0], weights[1], weights[2], weights[3]};
    list.offsets[i] = place + 1 < job.listed ? job.IndexOf(source_row, 0) : start + count;
  }
}

// Sums `span` elements of the listed rows, from element `begin` of a row on.
template <class T>
OPWELL_DEVICE void SumDown(const T* in, const RowList& rows, int count, int begin, int span,
                           float4* sums) {
  // The rows whose loads are in flight together.
  constexpr int kAtOnce = sizeof(T) == 1 ? 10 : 4;
  float4 totals[4] = {};
  if constexpr (std::is_same_v<T, uint8_t>) {
    if (!ByteColumns::GroupHasAny(span)) return;
    const ByteColumns source(in, begin, rows.offsets[count - 1] + begin + span - 1);
    for (int first = 0; first < count; first += kAtOnce) {
      uint32_t words[kAtOnce];
      OPWELL_UNROLL
      for (int r = 0; r < kAtOnce; ++r) {
        if (first + r >= count) break;
        words[r] = source.Load(rows.offsets[first + r]);
      }
      OPWELL_UNROLL
      for (int r = 0; r < kAtOnce; ++r) {
        if (first + r >= count) break;
        const uint32_t word = source.Align(words[r], rows.offsets[first + r]);
        const float4 weights = rows.weights[first + r];
        OPWELL_UNROLL
        for (int i = 0; i < 4; ++i) AddWeighted<T>(weights, ByteOf(word, i), totals[i]);
      }
    }
    if (ByteColumns::OnlyHelps()) return;
    OPWELL_UNROLL
    for (int i = 0; i < 4; ++i) sums[Spaced(ByteColumns::Column()) + i] = totals[i];
  } else {
    const int own = static_cast<int>(4 * threadIdx.x - 3 * (threadIdx.x % gpu::kGroupLanes));
    span = min(span, kSweep);
    if (own >= span) return;
    const T* columns[4];
    OPWELL_UNROLL
    for (int i = 0; i < 4; ++i) {
      columns[i] = in + (begin + min(own + i * gpu::kGroupLanes, span - 1));
    }
    for (int first = 0; first < count; first += kAtOnce) {
      T values[kAtOnce][4];
      OPWELL_UNROLL
      for (int r = 0; r < kAtOnce; ++r) {
        if (first + r >= count) break;
        const uint32_t offset = rows.offsets[first + r];
        OPWELL_UNROLL
        for (int i = 0; i < 4; ++i) values[r][i] = gpu::LoadReadOnly(columns[i] + offset);
      }
      OPWELL_UNROLL
      for (int r = 0; r < kAtOnce; ++r) {
        if (first + r >= count) break;
        const float4 weights = rows.weights[first + r];
        OPWELL_UNROLL
        for (int i = 0; i < 4; ++i) AddWeighted<T>(weights, Widen(values[r][i]), totals[i]);
      }
    }
    OPWELL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int element = own + i * gpu::kGroupLanes;
      if (element < span) sums[Spaced(element)] = totals[i];
    }
  }
}

template <class T>
__global__ void OPWELL_LAUNCH_BOUNDS(kThreads, 80) TapsKernel(const gpu::Table<TapsJob> table) {
  __shared__ uint4 item[gpu::Table<TapsJob>::kChunks];
  static_assert(kSweep % 8 == 0);
  const auto tile = gpu::TileOfBlock(table.Share(item));
  const TapsJob& job = tile.work;
  const TiledWork::Place place = job.PlaceOf(tile.x, tile.y);
  if (place.image >= job.stack.count) return;
  const int top = place.top, left = place.left;
  const int listed = job.all_listed(), channels = job.target.channels;
  auto* memory = static_cast<float4*>(gpu::DynamicSharedMemory());
  RowList list{memory, reinterpret_cast<uint32_t*>(memory + listed)};
  float4* sums = memory + RowList::BytesFor(listed) / sizeof(float4);
  ListRows<T>(job, top, list);

  const StripColumns columns(job.target, job.layout, left);
  const TapsEntry last = InGlobal(job.ColumnEntry(columns.last));
  const int begin = InGlobal(job.ColumnEntry(columns.first)).first() * channels;
  const int span = (last.first() + last.count()) * channels - begin;
  const Quad quad(job.target, job.layout, left, static_cast<int>(threadIdx.x));
  // For each element of the quad: its column, where its taps start in `sums`, and their count.
  uint32_t xs[4], starts[4];
  int counts[4];
  OPWELL_UNROLL
  for (int i = 0; i < 4; ++i) {
    const TapsEntry across = InGlobal(job.ColumnEntry(quad[i].x));
    xs[i] = quad[i].x;
    starts[i] = across.first() * channels + quad[i].channel - begin;
    counts[i] = across.count();
  }

  const int end = min(top + job.tile_height, job.target.height);
#pragma unroll 1
  for (int y = top; y < end; y += kRows, list.weights += job.listed, list.offsets += job.listed) {
    __syncthreads();
#pragma unroll 1
    for (int done = 0; done < span; done += kSweep) {
      SumDown(static_cast<const T*>(place.in), list, list.offsets[job.listed - 1], begin + done,
              span - done, sums + Spaced(done));
    }
    __syncthreads();
    if (quad.is_empty()) continue;
    float values[kRows][4] = {};
    const int32_t* weights = &job.ColumnEntry(0).Word(2);
    const int most = max(max(counts[0], counts[1]), max(counts[2], counts[3]));
#pragma unroll 1
    for (int k = 0; k < most; ++k, weights += job.target.width) {
      OPWELL_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (k >= counts[i]) continue;
        const auto weight = BitCast<float>(gpu::LoadReadOnly(weights + xs[i]));
        const float4 tap = sums[Spaced(starts[i] + k * channels)];
        values[0][i] = fmaf(weight, tap.x, values[0][i]);
        values[1][i] = fmaf(weight, tap.y, values[1][i]);
        values[2][i] = fmaf(weight, tap.z, values[2][i]);
        values[3][i] = fmaf(weight, tap.w, values[3][i]);
      }
    }
    if constexpr (std::is_same_v<T, uint8_t>) {
      for (auto& row : values) {
        for (float& value : row) value *= kSecondScale;
      }
    }
    uint32_t rows[kRows];
    job.FindRows(place.image, y, rows);
    quad.Store(rows, values, true);
  }
}

// False if the filters are too long for any tile.
bool AddTiles(const Works::Stacked& stacked, const Works& works, Tiles<TapsJob>& tiles) {
  const Work& work = stacked.work;
  const Axis &down = work.geometry.down, &across = work.geometry.across;
  const EpilogueTarget& target = work.target;
  const float new_rows = std::min(down.scale(), static_cast<float>(work.down_words - 2));
  const int listed = static_cast<int>((kRows - 1) * new_rows) + work.down_words + 1;
  // Neighbouring strips both sum the columns that they share, so long filters get wide strips.
  constexpr int kFiltersPerStrip = 6;
  const int64_t filter = int64_t{work.across_words} * target.channels;
  // A shrinking strip needs two sweeps to have a quad for most threads.
  const int64_t sweeps =
      kFiltersPerStrip * filter / kSweep + (across.size > across.resized ? 2 : 1);
  const int span = kSweep * static_cast<int>(std::min<int64_t>(sweeps, kMostSweeps));
  if (listed > kMostListed || filter > span) return false;
  const int spare_columns = span / target.channels - work.across_words;
  const int widest = std::min(target.has_color_matrix ? kThreads : kThreads / target.channels * 4,
                              static_cast<int>(spare_columns / across.scale()) + 1);
  if (widest < 1) return false;
  const int width = QuadLayout::EvenWidth(target.width, widest);
  const int all_steps = (target.height - 1) / kRows + 1, strips = (target.width - 1) / width + 1;
  const int64_t wanted = int64_t{all_steps} * strips * works.items() / kBlocksToFillACard;
  // Floats are bound by memory, which short tiles suit.
  const bool is_wide = work.geometry.source_dtype == DType::kFloat32, shrinks = down.scale() > 1;
  const int longest = is_wide ? (shrinks ? 1 : 2) : kMostSteps;
  const auto most_steps = static_cast<int>(
      std::max<int64_t>(std::min<int64_t>({wanted, kThreads / listed, longest}), 1));
  const int steps = (all_steps - 1) / ((all_steps - 1) / most_steps + 1) + 1;
  TapsJob job{{stacked, width, steps * kRows}, listed};
  // Neighbouring threads then read nearer sums, in different banks.
  if (is_wide && shrinks && target.out_dtype == DType::kFloat32 && !target.has_color_matrix) {
    job.layout.shape = QuadLayout::Shape::kSpread;
  }
  tiles.Add(TiledWork::Cover(job),
            RowList::BytesFor(job.all_listed()) + Spaced(span) * sizeof(float4),
            works.stacks.size());
  return true;
}

}  // namespace

std::vector<Work> EnqueueTiledTaps(gpu::Launcher& launcher, const Variant& variant,
                                   const Works& works) {
  Tiles<TapsJob> tiles[3];
  Tiles<rgb_taps::TapsWork> rgb;
  std::vector<Work> with_taps, others;
  with_taps.reserve(works.stacks.size());
  for (const Works::Stacked& stacked : works.stacks) {
    if (IsEmpty(stacked.work.target)) continue;
    // Up to here a float places the taps to well within a pixel.
    constexpr int kLongestAxis = 1 << 20;
    const Axis &down = stacked.work.geometry.down, &across = stacked.work.geometry.across;
    const int kernel = IndexOfTuned(stacked.work.geometry.source_dtype);
    if (kernel >= 0 &&
        std::max({down.size, down.resized, across.size, across.resized}) <= kLongestAxis &&
        (rgb_taps::AddTiles(stacked, works.stacks.size(), rgb) ||
         AddTiles(stacked, works, tiles[kernel]))) {
      with_taps.push_back(stacked.work);
    } else {
      works.Unstack(stacked, others);
    }
  }
  with_taps.insert(with_taps.end(), others.begin(), others.end());
  gpu::GpuRunner runner(launcher);
  MakeFloatTaps(runner, variant, with_taps);
  const gpu::Streamed input = works.Input();
  rgb.Run(launcher, rgb_taps::RgbKernel, rgb_taps::kThreads, input);
  tiles[0].Run(launcher, TapsKernel<uint8_t>, kThreads, input);
  tiles[1].Run(launcher, TapsKernel<Float16>, kThreads, input);
  tiles[2].Run(launcher, TapsKernel<float>, kThreads, input);
  return others;
}

}  // namespace opwelld::pixels
