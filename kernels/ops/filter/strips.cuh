// The layout of the GPU kernels for small square windows, whose size is known at compile time.
//
// A thread takes a column of units, kStripRows high. A unit is one element, or four bytes. A strip
// is a row of such threads, with a halo on each side, and a block of a narrow image has several.
#pragma once

#include <algorithm>
#include <span>

#include "kernels/ops/filter/separable.h"
#include "kernels/ops/filter/stacks.cuh"

namespace opwelld::filter {

inline constexpr int kMostStripThreads = 256;
inline constexpr int kStripRows = 16;
inline constexpr int kMostStrips = 8;

// On each side of a strip.
template <int kUnit>
OPWELL_HOST_DEVICE int HaloUnits(const Window& window) {
  return (window.across.before * window.channels - 1) / kUnit + 1;
}

template <int kUnit>
bool SuitsStrips(const Window& window, int largest_side) {
  return window.IsOddSquareUpTo(largest_side) && HaloUnits<kUnit>(window) <= kMostStripThreads / 4;
}

// A thread's place. The whole block must construct it.
template <int kUnit, int kSide>
struct StripPlace {
  using RowStarts = int[kMostStrips * kStripRows + kSide - 1];

  // The first output of the thread. What it loads starts `halo` elements before that.
  int top, element, halo;
  bool loads, has_outputs;
  // Its place among its strip's threads.
  int column, threads;
  // Where the rows that it loads start in the image. Negative for the constant.
  const int* row_starts;

  template <class T>
  OPWELL_DEVICE StripPlace(const StackTile<T>& tile, const Window& window,
                           RowStarts& shared_starts) {
    const int tile_height = tile.stack.tile_height, outputs = tile.stack.tile_width;
#pragma unroll 1
    for (int row = threadIdx.x; row < tile_height + kSide - 1; row += blockDim.x) {
      shared_starts[row] = window.down.Source(tile.top - kSide / 2 + row) * window.row_length();
    }
    threads = outputs + 2 * HaloUnits<kUnit>(window);
    const int strip = threadIdx.x / threads;
    column = static_cast<int>(threadIdx.x) - strip * threads;
    top = tile.top + strip * kStripRows;
    element = (tile.x * outputs + column) * kUnit;
    halo = HaloUnits<kUnit>(window) * kUnit;
    loads = strip * kStripRows < tile_height && top < window.rows();
    has_outputs = loads && column < outputs && element < window.row_length();
    row_starts = shared_starts + strip * kStripRows;
    __syncthreads();
  }

  // For units of one element: decode(element) in each row, or `constant` in its padding.
  template <class T, class Value, class Decode>
  OPWELL_DEVICE void LoadColumn(const T* in, const Window& window, Value constant, Decode decode,
                                Value (&values)[kStripRows + kSide - 1]) const {
    const int padded_x = static_cast<uint32_t>(element) / window.channels;
    const int x = window.across.Source(padded_x - kSide / 2);
    const T* start = in + ((max(x, 0) - padded_x) * window.channels + element);
#pragma unroll
    for (int row = 0; row < kStripRows + kSide - 1; ++row) {
      values[row] =
          decode(gpu::LoadReadOnly(start + static_cast<uint32_t>(max(row_starts[row], 0))));
    }
    if (window.down.padding != Padding::kConstant) return;
#pragma unroll
    for (int row = 0; row < kStripRows + kSide - 1; ++row) {
      if ((row_starts[row] | x) < 0) values[row] = constant;
    }
  }
};

// A block gets `epilogue_bytes` of shared memory if any of the items has an epilogue.
template <int kUnit>
void RunStrips(gpu::Launcher& launcher, void (*kernel)(const gpu::Tiled<Stack>*),
               std::span<const Item* const> items, size_t epilogue_bytes = 0) {
  int threads = 0;
  size_t shared_bytes = 0;
  auto stacks = CoverWithStacks(launcher, items, [&](const Item& item) {
    const Window& window = WindowOf(item);
    const int units = (window.row_length() - 1) / kUnit + 1, halos = 2 * HaloUnits<kUnit>(window);
    const bool has_epilogue = SeparableParamsOf(item).epilogue_offset != 0;
    if (has_epilogue) shared_bytes = epilogue_bytes;
    // A colour matrix needs whole pixels.
    const int whole = has_epilogue && window.channels == 3 ? 3 : 1;
    const int width =
        whole * EvenPart((units - 1) / whole + 1, (kMostStripThreads - halos) / whole);
    const int strips = EvenPart((window.rows() - 1) / kStripRows + 1,
                                std::min(kMostStripThreads / (width + halos), kMostStrips));
    threads = std::max(threads, strips * (width + halos));
    return TileShape{(units - 1) / width + 1, width, strips * kStripRows};
  });
  launcher.Run(kernel, stacks, threads, shared_bytes);
}

}  // namespace opwelld::filter
