// The distance transform's steps, for the CPU and the GPU alike. A site is a zero pixel.
//
// First each column's sites are summarised, 32 rows to a word, so that any pixel's vertical
// distance g to a site can be read off. Then pixel x of a row is at the least of (x - i)^2 + g(i)^2
// over the columns i. The best i never decreases as x grows, so a few spread-out pixels are solved
// first, and bound the search for those between them. All of it is in integers.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/core/element.h"
#include "kernels/core/launch.h"

namespace opwelld::distance {

inline constexpr char kKernelName[] = "distance";

// In the order of the schema's choices.
using OutputTypes = ElementTypes<Float16, float, double>;

inline constexpr int kWordRows = 32;
// Each round of a row's search solves this many times more pixels than the one before.
inline constexpr int kFanOut = 8;
inline constexpr int kNoSite = -1;

struct Variant {
  uint16_t dtype;
  // Squares need 64 bits, or a row does not fit in a GPU's shared memory.
  uint16_t large;
};

constexpr bool IsLarge(int64_t height, int64_t width) { return height > 32768 || width > 8192; }

// 32 rows of one column.
struct Word {
  uint32_t sites;
  // The rows of the nearest sites outside them.
  int32_t above, below;
};

// What a row's search works in: the squares g(i)^2, and the best column of every kFanOut-th pixel.
template <class Square>
OPWELL_HOST_DEVICE int64_t RowSpaceBytes(int64_t width) {
  return width * sizeof(Square) + (width / kFanOut / 2 + 1) * 2 * sizeof(int32_t);
}

struct Mask {
  const uint8_t* in;
  void* out;
  Word* words;
  int height, width, channels;

  OPWELL_HOST_DEVICE int columns() const { return width * channels; }
  OPWELL_HOST_DEVICE int word_rows() const { return (height + kWordRows - 1) / kWordRows; }
  // In scratch, the rows' spaces of a large mask follow the words.
  OPWELL_HOST_DEVICE int64_t WordBytes() const {
    return (int64_t{word_rows()} * columns() + 1) / 2 * 2 * int64_t{sizeof(Word)};
  }
};

inline Mask MaskOf(const TensorSpec& spec) {
  return {.height = static_cast<int>(spec.dims[0]),
          .width = static_cast<int>(spec.dims[1]),
          .channels = static_cast<int>(spec.dims[2])};
}

inline Mask MaskOf(const Item& item) {
  Mask mask = MaskOf(*item.inputs[0].spec);
  mask.in = static_cast<const uint8_t*>(item.inputs[0].data);
  mask.out = item.outputs[0].data;
  mask.words = static_cast<Word*>(item.scratch);
  return mask;
}

// Fills in `above` and `below` down one column, whose `sites` are known.
OPWELL_HOST_DEVICE void LinkColumn(const Mask& mask, int column) {
  int above = kNoSite, below = kNoSite;
  for (int down = 0, up = mask.word_rows() - 1; up >= 0; ++down, --up) {
    Word& upper = mask.words[down * mask.columns() + column];
    Word& lower = mask.words[up * mask.columns() + column];
    const uint32_t upper_sites = upper.sites, lower_sites = lower.sites;
    upper.above = above;
    lower.below = below;
    if (upper_sites != 0) above = down * kWordRows + HighestBit(upper_sites);
    if (lower_sites != 0) below = up * kWordRows + LowestBit(lower_sites);
  }
}

// Larger than any true square, and safe to add one to.
template <class Square>
inline constexpr Square kFar = Square{1} << (8 * sizeof(Square) - 1);

template <class Square>
OPWELL_HOST_DEVICE Square SquareOf(int distance) {
  return static_cast<Square>(distance) * static_cast<Square>(distance);
}

// The search along one channel of one row.
template <class Square, class T>
class RowSearch {
 public:
  OPWELL_HOST_DEVICE RowSearch(const Mask& mask, int y, int channel, void* space)
      : words_(mask.words + y / kWordRows * mask.columns() + channel),
        out_(static_cast<T*>(mask.out) + y * mask.columns() + channel),
        squares_(static_cast<Square*>(space)),
        best_(reinterpret_cast<int32_t*>(squares_ + mask.width)),
        y_(y),
        width_(mask.width),
        channels_(mask.channels) {}

