// Plain bilinear resizing. A thread goes down a band of rows with one quad.
#include "kernels/ops/pixels/gpu_parts.cuh"
#include "kernels/ops/pixels/rgb_bilinear.cuh"

namespace opwelld::pixels {
namespace {

// The rows that go through an epilogue together.
constexpr int kRows = 4;

struct BilinearJob {
  EpilogueTarget target;
  Stack stack;
  Bands bands;
  Axis down, across;
  int pitch;
  const void* in;
};

// Where an output row's two source rows start, the lower one's share, and where the row starts.
struct alignas(16) RowEntry {
  uint32_t upper, lower;
  float share;
  uint32_t out;
};

// Keeps a quad's last two source rows, interpolated across, since the next row often shares them.
template <class T>
class Interpolator {
 public:
  // Bytes are not converted, and so what Make gives has only the first scale.
  static constexpr bool kScaled = std::is_same_v<T, uint8_t>;

  OPWELL_DEVICE Interpolator(const BilinearJob& job, const Quad& quad)
      : in_(static_cast<const T*>(job.in)) {
    const Axis across = job.across;
    OPWELL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const Pair pair(across, quad[i].x);
      lefts_[i] = pair.low * job.target.channels + quad[i].channel;
      rights_[i] = pair.high * job.target.channels + quad[i].channel;
      shares_[i] = pair.share * (kScaled ? kFirstScale : 1);
    }
  }

  OPWELL_DEVICE void Make(const RowEntry& entry, float (&values)[4]) {
    if (entry.upper != upper_at_ || entry.lower != lower_at_) {
      const bool moves_up = entry.upper == lower_at_;
      Row above = {};
      if (!moves_up) above = Load(entry.upper);
      const Row below = Load(entry.lower);
      if (moves_up) {
        OPWELL_UNROLL
        for (int i = 0; i < 4; ++i) upper_[i] = lower_[i];
      } else {
        Mix(above, upper_);
      }
      Mix(below, lower_);
      upper_at_ = entry.upper;
      lower_at_ = entry.lower;
    }
    OPWELL_UNROLL
    for (int i = 0; i < 4; ++i) values[i] = upper_[i] + (lower_[i] - upper_[i]) * entry.share;
  }

 private:
  struct Row {
    std::conditional_t<kScaled, uint32_t, T> left[4], right[4];
  };

  OPWELL_DEVICE Row Load(uint32_t start) const {
    const T* in = in_ + start;
    Row row;
    OPWELL_UNROLL
    for (int i = 0; i < 4; ++i) {
      row.left[i] = gpu::LoadReadOnly(in + lefts_[i]);
      row.right[i] = gpu::LoadReadOnly(in + rights_[i]);
    }
    return row;
  }

  OPWELL_DEVICE void Mix(const Row& row, float (&mixed)[4]) const {
    OPWELL_UNROLL
    for (int i = 0; i < 4; ++i) {
      if constexpr (kScaled) {
        const auto left = BitCast<float>(row.left[i]);
        const auto right = BitCast<float>(row.right[i]);
        mixed[i] = fmaf(left, kFirstScale, (right - left) * shares_[i]);
      } else {
        mixed[i] = Widen(row.left[i]) + (Widen(row.right[i]) - Widen(row.left[i])) * shares_[i];
      }
    }
  }

