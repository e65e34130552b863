#include <algorithm>
#include <type_traits>
#include <vector>

#include "kernels/gpu/gpu_runner.cuh"
#include "kernels/gpu/stacks.cuh"
#include "kernels/gpu/table.cuh"
#include "kernels/ops/color/passes.h"
#include "kernels/ops/color/slices.cuh"
#include "kernels/ops/color/tuned_gpu.cuh"
#include "kernels/ops/gpu_kernels.cuh"

namespace opwelld::color {
namespace {

constexpr int kThreads = 256;
constexpr int kCountedPerBlock = 64 * kThreads;
constexpr int kSharedBins = 4096;

// A block counts in shared memory if the histograms fit there.
template <class T>
__global__ void __launch_bounds__(kThreads)
    CountLevels(const gpu::Tiled<Picture<T, Levels>>* __restrict__ items) {
  __shared__ int32_t own[kSharedBins];
  const auto tile = gpu::TileOfBlock(items);
  if (tile.y > 0) return;
  const Picture<T, Levels> picture = tile.work;
  const int thread = threadIdx.x, slots = picture.channels * picture.params.bins;
  const int own_slots = slots <= kSharedBins ? slots : 0;
  for (int slot = thread; slot < own_slots; slot += kThreads) own[slot] = 0;
  __syncthreads();
  const int end = min((tile.x + 1) * kCountedPerBlock, picture.elements());
  for (int i = tile.x * kCountedPerBlock + thread; i < end; i += kThreads) {
    const int32_t level = Levels::Of(gpu::LoadReadOnly(picture.in + i));
    const int slot = picture.params.SlotOf(i % picture.channels, level);
    own_slots > 0 ? atomicAdd(own + slot, 1) : atomicAdd(picture.scratch + slot, 1);
  }
  __syncthreads();
  for (int slot = thread; slot < own_slots; slot += kThreads) {
    if (own[slot] != 0) atomicAdd(picture.scratch + slot, own[slot]);
  }
}

constexpr int kRows = 8;

template <class T>
struct Columns {
  Picture<T, Blend> picture;
  gpu::Stack<2> stack;
  gpu::Divider row_length;
};

// A thread sharpens a column of elements, which share most of their loads.
template <class Pass, class T>
__global__ void OPWELL_LAUNCH_BOUNDS(kThreads, 64)
    SharpenColumns(const gpu::Table<Columns<T>> table) {
  const auto tiled = table.Load();
  const auto& [picture, stack, row_length] = tiled.work;
  int block = static_cast<int>(blockIdx.x);
  const uint32_t item = stack.ItemOf(block), index = block * kThreads + threadIdx.x;
  const int length = picture.row_length(), band = static_cast<int>(row_length.Divide(index));
  const int top = band * kRows, x = static_cast<int>(index) - band * length;
  if (item >= stack.count || top >= picture.height) return;
  const int step = x >= picture.channels && x < length - picture.channels ? picture.channels : 0;
  const T* in = stack.Move(picture.in, 0, item) + x;
  T* out = stack.Move(static_cast<T*>(picture.out), 1, item) + x;
  T taps[3 * (kRows + 2)];
#pragma unroll
  for (int i = 0; i < 3 * (kRows + 2); ++i) {
    const uint32_t row = min(max(top + i / 3 - 1, 0), picture.height - 1) * length;
    taps[i] = gpu::LoadReadOnly(in + (i % 3 - 1) * step + row);
  }
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    const int y = top + i;
    const T value = Pass::Of(picture.params, step > 0 && y > 0 && y < picture.height - 1,
                             [&](int tap) { return taps[3 * i + tap]; });
    if (y < picture.height) out[y * length] = value;
  }
}

template <class Pass, class T>
void EnqueueColumns(gpu::Launcher& launcher, const Launch& launch) {
  std::vector<gpu::Tiled<Columns<T>>> stacks;
  for (const Item* item = launch.items; item < launch.items + launch.count;) {
    const auto picture = PictureOf<typename Pass::Work>(*item);
    const int64_t threads = int64_t{(picture.height + kRows - 1) / kRows} * picture.row_length();
    const int64_t blocks = (threads + kThreads - 1) / kThreads;
    const auto stack = gpu::StackAt(item, {1, blocks}, [](const Item& each) {
      return std::array{each.inputs[0].data, each.outputs[0].data};
    });
    const Columns<T> columns{picture, stack, gpu::Divider(std::max(picture.row_length(), 1))};
    stacks.push_back(gpu::Cover(columns, {blocks * stack.count}, {1}));
    item += stack.count;
  }
  // A block starts its own loads at once, so it gains only from what earlier blocks fetched.
  gpu::Run(launcher, SharpenColumns<Pass, T>, stacks, kThreads, 0,
           {gpu::Streamed::Input(launch).Leading(3 << 20)});
}

// Its calls get the pictures of batch.launch(), which may stand for more.
struct OnGpu {
  const Launch& launch;
  gpu::Launcher& launcher;
  gpu::Batch batch{launcher, launch};
  gpu::GpuRunner runner{launcher};

