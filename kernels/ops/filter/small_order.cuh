// Medians and morphology with small windows on a GPU, over a tile of keys in shared memory.
//
// A Filter is made from the params. It has the padding's `constant`, Encode and Decode between an
// element's bits and its key, ReduceRow for a row of taps, and ReduceWindow for the reduced rows.
#pragma once

#include <type_traits>

#include "kernels/ops/filter/quads.cuh"
#include "kernels/ops/filter/strips.cuh"

namespace opwelld::filter {

// Bytes are taken four at a time. Their keys differ from their bits by an exclusive or.
template <class Key>
inline constexpr int kKeysInUnit = sizeof(Key) == 1 ? kQuad : 1;

// Each row of taps is reduced once, for all the windows down the column that hold it.
template <class Filter, int kSide>
__global__ void __launch_bounds__(kMostStripThreads)
    SmallOrderKernel(const gpu::Tiled<Stack>* __restrict__ stacks) {
  using Key = typename Filter::Element;
  constexpr bool kIsByte = sizeof(Key) == 1;
  using Unit = std::conditional_t<sizeof(Key) == 8, uint64_t, uint32_t>;
  using Place = StripPlace<kKeysInUnit<Key>, kSide>;
  constexpr int kRowsRead = kStripRows + kSide - 1;
  // The word after a row's last is loaded, and then shifted out.
  __shared__ Unit keys[kRowsRead][kMostStripThreads + 1];
  __shared__ typename Place::RowStarts row_starts;
  const StackTile<Key> tile = TileOfStack<Key>(stacks);
  if (!tile.exists) return;
  const Window window = tile.stack.window;
  const Filter filter(
      *gpu::AsGlobal(static_cast<const typename Filter::Params*>(tile.stack.params)));
  const Place place(tile, window, row_starts);

  if (place.loads) {
    Unit units[kRowsRead];
    if constexpr (kIsByte) {
      LoadPaddedQuads(tile.in, window, filter.constant, place.row_starts,
                      place.element - place.halo, units);
#pragma unroll
      for (Unit& unit : units) unit ^= QuadOf(filter.Encode(0));
    } else {
      const auto encode = [&](Key bits) -> Unit { return filter.Encode(bits); };
      place.LoadColumn(tile.in, window, encode(filter.constant), encode, units);
    }
#pragma unroll
    for (int row = 0; row < kRowsRead; ++row) keys[row][threadIdx.x] = units[row];
  }
  __syncthreads();

  if (!place.has_outputs) return;
  const int length = window.row_length();
  Key* out = gpu::AsGlobal(tile.out) + (place.top * length + place.element);
  const Unit* next = &keys[0][threadIdx.x];
  std::conditional_t<kIsByte, FourKeys, Unit> rows[kSide][kSide];
  const auto read_next = [&](auto& row) {
#pragma unroll
    for (int j = 0; j < kSide; ++j) {
      const uint32_t tap = place.halo + (j - kSide / 2) * window.channels;
      if constexpr (kIsByte) {
        const Unit* word = next + tap / kQuad;
        row[j] = UnpackQuad(j == kSide / 2 ? word[0] : __funnelshift_r(word[0], word[1], 8 * tap));
      } else {
        row[j] = next[tap];
      }
    }
    next += kMostStripThreads + 1;
    Filter::ReduceRow(row);
  };
#pragma unroll
  for (int i = 1; i < kSide; ++i) read_next(rows[i]);
    // The order of the rows does not matter, so each new one replaces the oldest.
#pragma unroll 1
  for (int left = min(kStripRows, window.rows() - place.top); left > 0;) {
#pragma unroll
    for (int i = 0; i < kSide; ++i, out += length) {
      if (left-- <= 0) break;
      read_next(rows[i]);
      const auto result = Filter::ReduceWindow(rows);
      if constexpr (kIsByte) {
        StoreQuad(out, length - place.element, PackQuad(result) ^ QuadOf(filter.Encode(0)));
      } else {
        *out = filter.Decode(static_cast<Key>(result));
      }
    }
  }
}

// Filters, and removes from `items`, those that suit the kernels for up to kLargestSide.
template <class Filter, int kLargestSide, class Predicate>
void RunSmallOrder(gpu::Launcher& launcher, ItemList& items, Predicate is_wanted) {
  constexpr int kUnit = kKeysInUnit<typename Filter::Element>;
  const ItemList own = TakeIf(items, [&](const Item* item) {
    const Window& window = WindowOf(*item);
    return window.down.taps == kLargestSide && SuitsStrips<kUnit>(window, kLargestSide) &&
           is_wanted(*item);
  });
  RunStrips<kUnit>(launcher, SmallOrderKernel<Filter, kLargestSide>, own);
  if constexpr (kLargestSide > 3)
    RunSmallOrder<Filter, kLargestSide - 2>(launcher, items, is_wanted);
}

}  // namespace opwelld::filter
