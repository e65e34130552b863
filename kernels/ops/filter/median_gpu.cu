#include <vector>

#include "kernels/ops/filter/median.h"
#include "kernels/ops/filter/median_histogram.cuh"
#include "kernels/ops/filter/median_masks.cuh"
#include "kernels/ops/filter/passes.cuh"
#include "kernels/ops/filter/small_order.cuh"
#include "kernels/ops/gpu_kernels.cuh"

namespace opwelld::filter {
namespace {

using gpu::LoadReadOnly;

// A thread takes a short column.
constexpr int kThreads = 96;
constexpr int kRows = 16;

template <class Key>
__global__ void __launch_bounds__(kThreads)
    WriteKeys(const gpu::Tiled<MedianImage<Key>>* __restrict__ items) {
  const auto tile = gpu::TileOfBlock(items);
  const MedianImage<Key> image = tile.work;
  const Window& window = image.window;
  const int element = tile.x * kThreads + threadIdx.x, top = tile.y * kRows;
  if (element >= image.key_row_length() || top >= image.key_rows()) return;
  const int x = window.across.Source(element / window.channels - window.across.before);
  const Key* column = image.in + x * window.channels + element % window.channels;
  Key* keys = gpu::AsGlobal(image.keys) + top * image.key_row_length() + element;
  const int first = top - window.down.before;
  if (x >= 0 && first >= 0 && first + kRows <= window.rows()) {
    Key bits[kRows];
#pragma unroll
    for (int i = 0; i < kRows; ++i)
      bits[i] = LoadReadOnly(column + (first + i) * window.row_length());
#pragma unroll
    for (int i = 0; i < kRows; ++i) keys[i * image.key_row_length()] = image.KeyOf(bits[i]);
    return;
  }
  for (int i = 0; i < min(kRows, image.key_rows() - top); ++i) {
    const int y = window.down.Source(first + i);
    keys[i * image.key_row_length()] =
        image.KeyOf((x | y) < 0 ? image.constant : LoadReadOnly(column + y * window.row_length()));
  }
}

// The Filter of the median's SmallOrderKernel.
template <class Key>
struct SortingNetworks : MedianImage<Key> {
  using Params = MedianParams;
  using Element = Key;

  static constexpr bool kTakesEpilogue = sizeof(Key) == 1 || sizeof(Key) == sizeof(float);
  static constexpr int RegistersFor(int side) {
    const bool is_wide = sizeof(Key) == 1 || sizeof(Key) == 8;
    return side == 3 ? (is_wide ? 80 : 64) : (is_wide ? 256 : 80);
  }

  OPWELL_DEVICE explicit SortingNetworks(const MedianParams& params)
      : MedianImage<Key>(MedianImageFrom<Key>(params, nullptr, nullptr)) {}

  OPWELL_DEVICE Key Encode(Key bits) const { return this->KeyOf(bits); }
  OPWELL_DEVICE Key Decode(Key key) const { return this->BitsOf(key); }

  template <class Value, int kSide>
  OPWELL_DEVICE static void ReduceRow(Value (&row)[kSide]) {
    Sort(row);
  }
  template <class Value, int kSide>
  OPWELL_DEVICE static Value ReduceWindow(const Value (&rows)[kSide][kSide]) {
    return MedianOfSortedRows(rows);
  }
};

struct SelectMedian : SelectingPass {
  template <class Key>
  OPWELL_DEVICE static void Apply(const MedianImage<Key>& image, int y, int element) {
    const Key high = image.Select(y, element, image.area() / 2);
    const Key low = image.area() % 2 != 0 ? high : image.Select(y, element, image.area() / 2 - 1);
    image.out[y * image.window.row_length() + element] = image.Midpoint(low, high);
  }
};

// The gradient's first pass where the output already holds the medians, of an odd area.
struct ChooseTapOfMedian {
  template <class Key>
  static int64_t Cost(const MedianImage<Key>& image) {
    return 8 * int64_t{image.area()};
  }

  template <class Key>
  OPWELL_DEVICE static void Apply(const MedianImage<Key>& image, int y, int element) {
    const int index = y * image.window.row_length() + element;
    const uint16_t tap = image.TapOf(y, element, image.KeyOf(image.out[index]), image.area() / 2);
    image.chosen[index] = {tap, tap};
  }
};

template <class Key>
std::vector<MedianImage<Key>> EnqueueKeys(gpu::Launcher& launcher, const ItemList& items) {
  std::vector<MedianImage<Key>> images;
  std::vector<gpu::Tiled<MedianImage<Key>>> tiled;
  for (const Item* item : items) {
    const MedianImage<Key>& image = images.emplace_back(MedianImageOf<Key>(*item));
    tiled.push_back(
        gpu::Cover(image, {image.key_row_length(), image.key_rows()}, {kThreads, kRows}));
  }
  launcher.Run(WriteKeys<Key>, tiled, kThreads);
  return images;
}

template <class Key>
void FindMedians(gpu::Launcher& launcher, ItemList items) {
  RunSmallOrder<SortingNetworks<Key>, 5>(launcher, items);
  if constexpr (sizeof(Key) <= 4) {
    median_masks::Run<Key>(launcher, TakeIf(items, [](const Item* item) {
                             return SuitsRanking(WindowOf(*item), sizeof(Key));
                           }));
  }
  if constexpr (sizeof(Key) == 1) {
    // In a smaller window the median jumps too far from one row to the next.
    const ItemList large = TakeIf(items, [](const Item* item) {
      return WindowOf(*item).down.taps * WindowOf(*item).across.taps > 25;
    });
    median_histogram::Run(launcher, EnqueueKeys<Key>(launcher, large));
  }
  RunPass<SelectMedian>(launcher, EnqueueKeys<Key>(launcher, items));
}

struct Forward {
  gpu::Launcher& launcher;
  const Launch& launch;

  template <class Key>
  void operator()(Key) const {
    FindMedians<Key>(launcher, ItemsWithPixels(launch));
  }
};

struct Backward {
  gpu::Launcher& launcher;
  const Launch& launch;

  template <class T>
  void operator()(T) const {
    using Key = KeyFor<T>;
    ItemList even = ItemsWithPixels(launch);
    const ItemList odd = TakeIf(even, [](const Item* item) {
      return WindowOf(*item).down.taps * WindowOf(*item).across.taps % 2 != 0;
    });
    FindMedians<Key>(launcher, odd);
    auto images = EnqueueKeys<Key>(launcher, odd);
    RunPass<ChooseTapOfMedian>(launcher, images);
    RunPass<CollectGradient<T>>(launcher, images);
    images = EnqueueKeys<Key>(launcher, even);
    RunPass<ChooseTaps>(launcher, images);
    RunPass<CollectGradient<T>>(launcher, images);
  }
};

void Enqueue(gpu::Launcher& launcher, const Launch& launch) {
  const auto variant = BitCast<Variant>(launch.variant);
  const auto dtype = static_cast<DType>(variant.dtype);
  if (variant.gradient != 0) return FloatTypes::Visit(dtype, Backward{launcher, launch});
  KeyTypes::Visit(dtype, Forward{launcher, launch});
}

}  // namespace

gpu::GpuKernel MedianKernelForGpu() { return {kMedianKernel, Enqueue}; }

}  // namespace opwelld::filter
