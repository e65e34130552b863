#include <type_traits>
#include <vector>

#include "kernels/ops/filter/byte_linear.cuh"
#include "kernels/ops/filter/linear.h"
#include "kernels/ops/filter/passes.cuh"
#include "kernels/ops/gpu_kernels.cuh"

namespace opwelld::filter {
namespace {

using gpu::LoadReadOnly;

struct FilterDown {
  template <class T>
  OPWELL_DEVICE static void Apply(const LinearImage<T>& image, int y, int element) {
    const Axis& down = image.window.down;
    const int length = image.window.row_length();
    Sum<T> sum = 0;
    for (int tap = 0; tap < down.taps; ++tap) {
      const int row = down.Source(y - down.before + tap);
      const Sum<T> value =
          row < 0 ? image.constant : Widen(LoadReadOnly(image.in + row * length + element));
      sum = MultiplyAdd(LoadReadOnly(image.weights + tap), value, sum);
    }
    image.between[y * length + element] = sum;
  }
};

struct FilterAcross {
  template <class T>
  OPWELL_DEVICE static void Apply(const LinearImage<T>& image, int y, int element) {
    const Axis& across = image.window.across;
    const int channels = image.window.channels, start = y * image.window.row_length();
    const Sum<T>* row = image.between + start + element % channels;
    const int first = element / channels - across.before;
    Sum<T> sum = 0;
    for (int tap = 0; tap < across.taps; ++tap) {
      const int x = across.Source(first + tap);
      const Sum<T> value = x < 0 ? image.constant_column : LoadReadOnly(row + x * channels);
      sum = MultiplyAdd(LoadReadOnly(image.weights_across() + tap), value, sum);
    }
    image.out[start + element] = image.Finish(sum);
  }
};

constexpr int kThreads = 256;
constexpr int kTileWidth = kThreads - (kLargestFusedSide - 1) * kMostFusedChannels;
constexpr int kTileHeight = 16;

// A thread filters one column of the tile or its halo in registers, and leaves it in shared memory
// for the pass along the rows.
template <class T, int kSide>
__global__ void __launch_bounds__(kThreads)
    FusedKernel(const gpu::Tiled<LinearImage<T>>* __restrict__ items) {
  constexpr int kRowsRead = kTileHeight + kSide - 1;
  __shared__ float columns[kTileHeight][kThreads];
  __shared__ int row_starts[kRowsRead];
  const auto tile = gpu::TileOfBlock(items);
  const LinearImage<T> image = tile.work;
  const Window& window = image.window;
  const int length = window.row_length(), top = tile.y * kTileHeight, thread = threadIdx.x;
  if (top >= window.rows()) return;
  const Weights<kSide> down(gpu::AsGlobal(image.weights)), across(image.weights + kSide);
  const int element = tile.x * kTileWidth + thread;
  const int x = window.across.Source(element / window.channels - window.across.before);
  const T* column = image.in + x * window.channels + element % window.channels;
  FindRowStarts(window, top, row_starts);

  float values[kRowsRead];
#pragma unroll
  for (int row = 0; row < kRowsRead; ++row) {
    const int start = row_starts[row];
    values[row] = (start | x) < 0 ? image.constant : Widen(LoadReadOnly(column + start));
  }
#pragma unroll
  for (int row = 0; row < kTileHeight; ++row) columns[row][thread] = down.Dot(values + row, 1);
  __syncthreads();

  if (thread >= kTileWidth || element >= length) return;
  T* out = gpu::AsGlobal(image.out) + top * length + element;
#pragma unroll
  for (int row = 0; row < kTileHeight; ++row) {
    const T value = image.Finish(across.Dot(&columns[row][thread], window.channels));
    if (top + row < window.rows()) out[row * length] = value;
  }
}

struct Enqueuer {
  gpu::Launcher& launcher;
  const Launch& launch;

  template <class T>
  std::vector<LinearImage<T>> Images() const {
    std::vector<LinearImage<T>> images;
    images.reserve(launch.count);
    for (int i = 0; i < launch.count; ++i) {
      LinearImage<T> image = LinearImageOf<T>(launch.items[i]);
      const bool same_plan = i > 0 && launch.items[i].params == launch.items[i - 1].params;
      const int taps = image.window.down.taps + image.window.across.taps;
      image.weights = same_plan ? images.back().weights : launcher.Stage(image.weights, taps);
      images.push_back(image);
    }
    return images;
  }
};

struct InTwoPasses : Enqueuer {
  template <class T>
  void operator()(T) const {
    const auto images = Images<T>();
    RunPass<FilterDown>(launcher, images);
    RunPass<FilterAcross>(launcher, images);
  }
};

struct Adjoint : Enqueuer {
  template <class T>
  void operator()(T) const {
    const auto images = Images<T>();
    RunPass<AdjointDown>(launcher, images);
    RunPass<AdjointAcross>(launcher, images);
  }
};

struct Fused : Enqueuer {
  template <class T>
  void operator()(T) const {
    using Kernel = void (*)(const gpu::Tiled<LinearImage<T>>*);
    const Kernel kernels[] = {FusedKernel<T, 3>, FusedKernel<T, 5>, FusedKernel<T, 7>,
                              FusedKernel<T, 9>};
    const int side = BitCast<Variant>(launch.variant).side;
    auto images = Images<T>();
    if constexpr (std::is_same_v<T, uint8_t>) {
      byte_linear::Run(launcher, TakeIf(images, byte_linear::CanFilter), side);
    }
    auto items = CoverOutputs(images, {kTileWidth, kTileHeight});
    launcher.Run(kernels[side / 2 - 1], items, kThreads);
  }
};

void Enqueue(gpu::Launcher& launcher, const Launch& launch) {
  const auto variant = BitCast<Variant>(launch.variant);
  const auto dtype = static_cast<DType>(variant.dtype);
  if (variant.gradient != 0) return FloatTypes::Visit(dtype, Adjoint{{launcher, launch}});
  if (variant.side != 0) return FusedTypes::Visit(dtype, Fused{{launcher, launch}});
  RealTypes::Visit(dtype, InTwoPasses{{launcher, launch}});
}

}  // namespace

gpu::GpuKernel LinearKernelForGpu() { return {kLinearKernel, Enqueue}; }

}  // namespace opwelld::filter