  // Leaves in `pictures` all of the launch's that no tuned kernel takes.
  template <class Pass, class Work>
  void RunTuned(std::vector<Work>& pictures) {
    if constexpr (requires { EnqueueTuned(batch, Pass(), pictures); }) {
      const auto general = [](const Work& picture) { return !SuitsTunedKernels(picture); };
      const auto tuned = std::partition(pictures.begin(), pictures.end(), general);
      EnqueueTuned(batch, Pass(), std::vector<Work>(tuned, pictures.end()));
      pictures.erase(tuned, pictures.end());
    }
    if (batch.is_abridged() && !pictures.empty()) pictures = PicturesOf<Work>(launch);
  }

  template <class Pass, class Work>
  void operator()(Pass, std::vector<Work> pictures) {
    RunTuned<Pass>(pictures);
    runner.Run<Pass>(pictures);
  }

  // These kernels take every picture.
  template <CommonType T, class Work>
  void operator()(Multiply<T> pass, std::vector<Work> pictures) {
    EnqueueTuned(batch, pass, pictures);
  }
  template <CommonType T, class Work>
  void operator()(BlendImages<T> pass, std::vector<Work> pictures) {
    EnqueueTuned(batch, pass, pictures);
  }
  void operator()(AdjustSharpness<uint8_t> pass, BytePictures<Blend> pictures) {
    EnqueueTuned(batch, pass, pictures);
  }

  template <class Pass, class Work>
  requires std::is_same_v<Pass, Sharpen<float>> || std::is_same_v<Pass, Sharpen<Float16>> ||
      std::is_same_v<Pass, AdjustSharpness<float>>
  void operator()(Pass, std::vector<Work> /*pictures*/) {
    EnqueueColumns<Pass, std::remove_cvref_t<decltype(*Work::in)>>(launcher, launch);
  }

  template <class T, class Work>
  void operator()(Equalize<T>, std::vector<Work> pictures) {
    RunTuned<Equalize<T>>(pictures);
    std::vector<Totals> histograms;
    std::vector<gpu::Tiled<Work>> counted;
    for (const Work& picture : pictures) {
      histograms.push_back(
          {reinterpret_cast<uint32_t*>(picture.scratch), picture.channels * picture.params.bins});
      counted.push_back(gpu::Cover(picture, {picture.elements()}, {kCountedPerBlock}));
    }
    gpu::Batch each(launcher, launch, /*may_abridge=*/false);
    ClearTotals(each, histograms);
    launcher.Run(CountLevels<T>, counted, kThreads);
    runner.Run<MakeTables<T>>(pictures);
    runner.Run<Equalize<T>>(pictures);
  }
};

void Enqueue(gpu::Launcher& launcher, const Launch& launch) {
  OnGpu on_gpu{launch, launcher};
  if (!VisitPass(on_gpu.batch.launch(), on_gpu)) launcher.FailUnknownVariant();
}

}  // namespace

gpu::GpuKernel KernelForGpu() { return {kKernelName, Enqueue}; }

}  // namespace opwelld::color
