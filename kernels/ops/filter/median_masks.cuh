// Medians of larger windows on a GPU, in a time that grows about as the window's side.
//
// A block sorts one channel of a padded tile. For each column of outputs it then makes a mask, with
// a bit for each rank, of the pixels in that column's windows, and the same for each row. A
// window's pixels are the bits that its two masks share, and its median is the middle one of those.
#pragma once

#include <algorithm>
#include <limits>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "kernels/ops/filter/block_sort.cuh"
#include "kernels/ops/filter/median.h"
#include "kernels/ops/filter/stacks.cuh"

namespace opwelld::filter::median_masks {

inline constexpr int kMostThreads = 512;
// A position is a byte for x and one for y. This one is in no window.
inline constexpr int kLargestPaddedSide = 255;
inline constexpr uint32_t kNowhere = 0xFFFF;
static_assert(kMostRankedPixels == kMostThreads * kKeysPerThread);

// A block's dynamic shared memory: the positions in order of rank, and then the sort's working
// memory, which the masks replace.
struct Layout {
  static constexpr int kRanksPerVector = 128;

  // Of a mask.
  int vectors;

  OPWELL_HOST_DEVICE explicit Layout(int threads)
      : vectors((threads * kKeysPerThread + kRanksPerVector - 1) / kRanksPerVector) {}

  OPWELL_HOST_DEVICE int ranks() const { return vectors * kRanksPerVector; }
  // From one mask to the next. It is odd, which puts neighbours in different banks.
  OPWELL_HOST_DEVICE int pitch() const { return vectors | 1; }
  int Bytes(int masks) const {
    return 2 * ranks() + std::max(4 * ranks() + 4, 16 * masks * pitch());
  }
};

// Makes word `word` of the `count` masks of one axis, which must be zero. A pixel is in the windows
// of a range of them, so its bit is set where that range starts and ends, and then carried along.
OPWELL_DEVICE void MakeMasks(const uint16_t* positions, int word, int shift, int taps, int count,
                             int pitch, uint32_t* masks) {
  masks += word;
#pragma unroll 1
  for (int part = 0; part < 4; ++part) {
    const uint4 eight = reinterpret_cast<const uint4*>(positions)[4 * word + part];
    const uint32_t pairs[] = {eight.x, eight.y, eight.z, eight.w};
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int end = (pairs[i / 2] >> shift >> i % 2 * 16 & 0xFF) + 1, start = max(end - taps, 0);
      const uint32_t bit = 1U << 8 * part << i;
      if (start < count) atomicOr(masks + start * pitch, bit);
      if (end < count) atomicOr(masks + end * pitch, bit);
    }
  }
  uint32_t bits = 0;
#pragma unroll 4
  for (int i = 0; i < count; ++i) masks[i * pitch] = bits ^= masks[i * pitch];
}

// The bit that both masks have, with `below` such bits before it.
OPWELL_DEVICE int SelectBit(const uint4* first, const uint4* second, int below) {
  uint32_t words[4];
  int counts[4], found = 0;
  for (;; found += Layout::kRanksPerVector) {
    const uint4 a = *first++, b = *second++;
    words[0] = a.x & b.x, words[1] = a.y & b.y, words[2] = a.z & b.z, words[3] = a.w & b.w;
#pragma unroll
    for (int i = 0; i < 4; ++i) counts[i] = __popc(words[i]);
    const int all = counts[0] + counts[1] + counts[2] + counts[3];
    if (below < all) break;
    below -= all;
  }
  if (below >= counts[0] + counts[1]) {
    below -= counts[0] + counts[1];
    found += 64, words[0] = words[2], words[1] = words[3], counts[0] = counts[2];
  }
  if (below >= counts[0]) below -= counts[0], found += 32, words[0] = words[1];
#pragma unroll
  for (int half = 16; half > 0; half /= 2) {
    const int count = __popc(words[0] & ((1U << half) - 1));
    if (below >= count) below -= count, found += half, words[0] >>= half;
  }
  return found;
}

