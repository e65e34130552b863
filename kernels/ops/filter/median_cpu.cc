// Plain loops along rows, which the compiler vectorises once for each of Highway's targets.
#include <algorithm>
#include <array>
#include <span>
#include <utility>
#include <vector>

#include "kernels/ops/filter/filter.h"
#include "kernels/ops/filter/median.h"
#include "kernels/ops/filter/rows.h"
#include "kernels/ops/filter/sliding_median.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/ops/filter/median_cpu.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opwelld::filter::HWY_NAMESPACE {
namespace {

template <class Key>
void WriteKeyRows(const MedianImage<Key> image, int begin, int end) {
  const Window& window = image.window;
  const int length = window.row_length();
  for (int y = begin; y < end; ++y) {
    Key* padded = image.keys + y * image.key_row_length();
    const int source = window.down.Source(y - window.down.before);
    if (source < 0) {
      std::fill_n(padded, image.key_row_length(), image.KeyOf(image.constant));
      continue;
    }
    const Key* HWY_RESTRICT in = image.in + source * length;
    Key* keys = padded + window.across.before * window.channels;
    for (int i = 0; i < length; ++i) keys[i] = image.KeyOf(in[i]);
    PadRow(window, image.KeyOf(image.constant), padded);
  }
}

template <int kSide, class Key>
HWY_FLATTEN void NetworkRow(const MedianImage<Key> image, const Key* HWY_RESTRICT keys,
                            Key* HWY_RESTRICT out) {
  const int64_t down = image.key_row_length(), across = image.window.channels;
  const int length = image.window.row_length();
  for (int element = 0; element < length; ++element) {
    Key rows[kSide][kSide];
    OPWELL_UNROLL
    for (int i = 0; i < kSide; ++i) {
      OPWELL_UNROLL
      for (int j = 0; j < kSide; ++j) rows[i][j] = keys[element + i * down + j * across];
      Sort(rows[i]);
    }
    out[element] = image.BitsOf(MedianOfSortedRows(rows));
  }
}

constexpr int kStretch = 256;

// MedianImage::Select for a stretch of a row at once.
template <class Key>
std::array<Key, kStretch> SelectStretch(const MedianImage<Key> image, int y, int first, int count,
                                        int rank) {
  using Count = std::conditional_t<sizeof(Key) == 1, uint16_t, Key>;
  std::array<Key, kStretch> found{};
  for (Key bit = MedianImage<Key>::kTopBit; bit != 0; bit >>= 1) {
    std::array<Count, kStretch> below{};
    for (int row = y; row < y + image.window.down.taps; ++row) {
      for (int tap = 0; tap < image.window.across.taps; ++tap) {
        const Key* HWY_RESTRICT keys =
            image.keys + row * image.key_row_length() + first + tap * image.window.channels;
        for (int i = 0; i < count; ++i)
          below[i] += keys[i] < static_cast<Key>(found[i] | bit) ? 1 : 0;
      }
    }
    for (int i = 0; i < count; ++i) found[i] |= below[i] <= static_cast<Count>(rank) ? bit : 0;
  }
  return found;
}

template <class Key>
void SelectRow(const MedianImage<Key>& image, int y, Key* out) {
  const int length = image.window.row_length(), area = image.area();
  for (int first = 0; first < length; first += kStretch) {
    if (first > 0) StopIfInterrupted();
    const int count = std::min(kStretch, length - first);
    const auto high = SelectStretch(image, y, first, count, area / 2);
    const auto low = area % 2 != 0 ? high : SelectStretch(image, y, first, count, area / 2 - 1);
    for (int i = 0; i < count; ++i) out[first + i] = image.Midpoint(low[i], high[i]);
  }
}

}  // namespace

void WriteKeyBand(const Item& item, int begin, int end) {
  VisitMedianImage(item, [&](const auto& image) { WriteKeyRows(image, begin, end); });
}

void MedianBand(const Item& item, Variant variant, int begin, int end) {
  VisitMedianImage(item, [&]<class Key>(const MedianImage<Key>& image) {
    RowWriter<Key> writer(item);
    for (int y = begin; y < end; ++y) {
      Key* out = writer.Row(y);
      const auto* keys = image.keys + y * image.key_row_length();
      if (variant.side == 3) NetworkRow<3>(image, keys, out);
      if (variant.side == 5) NetworkRow<5>(image, keys, out);
      if (variant.side == 0) SelectRow(image, y, out);
      writer.Store(y);
    }
  });
}

}  // namespace opwelld::filter::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opwelld::filter {

namespace {

HWY_EXPORT(WriteKeyBand);
HWY_EXPORT(MedianBand);

// Whether sliding a window beats counting all of it for each bit of the result.
bool Slides(const Item& item, Variant variant) {
  const Window& window = WindowOf(item);
  // The area at which the two take as long, for keys of 1, 2, 4 and 8 bytes.
  constexpr std::array kEvenAreas = {81, 63, 12, 3};
  const int even_area = kEvenAreas[HighestBit(SizeOf(item.inputs[0].spec->dtype))];
  return variant.side == 0 && window.down.taps * window.across.taps > even_area;
}

void FindMedians(ThreadPool& pool, const Launch& launch, Variant variant) {
  std::vector<Item> counted;
  std::vector<std::pair<const Item*, Tile>> tiles;
  for (const Item& item : std::span(launch.items, launch.count)) {
    if (!Slides(item, variant)) {
      counted.push_back(item);
      continue;
    }
    const Window& window = WindowOf(item);
    const bool bytes = SizeOf(item.inputs[0].spec->dtype) == 1;
    const Tile largest = bytes ? HistogramTile(window) : RankTile(window);
    for (int top = 0; top < window.rows(); top += largest.height) {
      for (int left = 0; left < window.across.size; left += largest.width) {
        tiles.emplace_back(&item, Tile{top, left, std::min(largest.height, window.rows() - top),
                                       std::min(largest.width, window.across.size - left)});
      }
    }
  }
  ForEachBand(pool, {counted.data(), static_cast<int>(counted.size())}, false,
              [&](const Item& item, int begin, int end) {
                HWY_DYNAMIC_DISPATCH(MedianBand)(item, variant, begin, end);
              });
  pool.ParallelFor(std::ssize(tiles), [&](int64_t index) {
    const auto& [item, tile] = tiles[index];
    (SizeOf(item->inputs[0].spec->dtype) == 1 ? SlideHistograms : SlideRanks)(*item, tile);
  });
}

}  // namespace

void RunMedianOnCpu(ThreadPool& pool, const Launch& launch) {
  const auto variant = BitCast<Variant>(launch.variant);
  ForEachBand(pool, launch, true, [](const Item& item, int begin, int end) {
    HWY_DYNAMIC_DISPATCH(WriteKeyBand)(item, begin, end);
  });
  if (variant.gradient == 0) return FindMedians(pool, launch, variant);
  FloatTypes::Visit(static_cast<DType>(variant.dtype), [&]<class T>(T) {
    ApplyToEachElement<ChooseTaps>(pool, launch, MedianImageOf<KeyFor<T>>);
    ApplyToEachElement<CollectGradient<T>>(pool, launch, MedianImageOf<KeyFor<T>>);
  });
}

}  // namespace opwelld::filter
#endif
