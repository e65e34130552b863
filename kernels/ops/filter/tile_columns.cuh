// The four columns of a separable filter's tile that one thread loads and stores.
#pragma once

#include <cstdint>

#include "kernels/ops/filter/runs.cuh"

namespace opwelld::filter {

// Where a row of the padded image is.
struct alignas(16) RowSource {
  const char* start;
  // 1, or 0 for a row of constant padding, which is one word that every column loads.
  uint32_t step;
  // For the Op's own use.
  float operand;
};

// They are one, two or four words, spaced so that a team's accesses are contiguous.
template <class T>
struct ColumnPlaces {
  static constexpr int kWords = sizeof(T), kPerWord = 4 / kWords;

  // The byte of the row at which each word starts, and how many of its bytes lie past the row.
  uint32_t starts[kWords], overhangs[kWords];
  // Each column's slot in the team's planes, or -1 if the tile has no use for it.
  int slots[4];
  // A bit for each column that is an output of the tile.
  uint32_t outputs = 0;
  // A bit for each column that is the image's first or last.
  uint32_t edges = 0;

  // For the tile of `width` pixels from `left` on.
  OPWELL_DEVICE ColumnPlaces(const SeparableParams& params, int left, int width, int lane) {
    const Axis& across = params.window.across;
    // What a window of even size reflects at the right edge can lie one pixel before it.
    const int reach = across.taps - 1 - across.before;
    const uint32_t channels = params.window.channels, length = params.window.row_length();
    const uint32_t first = max(left - reach, 0) * channels;
    const uint32_t end = min(left + width + reach, across.size) * channels;
#pragma unroll
    for (int word = 0; word < kWords; ++word) {
      const uint32_t own = (first / kPerWord + lane + word * params.tiling.team_size) * kPerWord;
      const uint32_t start = min(own, (end - 1) / kPerWord * kPerWord);
      starts[word] = start * sizeof(T);
      overhangs[word] = (max(start + kPerWord, length) - length) * sizeof(T);
#pragma unroll
      for (int i = 0; i < kPerWord; ++i) {
        const uint32_t element = own + i;
        const int x = element / channels, channel = element - x * channels;
        const int column = word * kPerWord + i;
        const bool is_used = element >= first && element < end;
        slots[column] =
            is_used ? channel * params.tiling.pitch + SlotOf(x - left + across.before) : -1;
        if (is_used && x >= left && x < left + width) outputs |= 1U << column;
        if (across.IsEdge(x)) edges |= 1U << column;
      }
    }
  }
};

// The columns as a Line.
template <class Op>
struct ColumnLine {
  using T = typename Op::Element;
  using Places = ColumnPlaces<T>;
  // As many rows as the registers have room for.
  static constexpr int kAhead = sizeof(T) == 4 ? kRun / 2 : kRun;

  template <int kCount>
  struct Fetched {
    const RowSource* rows;
    uint32_t words[kCount][Places::kWords];
  };

  const Op& op;
  const Places& places;
  // Whether every row starts a word.
  bool is_aligned;
  const RowSource* rows;

  template <int kCount>
  OPWELL_DEVICE Fetched<kCount> Fetch(int first) const {
    Fetched<kCount> fetched{rows + first};
    const auto fetch = [&](auto load) {
#pragma unroll
      for (int row = 0; row < kCount; ++row) {
        const RowSource source = fetched.rows[row];
#pragma unroll
        for (int word = 0; word < Places::kWords; ++word) {
          const char* address = source.start + uint64_t{places.starts[word]} * source.step;
          fetched.words[row][word] = load(address, places.overhangs[word]);
        }
      }
    };
    // A second way to load is worth its code only where the kernel is not bound by memory.
    if (sizeof(T) == 4 || (sizeof(T) == 1 && is_aligned)) {
      fetch([](const char* address, uint32_t /*overhang*/) {
        return gpu::LoadReadOnly(reinterpret_cast<const uint32_t*>(address));
      });
    } else {
      fetch([](const char* address, uint32_t overhang) {
        const auto bits = reinterpret_cast<uintptr_t>(address);
        const auto* word = reinterpret_cast<const uint32_t*>(bits & ~uintptr_t{3});
        const uint32_t skew = bits % 4, next = skew > overhang ? gpu::LoadReadOnly(word + 1) : 0;
        // The shift is taken modulo 32.
        return __funnelshift_r(gpu::LoadReadOnly(word), next, 8 * static_cast<uint32_t>(bits));
      });
    }
    return fetched;
  }

  template <int kCount>
  OPWELL_DEVICE Four<typename Op::Value> Get(const Fetched<kCount>& fetched, int row) const {
    constexpr int kPerWord = Places::kPerWord;
    const uint32_t* words = fetched.words[row];
    const RowSource& source = fetched.rows[row];
    return {{op.template Decode<0>(words[0], source),
             op.template Decode<1 % kPerWord>(words[1 / kPerWord], source),
             op.template Decode<2 % kPerWord>(words[2 / kPerWord], source),
             op.template Decode<3 % kPerWord>(words[3 / kPerWord], source)}};
  }
};

// `bits` has each row's elements in the low bits of its values.
template <class T>
OPWELL_DEVICE void StoreColumns(const ColumnPlaces<T>& places, const Four<uint32_t> (&bits)[kRun],
                                int rows, int row_length, T* out) {
  constexpr int kPerWord = ColumnPlaces<T>::kPerWord;
  constexpr uint32_t kWhole = (1U << kPerWord) - 1;
  using Bits = std::conditional_t<sizeof(T) == 1, uint8_t, uint16_t>;
  const bool is_aligned = (reinterpret_cast<uintptr_t>(out) | row_length * sizeof(T)) % 4 == 0;
#pragma unroll
  for (int word = 0; word < ColumnPlaces<T>::kWords; ++word) {
    const uint32_t outputs = places.outputs >> word * kPerWord & kWhole;
    if (outputs == 0) continue;
    T* to = out + places.starts[word] / sizeof(T);
    if (kPerWord == 1 || (is_aligned && outputs == kWhole)) {
#pragma unroll
      for (int row = 0; row < kRun; ++row) {
        const uint32_t* own = bits[row].of + word * kPerWord;
        uint32_t packed = own[0];
        if constexpr (kPerWord == 2) packed = gpu::PickBytes<0x5410>(own[0], own[1]);
        if constexpr (kPerWord == 4) {
          packed = gpu::PickBytes<0x5410>(gpu::PickBytes<0x40>(own[0], own[1]),
                                          gpu::PickBytes<0x40>(own[2], own[3]));
        }
        if (row < rows) *reinterpret_cast<uint32_t*>(to + row * row_length) = packed;
      }
    } else if constexpr (kPerWord > 1) {
#pragma unroll
      for (int row = 0; row < kRun; ++row) {
        if (row >= rows) break;
#pragma unroll
        for (int i = 0; i < kPerWord; ++i) {
          if ((outputs >> i & 1) == 0) continue;
          reinterpret_cast<Bits*>(to + row * row_length)[i] = bits[row].of[word * kPerWord + i];
        }
      }
    }
  }
}

}  // namespace opwelld::filter