template <class Key>
__global__ void OPWELL_LAUNCH_BOUNDS(kMostThreads, 64)
    MaskKernel(const gpu::Tiled<Stack>* __restrict__ stacks) {
  // Where the padded tile's columns and rows start in the image. Negative for the constant.
  __shared__ int starts[2][kLargestPaddedSide + 1];
  const StackTile<Key> tile = TileOfStack<Key>(stacks);
  if (!tile.exists) return;
  const MedianImage<Key> image = MedianImageFrom(
      *gpu::AsGlobal(static_cast<const MedianParams*>(tile.stack.params)), tile.in, tile.out);
  const Window window = tile.stack.window;
  const int thread = threadIdx.x, threads = blockDim.x, channel = tile.x % window.channels;
  const int left = tile.x / window.channels * tile.stack.tile_width;
  const int width = min(tile.stack.tile_width, window.across.size - left);
  const int height = min(tile.stack.tile_height, window.rows() - tile.top);
  const int padded_width = width + window.across.taps - 1;
  const int padded_height = height + window.down.taps - 1;
#pragma unroll 1
  for (int i = thread; i < max(padded_width, padded_height); i += threads) {
    starts[0][i] = window.across.Source(left - window.across.before + i) * window.channels;
    starts[1][i] = window.down.Source(tile.top - window.down.before + i) * window.row_length();
  }
  __syncthreads();
  const auto key_at = [&](int x, int y) {
    const int column = starts[0][x], row = starts[1][y];
    const bool is_constant = (column | row) < 0;
    const Key bits = gpu::LoadReadOnly(image.in + (is_constant ? 0U : row + column + channel));
    return image.KeyOf(is_constant ? image.constant : bits);
  };

  const Layout layout(threads);
  auto* positions = static_cast<uint16_t*>(gpu::DynamicSharedMemory());
  auto* memory = reinterpret_cast<uint32_t*>(positions + layout.ranks());
  ThreadKeys own;
  const int rows_on = threads / padded_width, columns_on = threads % padded_width;
#pragma unroll
  for (int i = 0, x = thread % padded_width, y = thread / padded_width; i < kKeysPerThread; ++i) {
    const uint32_t key = key_at(x, min(y, padded_height - 1));
    // Spare keys sort last, where they cost the search nothing. Bytes do not share one counter.
    const uint32_t spare = sizeof(Key) == 1 ? 256 + thread % (kCountedKeys - 256) : ~0U;
    own.keys[i] = y < padded_height ? key : spare;
    own.positions[i] = y < padded_height ? x + (y << 8) : kNowhere;
    x += columns_on, y += rows_on;
    if (x >= padded_width) x -= padded_width, ++y;
  }
  if constexpr (sizeof(Key) == 1) {
    CountingSort(own, memory, positions);
  } else {
    MergeSort(own, memory, positions);
  }
  if (const int i = threads * kKeysPerThread + thread; i < layout.ranks()) positions[i] = kNowhere;
  __syncthreads();

  auto* masks = reinterpret_cast<uint4*>(memory);
#pragma unroll 1
  for (int i = thread; i < (width + height) * layout.pitch(); i += threads) masks[i] = {};
  __syncthreads();
  if (const int words = 4 * layout.vectors, pitch = 4 * layout.pitch(); thread < 2 * words) {
    const bool is_row = thread >= words;
    MakeMasks(positions, is_row ? thread - words : thread, is_row ? 8 : 0,
              is_row ? window.down.taps : window.across.taps, is_row ? height : width, pitch,
              memory + (is_row ? width * pitch : 0));
  }
  __syncthreads();

  Key* out = gpu::AsGlobal(image.out) + (tile.top * window.across.size + left) * window.channels;
  const int output_rows_on = threads / width, output_columns_on = threads % width;
#pragma unroll 1
  for (int x = thread % width, y = thread / width; y < height;) {
    const auto select = [&](int below) {
      const int position = positions[SelectBit(masks + x * layout.pitch(),
                                               masks + (width + y) * layout.pitch(), below)];
      return key_at(position & 0xFF, position >> 8);
    };
    const int area = image.area();
    const Key high = select(area / 2);
    out[y * window.row_length() + x * window.channels + channel] =
        area % 2 != 0 ? image.BitsOf(high) : image.Midpoint(select(area / 2 - 1), high);
    x += output_columns_on, y += output_rows_on;
    if (x >= width) x -= width, ++y;
  }
}

struct BlockShape {
  int threads, width, height;
};

// The block that takes the least time for each output. A larger one sorts less padding, but has
// longer masks.
inline BlockShape BestBlock(int taps_across, int taps_down, int key_size) {
  constexpr int kMostBytes = (48 << 10) - 2 * (kLargestPaddedSide + 1) * sizeof(int);
  // Roughly in instructions, for each rank.
  const double sort_cost = key_size == 1 ? 120 : 400, search_cost = 0.2;
  BlockShape best{};
  double least = std::numeric_limits<double>::max();
  for (int threads = 64; threads <= kMostThreads; threads += 64) {
    const Layout layout(threads);
    const int ranks = threads * kKeysPerThread;
    const int most_masks = (kMostBytes - 2 * layout.ranks()) / (16 * layout.pitch());
    for (int height = 1; height <= std::min(64, kLargestPaddedSide + 1 - taps_down); ++height) {
      const int padded_width = std::min(ranks / (height + taps_down - 1), kLargestPaddedSide);
      const int width = std::min({padded_width + 1 - taps_across, most_masks - height, 64});
      if (width <= 0) break;
      const double cost = ranks * (sort_cost / (width * height) + search_cost);
      if (cost < least) least = cost, best = {threads, width, height};
    }
  }
  return best;
}

template <class Key>
void Run(gpu::Launcher& launcher, std::span<const Item* const> items) {
  std::map<std::pair<int, int>, std::vector<const Item*>> by_window;
  for (const Item* item : items) {
    by_window[{WindowOf(*item).across.taps, WindowOf(*item).down.taps}].push_back(item);
  }
  for (const auto& [taps, same] : by_window) {
    const BlockShape block = BestBlock(taps.first, taps.second, sizeof(Key));
    auto stacks = CoverWithStacks(launcher, same, [&](const Item& item) {
      const Window& window = WindowOf(item);
      const int width = EvenPart(window.across.size, block.width);
      return TileShape{((window.across.size - 1) / width + 1) * window.channels, width,
                       EvenPart(window.rows(), block.height)};
    });
    launcher.Run(MaskKernel<Key>, stacks, block.threads,
                 Layout(block.threads).Bytes(block.width + block.height));
  }
}

}  // namespace opwelld::filter::median_masks