  // For every x, before any Solve.
  OPWELL_HOST_DEVICE void Measure(int x) const {
    const Word word = words_[x * channels_];
    const int bit = y_ % kWordRows;
    const uint32_t upward = word.sites << (kWordRows - 1 - bit), downward = word.sites >> bit;
    const int above = upward != 0 ? y_ - (kWordRows - 1 - HighestBit(upward)) : word.above;
    const int below = downward != 0 ? y_ + LowestBit(downward) : word.below;
    const Square up = above != kNoSite ? SquareOf<Square>(y_ - above) : kFar<Square>;
    const Square down = below != kNoSite ? SquareOf<Square>(below - y_) : kFar<Square>;
    squares_[x] = up < down ? up : down;
  }

  // The spacing of the first round's pixels. Each later round divides it by kFanOut, down to 1.
  OPWELL_HOST_DEVICE int FirstSpacing() const {
    int spacing = 1;
    while (spacing <= (width_ - 1) / kFanOut) spacing *= kFanOut;
    return spacing;
  }

  // For each multiple x of `spacing`, once the rounds before are done.
  OPWELL_HOST_DEVICE void Solve(int x, int spacing, bool first_round) const {
    int low = 0, high = width_ - 1;
    if (!first_round) {
      const int span = spacing * kFanOut;
      const int before = x & -span;
      if (x == before) return;
      low = best_[before / kFanOut];
      if (span <= high - before) high = best_[(before + span) / kFanOut];
    }
    const int start = x < low ? low : (x > high ? high : x);
    int best = start;
    Square least = SquareOf<Square>(Distance(x, start)) + squares_[start];
    const auto scan = [&](int step, int end) {
      for (int i = start + step; i != end; i += step) {
        const Square across = SquareOf<Square>(Distance(x, i));
        if (across >= least) break;
        if (across + squares_[i] < least) {
          least = across + squares_[i];
          best = i;
        }
      }
    };
    scan(-1, low - 1);
    scan(1, high + 1);
    if (x % kFanOut == 0) best_[x / kFanOut] = best;
    out_[x * channels_] = Root(least);
  }

 private:
  OPWELL_HOST_DEVICE static int Distance(int a, int b) { return a < b ? b - a : a - b; }

  OPWELL_HOST_DEVICE static T Root(Square square) {
    if (square >= kFar<Square>) {
      // TensorFlow Addons' answer where there is no site: the root of the dtype's largest value.
      constexpr double kLargest[] = {65504, 0x1.fffffep127, 0x1.fffffffffffffp1023};
      return Narrow<T>(sqrt(double{kLargest[sizeof(T) / 4]}));
    }
    // A float holds these exactly, and then its root is the double one, rounded.
    if (sizeof(T) <= 4 && square <= 1 << 24) return Narrow<T>(sqrtf(static_cast<float>(square)));
    return Narrow<T>(sqrt(static_cast<double>(square)));
  }

  const Word* words_;
  T* out_;
  Square* squares_;
  int32_t* best_;
  int y_, width_, channels_;
};

// Calls visit(Square, T) with the types that serve a launch.
template <class Visitor>
void VisitTypes(const Launch& launch, Visitor&& visit) {
  const auto variant = BitCast<Variant>(launch.variant);
  OutputTypes::Visit(static_cast<DType>(variant.dtype), [&](auto element) {
    variant.large != 0 ? visit(uint64_t{}, element) : visit(uint32_t{}, element);
  });
}

}  // namespace opwelld::distance
