// Medians and morphology with small windows on a GPU, over a tile of keys in shared memory.
//
// A Filter is made from the params. It has the padding's `constant`, Encode and Decode between an
// element's bits and its key, ReduceRow for a row of taps, and ReduceWindow for the reduced rows.
// RegistersFor(side) is what a thread should keep to, and kTakesEpilogue is for bytes and floats.
#pragma once

#include <type_traits>

#include "kernels/ops/filter/column_epilogue.cuh"
#include "kernels/ops/filter/quads.cuh"
#include "kernels/ops/filter/strips.cuh"

namespace opwelld::filter {

// Bytes are taken four at a time. Their keys differ from their bits by an exclusive or.
template <class Key>
inline constexpr int kKeysInUnit = sizeof(Key) == 1 ? kQuad : 1;

// Where a block's results wait for an epilogue.
using UnitsOfBlock = uint32_t[kStripRows][kMostStripThreads];

// Stores `count` elements of each of a strip's rows, from element `first` of row `top`. Its threads
// take neighbouring ones. T is uint8 or float32. Inlined, it would make the filter itself spill.
template <class T>
__device__ __attribute__((noinline)) void StoreThroughEpilogue(const SeparableParams& params,
                                                               const uint32_t* results, int top,
                                                               int first, int count, int column,
                                                               int threads, void* out) {
  const EpilogueTarget target = TargetIn(&params, params.epilogue_offset, out);
  const ColorMatrix<float>& matrix = EpilogueIn(&params, params.epilogue_offset)->matrix;
  const auto at = [&](int row, int i) {
    return Widen(reinterpret_cast<const T*>(results + row * kMostStripThreads)[i]);
  };
#pragma unroll 1
  for (int i = column; i < count; i += threads) {
    const int x = static_cast<uint32_t>(first + i) / target.channels;
    const int channel = first + i - x * target.channels;
    float values[kStripRows];
    if (target.has_color_matrix) {
      const int red = i - channel;
#pragma unroll
      for (int row = 0; row < kStripRows; ++row) {
        values[row] =
            Narrowed<T>(matrix.Times(channel, at(row, red), at(row, red + 1), at(row, red + 2)));
      }
    } else {
#pragma unroll
      for (int row = 0; row < kStripRows; ++row) values[row] = at(row, i);
    }
    NormalizeAndStore<T>(target, top, x, channel, values);
  }
}

// Each row of taps is reduced once, for all the windows down the column that hold it.
template <class Filter, int kSide>
__global__ void OPWELL_LAUNCH_BOUNDS(kMostStripThreads, Filter::RegistersFor(kSide))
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
  const auto& params =
      *gpu::AsGlobal(static_cast<const typename Filter::Params*>(tile.stack.params));
  const Filter filter(params);
  constexpr bool kTakesEpilogue = Filter::kTakesEpilogue;
  const bool has_epilogue = kTakesEpilogue && params.epilogue_offset != 0;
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

  auto& results = *static_cast<UnitsOfBlock*>(gpu::DynamicSharedMemory());
  uint32_t* waiting = &results[0][threadIdx.x];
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
  if (place.has_outputs) {
    int left = min(kStripRows, window.rows() - place.top);
#pragma unroll
    for (int i = 1; i < kSide; ++i) read_next(rows[i]);
      // The order of the rows does not matter, so each new one replaces the oldest.
#pragma unroll 1
    while (left > 0) {
#pragma unroll
      for (int i = 0; i < kSide; ++i, out += length, waiting += kMostStripThreads) {
        if (left-- <= 0) break;
        read_next(rows[i]);
        Unit result;
        if constexpr (kIsByte) {
          result = PackQuad(Filter::ReduceWindow(rows)) ^ QuadOf(filter.Encode(0));
        } else {
          result = filter.Decode(static_cast<Key>(Filter::ReduceWindow(rows)));
        }
        if (has_epilogue) {
          *waiting = result;
        } else if constexpr (kIsByte) {
          StoreQuad(out, length - place.element, result);
        } else {
          *out = static_cast<Key>(result);
        }
      }
    }
  }
  if constexpr (kTakesEpilogue) {
    if (!has_epilogue) return;
    __syncthreads();
    if (!place.loads) return;
    using Pixel = std::conditional_t<kIsByte, uint8_t, float>;
    const int first = place.element - place.column * kKeysInUnit<Key>;
    StoreThroughEpilogue<Pixel>(params, &results[0][threadIdx.x - place.column], place.top, first,
                                min(tile.stack.tile_width * kKeysInUnit<Key>, length - first),
                                place.column, place.threads, tile.out);
  }
}

// Filters, and removes from `items`, those that suit the kernels for up to kLargestSide.
template <class Filter, int kLargestSide>
void RunSmallOrder(gpu::Launcher& launcher, ItemList& items) {
  constexpr int kUnit = kKeysInUnit<typename Filter::Element>;
  const ItemList own = TakeIf(items, [&](const Item* item) {
    const Window& window = WindowOf(*item);
    return window.down.taps == kLargestSide && SuitsStrips<kUnit>(window, kLargestSide) &&
           (Filter::kTakesEpilogue || SeparableParamsOf(*item).epilogue_offset == 0);
  });
  RunStrips<kUnit>(launcher, SmallOrderKernel<Filter, kLargestSide>, own, sizeof(UnitsOfBlock));
  if constexpr (kLargestSide > 3) RunSmallOrder<Filter, kLargestSide - 2>(launcher, items);
}

}  // namespace opwelld::filter
