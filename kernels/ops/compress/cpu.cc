#include <algorithm>

#include "kernels/cpu/cpu_runner.h"
#include "kernels/ops/compress/compress.h"
#include "kernels/ops/compress/passes.h"

namespace opwelld::compress {
namespace {

// A pass over the 2x2 squares of the luma plane, each of which has one sample of Cb and of Cr.
template <class Square>
struct SquarePass {
  static int Count(const Work& work) { return work.rows() * work.pitch() / 4; }
  static int64_t Cost(const Work& work) { return 4 * int64_t{work.channels}; }
  // A row at a time, so that what its squares share is worked out once.
  static void ApplyToRange(const Work& work, int begin, int end) {
    const int across = work.pitch() / 2;
    for (int row = begin / across; row * across < end; ++row) {
      const int stop = std::min(end - row * across, across);
      int column = std::max(begin - row * across, 0);
      if (work.channels == 1) {
        for (; column < stop; ++column) Square::template ApplyAt<1>(work, row, column);
      } else {
        for (; column < stop; ++column) Square::template ApplyAt<3>(work, row, column);
      }
    }
  }
};

// Converts to YCbCr, and averages the chroma of each square.
struct Split {
  template <int kChannels>
  static void ApplyAt(const Work& work, int row, int column) {
    const SquareRows rows(work, row);
    int luma[4], cb = ChromaBias(column), cr = cb;
    OPWELL_UNROLL
    for (int i = 0; i < 4; ++i) {
      // The padding repeats the last column of pixels.
      const int x = Clamp(2 * column + i % 2, work.width - 1);
      const uint8_t* pixel =
          work.in + ((i < 2 ? rows.upper : rows.lower) * work.width + x) * kChannels;
      luma[i] = kChannels == 1 ? pixel[0] : SplitPixel(pixel[0], pixel[1], pixel[2], cb, cr);
    }
    uint8_t* square = work.luma + 2 * (row * work.pitch() + column);
    OPWELL_UNROLL
    for (int i = 0; i < 2; ++i) {
      square[i] = static_cast<uint8_t>(rows.is_padding ? luma[2 + i] : luma[i]);
      square[work.pitch() + i] = static_cast<uint8_t>(luma[2 + i]);
    }
    if (kChannels == 1) return;
    const int at = row * (work.pitch() / 2) + column;
    work.chroma(0)[at] = static_cast<uint8_t>(cb >> 2);
    work.chroma(1)[at] = static_cast<uint8_t>(cr >> 2);
  }
};

// Upsamples the chroma, and converts back to RGB.
struct Merge {
  static void Upsample(const Work& work, int plane, int row, int column, int (&values)[4]) {
    const Upsampler upsampler(work);
    const uint8_t* nearest = work.chroma(plane) + row * (work.pitch() / 2);
    OPWELL_UNROLL
    for (int y = 0; y < 2; ++y) {
      const uint8_t* next = work.chroma(plane) + upsampler.NextRow(row, y) * (work.pitch() / 2);
      const auto mixed = [&](int x) { return Upsampler::MixDown(nearest[x], next[x]); };
      OPWELL_UNROLL
      for (int x = 0; x < 2; ++x) {
        values[2 * y + x] =
            Upsampler::MixAcross(mixed(column), mixed(upsampler.NextColumn(column, x)), x);
      }
    }
  }

  template <int kChannels>
  static void ApplyAt(const Work& work, int row, int column) {
    if (2 * row >= work.height || 2 * column >= work.width) return;
    int cb[4] = {}, cr[4] = {};
    if (kChannels == 3) {
      Upsample(work, 0, row, column, cb);
      Upsample(work, 1, row, column, cr);
    }
    OPWELL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int y = 2 * row + i / 2, x = 2 * column + i % 2;
      if (y >= work.height || x >= work.width) continue;
      const int luma = work.luma[y * work.pitch() + x];
      uint8_t* pixel = work.out + (y * work.width + x) * kChannels;
      OPWELL_UNROLL
      for (int c = 0; c < kChannels; ++c) {
        pixel[c] = static_cast<uint8_t>(Clamp(MergedChannel(c, luma, cb[i], cr[i]), 255));
      }
    }
  }
};

}  // namespace

void RunOnCpu(ThreadPool& pool, const Launch& launch) {
  CpuRunner runner(pool);
  const std::vector<Work> works =
      DescribeItems(launch, [&](const Item& item) { return WorkOf(runner, item); });
  runner.Run<SquarePass<Split>>(works);
  runner.Run<Quantize>(works);
  runner.Run<SquarePass<Merge>>(works);
}

}  // namespace opwelld::compress
