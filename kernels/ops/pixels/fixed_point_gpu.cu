// The fixed-point resize in two passes, with the bytes between them in scratch memory. In both, a
// thread takes four rows of a column, and neighbouring threads take neighbouring columns.
#include "kernels/epilogue/rgb_column.cuh"
#include "kernels/ops/pixels/fixed_point.h"
#include "kernels/ops/pixels/gpu_parts.cuh"

namespace opwelld::pixels {
namespace {

static_assert(kRowsAtOnce == kRgbColumnRows);

OPWELL_HOST_DEVICE int ThreadsFor(int rows, int width) {
  return (rows + kRowsAtOnce - 1) / kRowsAtOnce * width;
}

// The source's rows from `top` down, after they have been filtered across.
struct Filtered {
  uint8_t* bytes;
  int top, width;

  OPWELL_DEVICE explicit Filtered(const Work& work)
      : bytes(gpu::AsGlobal(reinterpret_cast<uint8_t*>(&Precisions::Of(work) + 1))),
        top(InGlobal(work.RowEntry(0)).first()),
        width(work.target.width) {}

  OPWELL_DEVICE int Pixel(int row, int x) const { return (row - top) * width + x; }
  OPWELL_DEVICE uint32_t& Rgb(int row, int x) const {
    return reinterpret_cast<uint32_t*>(bytes)[Pixel(row, x)];
  }
};

struct FilterAcross {
  OPWELL_HOST_DEVICE static int Count(const Work& work) {
    return ThreadsFor(MostSourceRows(work.geometry, work.target.height), work.target.width);
  }
  static int64_t Cost(const Work& work) {
    return int64_t{kRowsAtOnce} * work.target.channels * work.across_words;
  }

  OPWELL_DEVICE static void Apply(const Work& work, int i) {
    const Filtered filtered(work);
    const TapsEntry last = InGlobal(work.RowEntry(work.target.height - 1));
    const int top = filtered.top + i / work.target.width * kRowsAtOnce, x = i % work.target.width;
    const int rows = last.first() + last.count() - top;
    if (rows <= 0) return;
    if (work.target.channels == 3) return Channels<3>(work, filtered, top, rows, x, 0);
    for (int c = 0; c < work.target.channels; ++c) Channels<1>(work, filtered, top, rows, x, c);
  }

  template <int kCount>
  OPWELL_DEVICE static void Channels(const Work& work, const Filtered& filtered, int top, int rows,
                                     int x, int first_channel) {
    const int channels = kCount == 3 ? 3 : work.target.channels;
    const TapsEntry across = InGlobal(work.ColumnEntry(x));
    const uint8_t* taps[kRowsAtOnce];
    OPWELL_UNROLL
    for (int r = 0; r < kRowsAtOnce; ++r) {
      taps[r] = static_cast<const uint8_t*>(work.in) +
                (work.IndexOf(top + min(r, rows - 1), across.first()) + first_channel);
    }
    int sums[kRowsAtOnce][kCount] = {};
#pragma unroll 1
    for (int k = 0, count = across.count(); k < count; ++k) {
      const int weight = FixedWeight(across, k);
      OPWELL_UNROLL
      for (int r = 0; r < kRowsAtOnce; ++r) {
        OPWELL_UNROLL
        for (int c = 0; c < kCount; ++c) sums[r][c] += weight * gpu::LoadReadOnly(taps[r] + c);
        taps[r] += channels;
      }
    }
    const int precision = Precisions::Of(work).of_axis[1];
    OPWELL_UNROLL
    for (int r = 0; r < kRowsAtOnce; ++r) {
      if (r >= rows) continue;
      uint32_t word = 0;
      OPWELL_UNROLL
      for (int c = 0; c < kCount; ++c) word |= RoundedByte(sums[r][c], precision) << 8 * c;
      if constexpr (kCount == 3) {
        filtered.Rgb(top + r, x) = word;
      } else {
        filtered.bytes[filtered.Pixel(top + r, x) * channels + first_channel] =
            static_cast<uint8_t>(word);
      }
    }
  }
};

struct FilterDown {
  OPWELL_HOST_DEVICE static int Count(const Work& work) {
    return ThreadsFor(work.target.height, work.target.width);
  }
  static int64_t Cost(const Work& work) {
    return int64_t{kRowsAtOnce} * work.target.channels * work.down_words;
  }

  OPWELL_DEVICE static void Apply(const Work& work, int i) {
    const EpilogueTarget& target = work.target;
    const int top = i / target.width * kRowsAtOnce, x = i % target.width;
    const int end = min(top + kRowsAtOnce, target.height);
    const Filtered filtered(work);
    if (target.channels != 3) {
      for (int y = top; y < end; ++y) {
        for (int c = 0; c < target.channels; ++c) {
          float value[1];
          Sum(work, filtered, y, x, c, value);
          target.Store(y, x, c, value);
        }
      }
      return;
    }
    float values[kRowsAtOnce][3];
    OPWELL_UNROLL
    for (int r = 0; r < kRowsAtOnce; ++r)
      Sum(work, filtered, min(top + r, end - 1), x, 0, values[r]);
    float4 totals[3];
    OPWELL_UNROLL
    for (int c = 0; c < 3; ++c)
      totals[c] = {values[0][c], values[1][c], values[2][c], values[3][c]};
    if (!TryStoreRgbColumn(target, top, x, totals)) StoreColumn(target, top, x, 0, totals);
  }

  template <int kCount>
  OPWELL_DEVICE static void Sum(const Work& work, const Filtered& filtered, int y, int x,
                                int channel, float (&values)[kCount]) {
    const TapsEntry down = InGlobal(work.RowEntry(y));
    int sums[kCount] = {};
#pragma unroll 2
    for (int k = 0, first = down.first(), count = down.count(); k < count; ++k) {
      const uint32_t word =
          kCount == 3
              ? filtered.Rgb(first + k, x)
              : filtered.bytes[filtered.Pixel(first + k, x) * work.target.channels + channel];
      const int weight = FixedWeight(down, k);
      OPWELL_UNROLL
      for (int c = 0; c < kCount; ++c) sums[c] += weight * static_cast<int>(word >> 8 * c & 255);
    }
    const int precision = Precisions::Of(work).of_axis[0];
    OPWELL_UNROLL
    for (int c = 0; c < kCount; ++c)
      values[c] = static_cast<float>(RoundedByte(sums[c], precision));
  }
};

}  // namespace

void EnqueueFixedPoint(gpu::Launcher& launcher, const std::vector<Work>& works) {
  gpu::GpuRunner runner(launcher);
  MakeFixedPointTaps(runner, works);
  runner.Run<FilterAcross>(works);
  runner.Run<FilterDown>(works);
}

}  // namespace opwelld::pixels
