// A GPU's median of bytes, for windows that are too large for a block to sort.
#pragma once

#include <vector>

#include "kernels/ops/filter/median.h"
#include "kernels/ops/filter/passes.cuh"

namespace opwelld::filter::median_histogram {

using Image = MedianImage<uint8_t>;

inline constexpr int kHistogramThreads = 64;

// The counts of the keys in one thread's window, and a place among them.
class Histogram {
 public:
  // Two counts to a word, and a thread's words all in one bank.
  using Words = uint32_t[128][kHistogramThreads];

  OPWELL_DEVICE explicit Histogram(Words& words) : words_(words) {
#pragma unroll 16
    for (int pair = 0; pair < 128; ++pair) words_[pair][threadIdx.x] = 0;
  }

  // `change` is 1 or -1.
  OPWELL_DEVICE void CountRow(const Image& image, const uint8_t* keys, int change) {
#pragma unroll 4
    for (int tap = 0; tap < image.window.across.taps; ++tap) {
      const uint32_t key = gpu::LoadReadOnly(keys + tap * image.window.channels);
      // No other thread has this word, but an atomic does not wait for its old value.
      atomicAdd(&words_[key / 2][threadIdx.x], static_cast<uint32_t>(change) << key % 2 * 16);
      if (key < 2 * pair_) below_ += change;
    }
  }

  // The key with `rank` others below it, which is seldom far from the last one.
  OPWELL_DEVICE uint8_t Select(int rank) {
    while (true) {
      // One loop for both directions, so that the threads of a group move together.
      const bool down = below_ > rank;
      pair_ -= down ? 1 : 0;
      const uint32_t counts = words_[pair_][threadIdx.x];
      const int of_even = counts & 0xFFFF, of_both = of_even + (counts >> 16);
      below_ -= down ? of_both : 0;
      if (below_ > rank) continue;
      if (below_ + of_both > rank) return 2 * pair_ + (below_ + of_even > rank ? 0 : 1);
      below_ += of_both;
      ++pair_;
    }
  }

 private:
  Words& words_;
  uint32_t pair_ = 64;
  // The keys in the pairs before that one.
  int below_ = 0;
};

// Huang's method: a thread slides its window down a column, at a cost that grows with its width and
// not its area.
template <int kRows>
__global__ void __launch_bounds__(kHistogramThreads)
    HistogramKernel(const gpu::Tiled<Image>* __restrict__ items) {
  __shared__ Histogram::Words words;
  const auto tile = gpu::TileOfBlock(items);
  const Image image = tile.work;
  const int length = image.window.row_length(), step = image.key_row_length(), area = image.area();
  const int element = tile.x * kHistogramThreads + threadIdx.x, top = tile.y * kRows;
  if (element >= length || top >= image.window.rows()) return;
  const uint8_t *oldest = image.keys + top * step + element, *newest = oldest;
  uint8_t* out = gpu::AsGlobal(image.out) + top * length + element;

  Histogram histogram(words);
  for (int row = 1; row < image.window.down.taps; ++row, newest += step) {
    histogram.CountRow(image, newest, 1);
  }
  for (int left = min(kRows, image.window.rows() - top); left > 0; --left) {
    histogram.CountRow(image, newest, 1);
    const uint8_t high = histogram.Select(area / 2);
    *out =
        area % 2 != 0 ? image.BitsOf(high) : image.Midpoint(histogram.Select(area / 2 - 1), high);
    histogram.CountRow(image, oldest, -1);
    newest += step, oldest += step, out += length;
  }
}

inline void Run(gpu::Launcher& launcher, const std::vector<Image>& images) {
  constexpr int kRows = 64;
  auto items = CoverOutputs(images, {kHistogramThreads, kRows});
  launcher.Run(HistogramKernel<kRows>, items, kHistogramThreads);
}

}  // namespace opwelld::filter::median_histogram
