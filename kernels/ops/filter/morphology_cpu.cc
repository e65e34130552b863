// Dilation and erosion on the CPU: van Herk/Gil-Werman down the columns, in O(1) per pixel, then
// doubling along each row, in O(log width). Both are plain loops along rows, which the compiler
// vectorises once for each of Highway's targets.
#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/ops/filter/filter.h"
#include "kernels/ops/filter/morphology.h"
#include "kernels/ops/filter/morphology_gradient.h"
#include "kernels/ops/filter/rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/ops/filter/morphology_cpu.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opwelld::filter::HWY_NAMESPACE {
namespace {

template <class Key>
HWY_NOINLINE HWY_FLATTEN void MaxOfRows(const Key* HWY_RESTRICT a, const Key* HWY_RESTRICT b,
                                        int length, Key* HWY_RESTRICT out) {
  for (int i = 0; i < length; ++i) out[i] = Greatest(a[i], b[i]);
}

// Writes the greater of `keys` and the keys of row `y`, which may lie in the padding. If `keys` is
// null, writes that row's keys alone.
template <class Key>
HWY_NOINLINE HWY_FLATTEN void MaxWithImageRow(const MorphologyImage<Key> image, int y,
                                              const Key* HWY_RESTRICT keys, Key* HWY_RESTRICT out) {
  const int length = image.window.row_length(), source = image.window.down.Source(y);
  if (length > kCostBetweenChecks) StopIfInterrupted();
  const auto merge = [&](auto key_at) {
    if (keys == nullptr) {
      for (int i = 0; i < length; ++i) out[i] = key_at(i);
    } else {
      for (int i = 0; i < length; ++i) out[i] = Greatest(keys[i], key_at(i));
    }
  };
  if (source < 0) return merge([&](int) { return image.constant_key; });
  const Key* HWY_RESTRICT row = image.in + source * length;
  merge([&](int i) { return image.codec.Encode(row[i]); });
}

// Filters a padded row of keys into `out`. It overwrites both `padded` and `spare`.
template <class Key>
HWY_NOINLINE HWY_FLATTEN void FilterAcross(const MorphologyImage<Key> image, Key* padded,
                                           Key* spare, Key* HWY_RESTRICT out) {
  const int length = image.window.row_length(), channels = image.window.channels;
  const int taps = image.window.across.taps;
  // Each key in `padded` is the greatest of `span` pixels.
  int span = 1;
  for (; 2 * span < taps; span *= 2) {
    MaxOfRows(padded, padded + span * channels, length + (taps - 2 * span) * channels, spare);
    std::swap(padded, spare);
  }
  const Key *left = padded, *right = padded + (taps - span) * channels;
  for (int i = 0; i < length; ++i) out[i] = image.codec.Decode(Greatest(left[i], right[i]));
}

// Takes the rows in runs of the window's height. Each window of a run is a suffix of the run's
// first window, plus a prefix of the rows below that.
template <class Key>
void FilterRows(const Item& item, int begin, int end) {
  const MorphologyImage<Key> image = MorphologyImageOf<Key>(item);
  RowWriter<Key> writer(item);
  const Window& window = image.window;
  const int length = window.row_length(), taps = window.down.taps;
  const size_t padded_length = length + size_t{1} * (window.across.taps - 1) * window.channels;
  std::vector<Key> padded(padded_length), spare(padded_length), prefix(length);
  std::vector<Key> next_prefix(length);
  Key* columns = padded.data() + window.across.before * window.channels;
  // Every run reuses the start of the band's scratch, which so stays in the cache.
  const auto suffix_of = [&](int row) { return image.keys + (begin + row) * length; };

  for (int top = begin; top < end; top += taps) {
    const int count = std::min(taps, end - top), first = top - window.down.before;
    const Key* suffix = nullptr;
    for (int row = taps - 1; row >= 0; --row) {
      // Only the first `count` suffixes are needed later.
      Key* longer = row % 2 == 0 ? spare.data() : prefix.data();
      if (row < count) longer = row == 0 ? columns : suffix_of(row);
      MaxWithImageRow(image, first + row, suffix, longer);
      suffix = longer;
    }
    for (int row = 0; row < count; ++row) {
      if (row > 0) {
        MaxWithImageRow(image, first + taps - 1 + row, row > 1 ? prefix.data() : nullptr,
                        next_prefix.data());
        prefix.swap(next_prefix);
        MaxOfRows(suffix_of(row), prefix.data(), length, columns);
      }
      PadRow(window, image.constant_key, padded.data());
      FilterAcross(image, padded.data(), spare.data(), writer.Row(top + row));
      writer.Store(top + row);
    }
  }
}

}  // namespace

void MorphologyBand(const Item& item, Variant variant, int begin, int end) {
  KeyTypes::Visit(static_cast<DType>(variant.dtype),
                  [&]<class Key>(Key) { FilterRows<Key>(item, begin, end); });
}

}  // namespace opwelld::filter::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opwelld::filter {
namespace {

HWY_EXPORT(MorphologyBand);

// Bands are whole runs, since a shorter one would still read a full window of rows.
void RunForward(ThreadPool& pool, const Launch& launch, Variant variant) {
  ForEachBandOfUnits(
      pool, launch, [](const Item& item) { return WindowOf(item).down.taps; },
      [&](const Item& item, int begin, int end) {
        HWY_DYNAMIC_DISPATCH(MorphologyBand)(item, variant, begin, end);
      });
}

}  // namespace

void RunMorphologyOnCpu(ThreadPool& pool, const Launch& launch) {
  const auto variant = BitCast<Variant>(launch.variant);
  if (variant.gradient == 0) return RunForward(pool, launch, variant);
  FloatTypes::Visit(static_cast<DType>(variant.dtype), [&]<class T>(T) {
    ApplyToEachElement<FindExtremesAcross>(pool, launch, MorphologyGradientOf<T>);
    ApplyToEachElement<FindExtremesDown>(pool, launch, MorphologyGradientOf<T>);
    ApplyToEachElement<GatherGradientDown>(pool, launch, MorphologyGradientOf<T>);
    ApplyToEachElement<GatherGradientAcross>(pool, launch, MorphologyGradientOf<T>);
  });
}

}  // namespace opwelld::filter
#endif
