// The median filter. It compares unsigned keys that sort as the image's values do, so that one set
// of code serves each size of element. Where a kernel has no tile of its own, the image is first
// copied as keys, with its padding, and the rest needs no borders.
#pragma once

#include <cstdint>

#include "kernels/core/element.h"
#include "kernels/core/launch.h"
#include "kernels/ops/filter/keys.h"
#include "kernels/ops/filter/separable.h"

namespace opwelld::filter {

inline constexpr char kMedianKernel[] = "median_filter";

struct MedianParams : SeparableParams {
  DType dtype;
  // The padding's value, as the image's bits.
  uint64_t constant;
  // See MedianImage.
  uint64_t sign_flip, negative_flip;
};

// Which taps, counted row by row, gave an element its median. They differ only for an even area.
struct Chosen {
  uint16_t upper, lower;
};

template <class Int>
OPWELL_HOST_DEVICE Int KeyRowLength(const Window& window) {
  return (Int{window.across.size} + window.across.taps - 1) * window.channels;
}

inline int64_t KeyBytes(const Window& window, int key_size) {
  const int64_t rows = int64_t{window.down.size} + window.down.taps - 1;
  return rows * KeyRowLength<int64_t>(window) * key_size;
}

// The comparisons that it takes to find one element's median a bit at a time.
inline int64_t SelectionCost(const Window& window, int key_size) {
  const int64_t area = int64_t{window.down.taps} * window.across.taps;
  return area * 8 * key_size * (area % 2 != 0 ? 1 : 2);
}

// The most pixels that a GPU block can sort.
inline constexpr int kMostRankedPixels = 7680;

// Whether a GPU sorts tiles, and picks the medians from their ranks.
inline bool SuitsRanking(const Window& window, int key_size) {
  // A tile of fewer outputs on a side is nearly all padding. A padded side must fit a byte.
  constexpr int kLeastSide = 12, kLeastSelectionCost = 160;
  const int height = window.down.taps + kLeastSide - 1, width = window.across.taps + kLeastSide - 1;
  return key_size <= 4 && height * width <= kMostRankedPixels && height < 256 && width < 256 &&
         SelectionCost(window, key_size) >= kLeastSelectionCost;
}

// A pass that calls MedianImage::Select for each element.
struct SelectingPass {
  template <class Image>
  static int64_t Cost(const Image& image) {
    return SelectionCost(image.window, sizeof(*image.keys));
  }
};

template <class Key>
struct MedianImage {
  static constexpr Key kTopBit = Key{1} << (8 * sizeof(Key) - 1);

  const Key* in;
  Key* out;
  Key* keys;
  // For the gradient: what came back to the output, and a Chosen for each element.
  const void* gradient;
  Chosen* chosen;
  Window window;
  DType dtype;
  Key constant;
  // A key is the value's bits with these flipped; a negative float's other bits flip too.
  Key sign_flip, negative_flip;

  OPWELL_HOST_DEVICE int key_rows() const { return window.down.size + window.down.taps - 1; }
  OPWELL_HOST_DEVICE int key_row_length() const { return KeyRowLength<int>(window); }
  OPWELL_HOST_DEVICE int area() const { return window.down.taps * window.across.taps; }

  OPWELL_HOST_DEVICE Key KeyOf(Key bits) const {
    return bits ^ sign_flip ^ ((bits & kTopBit) != 0 ? negative_flip : Key{0});
  }
  OPWELL_HOST_DEVICE Key BitsOf(Key key) const {
    return key ^ sign_flip ^ ((key & kTopBit) == 0 ? negative_flip : Key{0});
  }

  // Calls visit(key) for each tap of the window of an element, row by row.
  template <class Visit>
  OPWELL_HOST_DEVICE void ForEachTap(int y, int element, Visit visit) const {
    const Key* row = keys + y * key_row_length() + element;
    for (int i = 0; i < window.down.taps; ++i, row += key_row_length()) {
      for (int j = 0; j < window.across.taps; ++j) visit(row[j * window.channels]);
    }
  }

  // The key with `rank` others below it, found a bit at a time.
  OPWELL_HOST_DEVICE Key Select(int y, int element, int rank) const {
    Key found = 0;
    for (Key bit = kTopBit; bit != 0; bit >>= 1) {
      const Key trial = found | bit;
      int below = 0;
      ForEachTap(y, element, [&](Key key) { below += key < trial ? 1 : 0; });
      if (below <= rank) found = trial;
    }
    return found;
  }

  // The tap, which holds `value`, that a stable sort from greatest to least puts at `place`.
  OPWELL_HOST_DEVICE uint16_t TapOf(int y, int element, Key value, int place) const {
    ForEachTap(y, element, [&](Key key) { place -= key > value ? 1 : 0; });
    int tap = 0, found = 0;
    ForEachTap(y, element, [&](Key key) {
      if (key == value && place-- == 0) found = tap;
      ++tap;
    });
    return static_cast<uint16_t>(found);
  }

  // The bits of the value halfway between two keys; integers truncate.
  OPWELL_HOST_DEVICE Key Midpoint(Key low, Key high) const {
    if (negative_flip == 0) {
      const Key floor = low + (high - low) / 2;
      const bool round_up = sign_flip != 0 && floor < kTopBit && (high - low) % 2 != 0;
      return BitsOf(floor + (round_up ? 1 : 0));
    }
    if constexpr (sizeof(Key) == 2) {
      if (dtype == DType::kBfloat16) return MidpointAs<Bfloat16>(low, high);
    }
    return MidpointAs<SameSize<Key>>(low, high);
  }