  const T* in_;
  uint32_t lefts_[4], rights_[4];
  float shares_[4], upper_[4] = {}, lower_[4] = {};
  uint32_t upper_at_ = ~0U, lower_at_ = ~0U;
};

// If kPlain, the output is of type T, and has no epilogue that changes values.
template <class T, bool kPlain>
__global__ void OPWELL_LAUNCH_BOUNDS(Bands::kThreads, kPlain ? 56 : 80)
    BilinearKernel(const gpu::Table<BilinearJob> table) {
  __shared__ uint4 item[gpu::Table<BilinearJob>::kChunks];
  const auto tile = gpu::TileOfBlock(table.Share(item));
  if (tile.y > 0) return;
  const BilinearJob& job = tile.work;
  const auto band = job.bands.Tabulate<RowEntry>(tile.x, [&](int image, int y) {
    const Pair pair(job.down, y);
    const auto start = static_cast<uint32_t>(image * job.stack.in_step / sizeof(T));
    return RowEntry{start + pair.low * job.pitch, start + pair.high * job.pitch, pair.share,
                    OutputRow(job.target, job.stack, image, y)};
  });
  const Quad quad(job.target, job.bands.layout, 0, band.quad);
  Interpolator<T> interpolator(job, quad);
  __syncthreads();

  constexpr int kAtOnce = kPlain ? 1 : kRows;
#pragma unroll 1
  for (const RowEntry* entries = band.begin; entries < band.end; entries += kAtOnce) {
    float values[kAtOnce][4];
    uint32_t rows[kAtOnce];
    OPWELL_UNROLL
    for (int r = 0; r < kAtOnce; ++r) {
      const RowEntry entry = entries[r];
      interpolator.Make(entry, values[r]);
      rows[r] = entry.out;
    }
    if constexpr (kPlain) {
      uint32_t bits[1][4];
      OPWELL_UNROLL
      for (int i = 0; i < 4; ++i) {
        if constexpr (std::is_same_v<T, Float16>) {
          bits[0][i] = ToFloat16(values[0][i]).bits;
        } else {
          bits[0][i] = BitCast<uint32_t>(sizeof(T) == 1 ? fmaf(values[0][i], kSecondScale, 0x1p23F)
                                                        : values[0][i]);
        }
      }
      quad.Write<UnsignedOfSize<T>>(rows, bits);
    } else {
      for (auto& row : values) {
        for (float& value : row) value = Interpolator<T>::kScaled ? value * kSecondScale : value;
      }
      quad.Store(rows, values, true);
    }
  }
}

}  // namespace

std::vector<Work> EnqueueBilinear(gpu::Launcher& launcher, const Works& works) {
  constexpr int kKernels = 6;
  void (*const kernels[kKernels])(gpu::Table<BilinearJob>) = {
      BilinearKernel<uint8_t, false>, BilinearKernel<uint8_t, true>, BilinearKernel<Float16, false>,
      BilinearKernel<Float16, true>,  BilinearKernel<float, false>,  BilinearKernel<float, true>};
  Tiles<BilinearJob> tiles[kKernels];
  std::vector<Work> others;
  std::vector<const Works::Stacked*> rgb;
  for (const Works::Stacked& stacked : works.stacks) {
    const Work& work = stacked.work;
    if (IsEmpty(work.target)) continue;
    const Geometry& geometry = work.geometry;
    const int type = IndexOfTuned(geometry.source_dtype);
    if (type < 0) {
      works.Unstack(stacked, others);
      continue;
    }
    if (rgb_bilinear::Suits(stacked)) {
      rgb.push_back(&stacked);
      continue;
    }
    const bool is_plain =
        work.target.out_dtype == geometry.source_dtype && !work.target.changes_values();
    // Bytes are bound by arithmetic, and floats by memory, of which a shrunk row takes more.
    const bool shrinks = geometry.source_dtype == DType::kFloat32 && geometry.down.scale() > 1.4F;
    const int most_rows = geometry.source_dtype == DType::kUint8 ? 32 : (shrinks ? 1 : 4);
    const Bands bands(work.target, stacked.stack, is_plain ? 1 : kRows, most_rows, works.items());
    tiles[2 * type + (is_plain ? 1 : 0)].AddBands({work.target, stacked.stack, bands, geometry.down,
                                                   geometry.across, work.IndexOf(1, 0), work.in},
                                                  sizeof(RowEntry), works.stacks.size());
  }
  const gpu::Streamed input = works.Input(2);
  for (int i = 0; i < kKernels; ++i) tiles[i].Run(launcher, kernels[i], Bands::kThreads, input);
  rgb_bilinear::Enqueue(launcher, works, rgb);
  return others;
}

}  // namespace opwelld::pixels
