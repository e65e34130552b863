// Plain loops along rows, which the compiler vectorises once for each of Highway's targets.
#include <algorithm>
#include <array>
#include <vector>

#include "kernels/cpu/thread_pool.h"
#include "kernels/ops/filter/filter.h"
#include "kernels/ops/filter/linear.h"
#include "kernels/ops/filter/median.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/ops/filter/cpu.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opwelld::filter::HWY_NAMESPACE {
namespace {

// Fills the margins of a row whose middle holds the image's own pixels.
template <class Value>
void PadRow(const Window& window, Value constant, Value* padded) {
  const Axis& across = window.across;
  Value* first = padded + across.before * window.channels;
  for (int beyond = -across.before; beyond < across.taps - 1 - across.before; ++beyond) {
    const int position = beyond < 0 ? beyond : across.size + beyond;
    const int source = across.Source(position);
    for (int c = 0; c < window.channels; ++c) {
      first[position * window.channels + c] =
          source < 0 ? constant : first[source * window.channels + c];
    }
  }
}

template <class T, class Real>
HWY_NOINLINE void Accumulate(Real weight, const T* HWY_RESTRICT row, int length,
                             Real* HWY_RESTRICT sums) {
  for (int i = 0; i < length; ++i) sums[i] = MultiplyAdd<Real>(weight, Widen(row[i]), sums[i]);
}

template <class T>
void FilterRows(const LinearImage<T> image, int begin, int end) {
  using Real = Sum<T>;
  const Window& window = image.window;
  const int length = window.row_length();
  std::vector<Real> padded(length + size_t{1} * (window.across.taps - 1) * window.channels),
      sums(length);
  const std::vector<Real> constants(window.down.padding == Padding::kConstant ? length : 0,
                                    image.constant);
  Real* columns = padded.data() + window.across.before * window.channels;
  for (int y = begin; y < end; ++y) {
    std::fill_n(columns, length, 0);
    for (int tap = 0; tap < window.down.taps; ++tap) {
      const int source = window.down.Source(y - window.down.before + tap);
      if (source < 0) {
        Accumulate(image.weights[tap], constants.data(), length, columns);
      } else {
        Accumulate(image.weights[tap], image.in + source * length, length, columns);
      }
    }
    PadRow(window, image.constant_column, padded.data());
    std::fill(sums.begin(), sums.end(), 0);
    for (int tap = 0; tap < window.across.taps; ++tap) {
      Accumulate(image.weights_across()[tap], padded.data() + tap * window.channels, length,
                 sums.data());
    }
    const Real* HWY_RESTRICT finished = sums.data();
    T* HWY_RESTRICT out = image.out + y * length;
    for (int i = 0; i < length; ++i) out[i] = image.Finish(finished[i]);
  }
}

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
    const int count = std::min(kStretch, length - first);
    const auto high = SelectStretch(image, y, first, count, area / 2);
    const auto low = area % 2 != 0 ? high : SelectStretch(image, y, first, count, area / 2 - 1);
    for (int i = 0; i < count; ++i) out[first + i] = image.Midpoint(low[i], high[i]);
  }
}

template <class Visitor>
void VisitKeys(const Item& item, Visitor visit) {
  const int size = SizeOf(item.inputs[0].spec->dtype);
  KeyTypes::Visit(*std::ranges::find(KeyTypes::kDTypes, size, opwell::SizeOf),
                  [&]<class Key>(Key) { visit(MedianImageOf<Key>(item)); });
}

}  // namespace

void FilterBand(const Item& item, Variant variant, int begin, int end) {
  RealTypes::Visit(static_cast<DType>(variant.dtype),
                   [&]<class T>(T) { FilterRows(LinearImageOf<T>(item), begin, end); });
}

void WriteKeyBand(const Item& item, int begin, int end) {
  VisitKeys(item, [&](const auto& image) { WriteKeyRows(image, begin, end); });
}

void MedianBand(const Item& item, Variant variant, int begin, int end) {
  VisitKeys(item, [&](const auto& image) {
    for (int y = begin; y < end; ++y) {
      auto* out = image.out + y * image.window.row_length();
      const auto* keys = image.keys + y * image.key_row_length();
      if (variant.side == 3) NetworkRow<3>(image, keys, out);
      if (variant.side == 5) NetworkRow<5>(image, keys, out);
      if (variant.side == 0) SelectRow(image, y, out);
    }
  });
}

}  // namespace opwelld::filter::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opwelld::filter {
namespace {

HWY_EXPORT(FilterBand);
HWY_EXPORT(WriteKeyBand);
HWY_EXPORT(MedianBand);

// Both kinds of params start with one.
const Window& WindowOf(const Item& item) { return *static_cast<const Window*>(item.params); }

// Calls body(item, first row, end row). `padded` adds the rows of the padding.
void ForEachBand(ThreadPool& pool, const Launch& launch, bool padded,
                 absl::FunctionRef<void(const Item&, int, int)> body) {
  pool.ForEachBand(
      launch.count,
      [&](int item) {
        const Window& window = WindowOf(launch.items[item]);
        if (padded)
          return ThreadPool::Rows{window.rows() + window.down.taps - 1, window.row_length()};
        return ThreadPool::Rows{window.rows(),
                                int64_t{window.row_length()} * (1 + window.down.taps / 4)};
      },
      [&](int item, int begin, int end) { body(launch.items[item], begin, end); });
}

template <class Pass, class Image>
void ApplyToEachElement(ThreadPool& pool, const Launch& launch, Image (*image_of)(const Item&)) {
  ForEachBand(pool, launch, false, [&](const Item& item, int begin, int end) {
    const Image image = image_of(item);
    for (int y = begin; y < end; ++y) {
      for (int element = 0; element < image.window.row_length(); ++element)
        Pass::Apply(image, y, element);
    }
  });
}

}  // namespace

void RunLinearOnCpu(ThreadPool& pool, const Launch& launch) {
  const auto variant = BitCast<Variant>(launch.variant);
  if (variant.gradient == 0) {
    return ForEachBand(pool, launch, false, [&](const Item& item, int begin, int end) {
      HWY_DYNAMIC_DISPATCH(FilterBand)(item, variant, begin, end);
    });
  }
  FloatTypes::Visit(static_cast<DType>(variant.dtype), [&]<class T>(T) {
    ApplyToEachElement<AdjointDown>(pool, launch, LinearImageOf<T>);
    ApplyToEachElement<AdjointAcross>(pool, launch, LinearImageOf<T>);
  });
}

void RunMedianOnCpu(ThreadPool& pool, const Launch& launch) {
  const auto variant = BitCast<Variant>(launch.variant);
  ForEachBand(pool, launch, true, [](const Item& item, int begin, int end) {
    HWY_DYNAMIC_DISPATCH(WriteKeyBand)(item, begin, end);
  });
  if (variant.gradient == 0) {
    return ForEachBand(pool, launch, false, [&](const Item& item, int begin, int end) {
      HWY_DYNAMIC_DISPATCH(MedianBand)(item, variant, begin, end);
    });
  }
  FloatTypes::Visit(static_cast<DType>(variant.dtype), [&]<class T>(T) {
    ApplyToEachElement<ChooseTaps>(pool, launch, MedianImageOf<KeyFor<T>>);
    ApplyToEachElement<CollectGradient<T>>(pool, launch, MedianImageOf<KeyFor<T>>);
  });
}

}  // namespace opwelld::filter
#endif
