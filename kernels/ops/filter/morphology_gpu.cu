// Dilation and erosion on a GPU. What no kernel can do in one pass takes two kernels: van
// Herk/Gil-Werman down the columns, then doubling along the rows.
#include <algorithm>
#include <vector>

#include "kernels/core/passes.h"
#include "kernels/ops/filter/morphology.h"
#include "kernels/ops/filter/morphology_gradient.h"
#include "kernels/ops/filter/passes.cuh"
#include "kernels/ops/filter/separable.cuh"
#include "kernels/ops/filter/small_order.cuh"
#include "kernels/ops/gpu_kernels.cuh"

namespace opwelld::filter {
namespace {

using gpu::LoadReadOnly;

// The Op of morphology's SeparableKernel.
template <class Key>
struct GreatestKey {
  using Params = MorphologyParams;
  using Element = Key;
  // The only dtypes that take an epilogue.
  using Pixel = std::conditional_t<sizeof(Key) == 1, uint8_t, float>;
  using Value = uint32_t;
  static constexpr int kMostUngroupedTaps = kHead - 1;
  static constexpr bool kHasEpilogue = sizeof(Key) != 2;
  static constexpr bool kHasAdjoint = false;

  const MorphologyParams& params;

  OPWELL_DEVICE static uint32_t AddTap(float /*weight*/, uint32_t key, uint32_t greatest) {
    return max(key, greatest);
  }
  OPWELL_DEVICE static uint32_t Merge(uint32_t a, uint32_t b) { return max(a, b); }

  OPWELL_DEVICE bool IsGrouped(int taps) const { return taps > kMostUngroupedTaps; }
  OPWELL_DEVICE EqualWeights weights_down() const { return {}; }
  OPWELL_DEVICE EqualWeights weights_across() const { return {}; }
  OPWELL_DEVICE float OperandOf(int /*y*/) const { return 0; }
  OPWELL_DEVICE uint32_t constant_column() const {
    return CodecOf<Key>(params).Encode(params.constant);
  }

  template <int kIndex>
  OPWELL_DEVICE uint32_t Decode(uint32_t word, const RowSource& /*row*/) const {
    if constexpr (sizeof(Key) == 1) {
      const uint32_t flip = CodecOf<Key>(params).flip * 0x01010101U;
      return gpu::PickBytes<0x4440 + kIndex>(word ^ flip, 0);
    } else {
      return CodecOf<Key>(params).Encode(word >> 8 * sizeof(Key) * kIndex);
    }
  }

  OPWELL_DEVICE void Finish(Four<uint32_t> (&/*keys*/)[kRun]) const {}
  OPWELL_DEVICE uint32_t ToBits(uint32_t key) const { return CodecOf<Key>(params).Decode(key); }
  OPWELL_DEVICE float ToPixel(uint32_t key) const {
    return sizeof(Key) == 1 ? static_cast<float>(ToBits(key)) : BitCast<float>(ToBits(key));
  }
};

// The Filter of morphology's SmallOrderKernel.
template <class Key>
struct GreatestOfSmall : KeyCodec<Key> {
  using Params = MorphologyParams;
  using Element = Key;

  Key constant;

  // That would slow the filter alone, and SeparableKernel takes one.
  static constexpr bool kTakesEpilogue = false;
  static constexpr int RegistersFor(int /*side*/) { return 64; }

  OPWELL_DEVICE explicit GreatestOfSmall(const MorphologyParams& params)
      : KeyCodec<Key>(CodecOf<Key>(params)), constant(static_cast<Key>(params.constant)) {}