 private:
  template <class T>
  OPWELL_HOST_DEVICE Key MidpointAs(Key low, Key high) const {
    const auto half = [&](Key key) { return Widen(BitCast<T>(BitsOf(key))) / 2; };
    return low == high ? BitsOf(low) : BitCast<Key>(Narrow<T>(half(low) + half(high)));
  }
};

// An image without scratch memory.
template <class Key>
OPWELL_HOST_DEVICE MedianImage<Key> MedianImageFrom(const MedianParams& params, const Key* in,
                                                    Key* out) {
  return {in,
          out,
          nullptr,
          nullptr,
          nullptr,
          params.window,
          params.dtype,
          static_cast<Key>(params.constant),
          static_cast<Key>(params.sign_flip),
          static_cast<Key>(params.negative_flip)};
}

template <class Key>
MedianImage<Key> MedianImageOf(const Item& item) {
  MedianImage<Key> image = MedianImageFrom(*static_cast<const MedianParams*>(item.params),
                                           static_cast<const Key*>(item.inputs[0].data),
                                           static_cast<Key*>(item.outputs[0].data));
  image.keys = static_cast<Key*>(item.scratch);
  image.gradient = item.input_count > 1 ? item.inputs[1].data : nullptr;
  image.chosen = reinterpret_cast<Chosen*>(static_cast<char*>(item.scratch) +
                                           KeyBytes(image.window, sizeof(Key)));
  return image;
}

// Calls visit(image), with the item's keys.
template <class Visitor>
void VisitMedianImage(const Item& item, Visitor visit) {
  const int size = SizeOf(item.inputs[0].spec->dtype);
  if (size == 1) visit(MedianImageOf<uint8_t>(item));
  if (size == 2) visit(MedianImageOf<uint16_t>(item));
  if (size == 4) visit(MedianImageOf<uint32_t>(item));
  if (size == 8) visit(MedianImageOf<uint64_t>(item));
}

// Sorting networks. The compiler drops whatever does not lead to an element that is used.
template <class Value, int kCount>
OPWELL_HOST_DEVICE void Sort(Value (&v)[kCount]) {
  static_assert(kCount == 3 || kCount == 5);
  const auto order = [&](int i, int j) {
    const Value least = Least(v[i], v[j]);
    v[j] = Greatest(v[i], v[j]);
    v[i] = least;
  };
  if constexpr (kCount == 3) {
    order(0, 1), order(1, 2), order(0, 1);
  } else {
    order(0, 1), order(3, 4), order(2, 4), order(2, 3), order(0, 3);
    order(0, 2), order(1, 4), order(1, 3), order(1, 2);
  }
}

// The median of a square whose rows, starting at `rows`, are each sorted. With its columns sorted
// too, only the elements about the rising diagonal can be the median.
template <class Value, int kSide>
OPWELL_HOST_DEVICE Value MedianOfSortedRows(const Value (*rows)[kSide]) {
  Value c[kSide][kSide];
  OPWELL_UNROLL
  for (int j = 0; j < kSide; ++j) {
    OPWELL_UNROLL
    for (int i = 0; i < kSide; ++i) c[j][i] = rows[i][j];
    Sort(c[j]);
  }
  if constexpr (kSide == 3) {
    Value diagonal[] = {c[0][2], c[1][1], c[2][0]};
    Sort(diagonal);
    return diagonal[1];
  } else {
    Value diagonal[] = {c[0][4], c[1][3], c[2][2], c[3][1], c[4][0]};
    Sort(diagonal);
    Value last[] = {Greatest(Greatest(c[0][3], c[1][2]), Greatest(c[2][1], c[3][0])), diagonal[2],
                    Least(Least(c[1][4], c[2][3]), Least(c[3][2], c[4][1]))};
    Sort(last);
    return last[1];
  }
}

// The gradient's first pass.
struct ChooseTaps : SelectingPass {
  template <class Key>
  OPWELL_HOST_DEVICE static void Apply(const MedianImage<Key>& image, int y, int element) {
    const auto tap_at = [&](int place) {
      return image.TapOf(y, element, image.Select(y, element, image.area() - 1 - place), place);
    };
    const uint16_t upper = tap_at((image.area() - 1) / 2);
    image.chosen[y * image.window.row_length() + element] = {
        upper, image.area() % 2 != 0 ? upper : tap_at(image.area() / 2)};
  }
};

// The second pass gathers, so it is deterministic.
template <class T>
struct CollectGradient {
  static int64_t Cost(const MedianImage<KeyFor<T>>& image) { return 4 * int64_t{image.area()}; }

  OPWELL_HOST_DEVICE static void Apply(const MedianImage<KeyFor<T>>& image, int y, int element) {
    const Window& window = image.window;
    Wide<T> sum = 0;
    window.down.ForEachUse(y, [&](int row, int tap_down) {
      window.across.ForEachUse(element / window.channels, [&](int x, int tap_across) {
        const int user =
            row * window.row_length() + x * window.channels + element % window.channels;
        const int tap = tap_down * window.across.taps + tap_across;
        const Chosen chosen = image.chosen[user];
        if (chosen.upper != tap && chosen.lower != tap) return;
        const Wide<T> share = Widen(static_cast<const T*>(image.gradient)[user]);
        sum += chosen.upper == chosen.lower ? share : share / 2;
      });
    });
    image.out[y * window.row_length() + element] = BitCast<KeyFor<T>>(Narrow<T>(sum));
  }
};

}  // namespace opwelld::filter
