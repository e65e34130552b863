#include <type_traits>
#include <vector>

#include "kernels/gpu/launcher.cuh"
#include "kernels/ops/color/passes.h"
#include "kernels/ops/gpu_kernels.cuh"

namespace opwelld::color {
namespace {

constexpr int kThreads = 256;
constexpr int kPerBlock = 4 * kThreads;
constexpr int kCountedPerBlock = 64 * kThreads;
constexpr int kSharedBins = 4096;

template <class Pass, class T>
__global__ void __launch_bounds__(kThreads)
    PassKernel(const gpu::Tiled<Picture<T>>* __restrict__ items) {
  const auto tile = gpu::TileOfBlock(items);
  if (tile.y > 0) return;
  const Picture<T> picture = tile.work;
  const int end = min((tile.x + 1) * kPerBlock, Pass::Count(picture));
  for (int i = tile.x * kPerBlock + threadIdx.x; i < end; i += kThreads) Pass::Apply(picture, i);
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    ClearHistograms(const gpu::Tiled<Picture<T>>* __restrict__ items) {
  const auto tile = gpu::TileOfBlock(items);
  if (tile.y > 0) return;
  const int bins = tile.work.template As<EqualizePass::Params>().bins;
  for (int bin = threadIdx.x; bin < bins; bin += kThreads)
    tile.work.scratch[tile.x * bins + bin] = 0;
}

// A block counts in shared memory if the histograms fit there.
template <class T>
__global__ void __launch_bounds__(kThreads)
    CountLevels(const gpu::Tiled<Picture<T>>* __restrict__ items) {
  __shared__ int32_t own[kSharedBins];
  const auto tile = gpu::TileOfBlock(items);
  if (tile.y > 0) return;
  const Picture<T> picture = tile.work;
  const int bins = picture.template As<EqualizePass::Params>().bins;
  const int own_slots = picture.channels * bins <= kSharedBins ? picture.channels * bins : 0;
  for (int slot = threadIdx.x; slot < own_slots; slot += kThreads) own[slot] = 0;
  __syncthreads();
  const int end = min((tile.x + 1) * kCountedPerBlock, picture.elements());
  for (int i = tile.x * kCountedPerBlock + threadIdx.x; i < end; i += kThreads) {
    const int32_t level = EqualizePass::LevelOf(gpu::LoadReadOnly(picture.in + i));
    const int slot = EqualizePass::SlotOf(picture, bins, i, level);
    own_slots > 0 ? atomicAdd(own + slot, 1) : atomicAdd(picture.scratch + slot, 1);
  }
  __syncthreads();
  for (int slot = threadIdx.x; slot < own_slots; slot += kThreads) {
    if (own[slot] != 0) atomicAdd(picture.scratch + slot, own[slot]);
  }
}

// A block of one thread for each channel.
template <class T>
__global__ void MakeTables(const gpu::Tiled<Picture<T>>* __restrict__ items) {
  const auto tile = gpu::TileOfBlock(items);
  if (tile.y == 0) EqualizePass::MakeTable(tile.work, tile.x);
}

struct Enqueuer {
  gpu::Launcher& launcher;
  const Launch& launch;

  template <class Pass, class T>
  void operator()(Pass, T) const {
    constexpr bool kEqualizes = std::is_same_v<Pass, EqualizePass>;
    std::vector<gpu::Tiled<Picture<T>>> applied, channels, counted;
    for (int i = 0; i < launch.count; ++i) {
      const Item& item = launch.items[i];
      Picture<T> picture = PictureOf<T>(item);
      const bool same_plan = i > 0 && item.params == launch.items[i - 1].params;
      picture.params =
          same_plan ? applied.back().work.params
                    : launcher.Stage(static_cast<const char*>(item.params), item.params_bytes);
      applied.push_back(gpu::Cover(picture, {Pass::Count(picture)}, {kPerBlock}));
      if constexpr (kEqualizes) {
        channels.push_back(gpu::Cover(picture, {picture.channels}, {1}));
        counted.push_back(gpu::Cover(picture, {picture.elements()}, {kCountedPerBlock}));
      }
    }
    if constexpr (kEqualizes) {
      launcher.Run(ClearHistograms<T>, channels, kThreads);
      launcher.Run(CountLevels<T>, counted, kThreads);
      launcher.Run(MakeTables<T>, channels, 1);
    }
    launcher.Run(PassKernel<Pass, T>, applied, kThreads);
  }
};

}  // namespace

gpu::GpuKernel KernelForGpu() {
  return {kKernelName, [](gpu::Launcher& launcher, const Launch& launch) {
            VisitPass(launch, Enqueuer{launcher, launch});
          }};
}

}  // namespace opwelld::color
