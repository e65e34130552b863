// What the linear filters and morphology share: both work down the columns, then along the rows.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/ops/filter/window.h"

namespace opwelld::filter {

// Outputs along an axis are made in runs of this many, which share most of their taps.
inline constexpr int kRun = 8;

// Where all taps have the same weight, a run's windows are put together from three parts, at a cost
// that hardly depends on their length. Nothing is ever subtracted, so a NaN or a huge value touches
// only the windows that hold it.
//
// - The head is the first kHead inputs of the run's first window. Each window takes a suffix of it.
// - The middle is whole groups of kRun inputs. Their totals serve several runs.
// - The tail is what follows. Each window takes a prefix of it.
inline constexpr int kHead = kRun - 1;
OPWELL_HOST_DEVICE constexpr int GroupsIn(int taps) { return (taps - kHead) / kRun; }
// The part of the tail that is in every window of the run.
OPWELL_HOST_DEVICE constexpr int SharedTailOf(int taps) { return (taps - kHead) % kRun; }

// How a GPU block holds its tile. A team of threads filters kRun rows at a time, with four elements
// of each row to a thread. A block of a narrow image has several teams, one below the other.
struct Tiling {
  // In pixels. Zero if the window is too wide for a block.
  int width;
  int team_size, teams;
  // The slots of one plane in shared memory. A plane is four rows of one channel, and a slot is one
  // pixel of those rows.
  int pitch;
};

inline constexpr int kMostTileThreads = 192;
inline constexpr int kSlotBytes = 16;
// The most runs of rows that a block makes.
inline constexpr int kMostRunsDown = 32;

// Position 0 is the first tap of the tile's first window, and the least position is -1. A spare
// slot after each run keeps neighbouring runs in different banks.
OPWELL_HOST_DEVICE constexpr int SlotOf(int position) { return 2 + position + (position >> 3); }
static_assert(kRun == 1 << 3);
// Nothing writes this one.
inline constexpr int kUnusedSlot = SlotOf(0) - 1;

inline Tiling TilingOf(const Window& window, int element_bytes) {
  constexpr int kMostSlots = (36 << 10) / kSlotBytes, kMostElements = 4 * kMostTileThreads;
  const int channels = window.channels, size = window.across.size, taps = window.across.taps;
  if (element_bytes > 4 || channels > kMostElements || window.rows() == 0 ||
      window.row_length() == 0)
    return {};
  const int reach = taps - 1 - window.across.before, runs = (size - 1) / kRun + 1;
  const bool row_fits = runs <= kMostElements / channels / kRun;
  const int by_threads = row_fits ? runs * kRun : (kMostElements - 3) / channels - 2 * reach;
  const int by_memory = (kMostSlots / (2 * channels) - 10) * kRun / (kRun + 1) - taps;
  const int most_runs = std::min(by_threads, by_memory) / kRun;
  if (most_runs <= 0) return {};

  const int width = EvenPart(runs, most_runs) * kRun;
  const int loaded = row_fits ? size * channels : (width + 2 * reach) * channels + 3;
  const int team_size = (std::max(loaded, width * channels) + 3) / 4;
  // This remainder spreads the channels of neighbouring pixels over the banks.
  const int pitch = (SlotOf(width + taps) + 2) / 8 * 8 + 5;
  const int teams =
      std::min({kMostTileThreads / team_size, kMostSlots / (2 * channels * pitch), kMostRunsDown});
  return {width, team_size, EvenPart((window.rows() - 1) / kRun + 1, teams), pitch};
}

// The start of a separable filter's params. A median has only the window and the epilogue.
struct SeparableParams {
  Window window;
  Tiling tiling;
  // A word of elements that a GPU loads in place of a row of constant padding.
  uint32_t constant_word;
  // For the adjoint of a filter with reflected padding. Along each axis, the first and last inputs
  // are doubled, and the first and last outputs halved.
  bool weighs_edges;
  // Where in the params the filter's Epilogue is, or zero if it has none.
  int epilogue_offset;
};

inline const SeparableParams& SeparableParamsOf(const Item& item) {
  return *static_cast<const SeparableParams*>(item.params);
}

}  // namespace opwelld::filter