  template <class Value, int kSide>
  OPWELL_DEVICE static void ReduceRow(Value (&row)[kSide]) {
#pragma unroll
    for (int i = 1; i < kSide; ++i) row[0] = Greatest(row[0], row[i]);
  }
  template <class Value, int kSide>
  OPWELL_DEVICE static Value ReduceWindow(const Value (&rows)[kSide][kSide]) {
    Value greatest = rows[0][0];
#pragma unroll
    for (int i = 1; i < kSide; ++i) greatest = Greatest(greatest, rows[i][0]);
    return greatest;
  }
};

// A thread takes a run of one column, as long as the window is high. Each window of the run is a
// suffix of the run's first window, plus a prefix of the rows below that.
template <class Key>
__global__ void __launch_bounds__(kPassWidth* kPassHeight)
    DownKernel(const gpu::Tiled<MorphologyImage<Key>>* __restrict__ items) {
  const auto tile = gpu::TileOfBlock(items);
  const MorphologyImage<Key> image = tile.work;
  const Axis& down = image.window.down;
  const int length = image.window.row_length(), element = tile.x * kPassWidth + threadIdx.x;
  const int64_t run = int64_t{tile.y} * kPassHeight + threadIdx.y;
  if (element >= length || run * down.taps >= down.size) return;
  const int top = static_cast<int>(run) * down.taps, count = min(down.taps, down.size - top);
  const auto key_of = [&](int row) {
    const int y = down.Source(top - down.before + row);
    return y < 0 ? image.constant_key
                 : image.codec.Encode(LoadReadOnly(image.in + y * length + element));
  };
  Key* keys = gpu::AsGlobal(image.keys) + top * length + element;

  Key suffix = 0, prefix = 0;
#pragma unroll 4
  for (int row = down.taps - 1; row >= 0; --row) {
    suffix = Greatest(suffix, key_of(row));
    if (row < count) keys[row * length] = suffix;
  }
#pragma unroll 4
  for (int row = 1; row < count; ++row) {
    prefix = Greatest(prefix, key_of(down.taps - 1 + row));
    keys[row * length] = Greatest(keys[row * length], prefix);
  }
}

// A block takes part of a row, and a group of up to this many channels.
constexpr int kGroupChannels = 4;
// Every size of group divides it, so a thread keeps to one channel.
constexpr int kAcrossThreads = 192;
constexpr int kAcrossKeys = 10 * kAcrossThreads;

template <class Key>
struct AcrossWork : MorphologyImage<Key> {
  int group_size, groups, tile_width;
};

template <class Key>
__global__ void __launch_bounds__(kAcrossThreads)
    AcrossKernel(const gpu::Tiled<AcrossWork<Key>>* __restrict__ items) {
  __shared__ Key buffers[2][kAcrossKeys];
  const auto tile = gpu::TileOfBlock(items);
  const AcrossWork<Key> work = tile.work;
  const Axis& across = work.window.across;
  const int y = tile.y / work.groups, left = tile.x * work.tile_width;
  if (y >= work.window.rows()) return;
  const int thread = threadIdx.x, group_size = work.group_size, channels = work.window.channels;
  const int channel = tile.y % work.groups * group_size + thread % group_size;
  const int start = y * work.window.row_length() + min(channel, channels - 1);
  const int outputs = min(work.tile_width, across.size - left) * group_size;
  const int first_x = left + thread / group_size, x_step = kAcrossThreads / group_size;

  int count = outputs + (across.taps - 1) * group_size;
  for (int i = thread, x = first_x; i < count; i += kAcrossThreads, x += x_step) {
    const int source = across.Source(x - across.before);
    buffers[0][i] =
        source < 0 ? work.constant_key : LoadReadOnly(work.keys + start + source * channels);
  }
  __syncthreads();

  // Each key in the current buffer is the greatest of `span` pixels.
  int span = 1, current = 0;
  for (; 2 * span < across.taps; span *= 2, current ^= 1) {
    const int shift = span * group_size;
    count -= shift;
    for (int i = thread; i < count; i += kAcrossThreads) {
      buffers[current ^ 1][i] = Greatest(buffers[current][i], buffers[current][i + shift]);
    }
    __syncthreads();
  }

  if (channel >= channels) return;
  const Key *first = buffers[current], *last = first + (across.taps - span) * group_size;
  Key* out = gpu::AsGlobal(work.out) + start;
  for (int i = thread, x = first_x; i < outputs; i += kAcrossThreads, x += x_step) {
    out[x * channels] = work.codec.Decode(Greatest(first[i], last[i]));
  }
}

struct Forward {
  gpu::Launcher& launcher;
  const Launch& launch;

  template <class Key>
  void operator()(Key) const {
    ItemList items = ItemsWithPixels(launch);
    if constexpr (sizeof(Key) <= 4) {
      RunSmallOrder<GreatestOfSmall<Key>, sizeof(Key) == 1 ? 7 : 5>(launcher, items);
      RunSeparable<GreatestKey<Key>>(launcher, items);
    }
    std::vector<gpu::Tiled<MorphologyImage<Key>>> down;
    std::vector<gpu::Tiled<AcrossWork<Key>>> across;
    for (const Item* item : items) {
      const MorphologyImage<Key> image = MorphologyImageOf<Key>(*item);
      const Window& window = image.window;
      down.push_back(gpu::Cover(image, {window.row_length(), window.rows()},
                                {kPassWidth, kPassHeight * window.down.taps}));
      const int group_size = std::min(window.channels, kGroupChannels);
      const int groups = (window.channels + group_size - 1) / group_size;
      const int width = kAcrossKeys / group_size - (window.across.taps - 1);
      across.push_back(gpu::Cover(AcrossWork<Key>{image, group_size, groups, width},
                                  {window.across.size, window.rows() * groups}, {width}));
    }
    launcher.Run(DownKernel<Key>, down, dim3(kPassWidth, kPassHeight));
    launcher.Run(AcrossKernel<Key>, across, kAcrossThreads);
  }
};

struct Backward {
  gpu::Launcher& launcher;
  const Launch& launch;

  template <class T>
  void operator()(T) const {
    const auto images = DescribeItems(launch, MorphologyGradientOf<T>);
    RunPass<FindExtremesAcross>(launcher, images);
    RunPass<FindExtremesDown>(launcher, images);
    RunPass<GatherGradientDown>(launcher, images);
    RunPass<GatherGradientAcross>(launcher, images);
  }
};

void Enqueue(gpu::Launcher& launcher, const Launch& launch) {
  const auto variant = BitCast<Variant>(launch.variant);
  const auto dtype = static_cast<DType>(variant.dtype);
  if (variant.gradient != 0) return FloatTypes::Visit(dtype, Backward{launcher, launch});
  KeyTypes::Visit(dtype, Forward{launcher, launch});
}

}  // namespace

gpu::GpuKernel MorphologyKernelForGpu() { return {kMorphologyKernel, Enqueue}; }

}  // namespace opwelld::filter
