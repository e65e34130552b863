// A block locates its points, and then each thread takes single elements of the result. The loads
// of a group then fall in few cache lines, for any number of channels.
#include <array>
#include <vector>

#include "kernels/gpu/gpu_runner.cuh"
#include "kernels/gpu/stacks.cuh"
#include "kernels/gpu/table.cuh"
#include "kernels/ops/gpu_kernels.cuh"
#include "kernels/ops/sample/gpu.cuh"

namespace opwelld::sample {
namespace {

constexpr int kThreads = 128;
// A thread has this many points' or elements' loads in flight.
constexpr int kAtOnce = 4;
constexpr int kMostPoints = kThreads * kAtOnce;

template <class T>
struct Work {
  Sampler<T> sampler;
  gpu::Stack<3> stack;
  gpu::Divider channels, width;
  int elements_per_block;
};

template <class Real>
struct alignas(16) Located {
  // Of the top left corner's first channel, modulo 2^32.
  uint32_t index;
  // Bit i is set if corner i is in the image.
  uint32_t corners;
  Real down, across;

  Located() = default;

  template <class T>
  OPWELL_DEVICE Located(const Sampler<T>& s, const Cell<Real>& cell)
      : index((static_cast<uint32_t>(cell.down.low) * s.width + cell.across.low) * s.channels),
        down(cell.down.fraction),
        across(cell.across.fraction) {
    const auto both = [](uint32_t low, uint32_t size, uint32_t first, uint32_t second) {
      return (low < size ? first : 0) | (low + 1 < size ? second : 0);
    };
    corners = both(cell.down.low, s.height, 0b0011, 0b1100) &
              both(cell.across.low, s.width, 0b0101, 0b1010);
  }
};

// Locates `count` points from `first` on. Some threads do the last one again.
template <class T, class Real>
OPWELL_DEVICE void LocatePoints(const Work<T>& work, int first, int count, Located<Real>* cells) {
  const Sampler<T>& s = work.sampler;
  const auto own = [&](int i) { return static_cast<int>(threadIdx.x) + i * kThreads; };
  if (s.point_dtype != DType::kFloat32) {
#pragma unroll 1
    for (int i = 0; own(i) < count; ++i) cells[own(i)] = {s, s.Locate(first + own(i))};
    return;
  }
  Pair<float> pairs[kAtOnce];
  OPWELL_UNROLL
  for (int i = 0; i < kAtOnce; ++i) {
    const int point = first + min(own(i), count - 1);
    pairs[i] = s.template PairOf<float>(point, static_cast<int>(work.width.Divide(point)));
  }
  OPWELL_UNROLL
  for (int i = 0; i < kAtOnce; ++i) cells[own(i)] = {s, s.CellOf(pairs[i])};
}

template <class T, class Real = Wide<T>>
__global__ void __launch_bounds__(kThreads) SampleKernel(const gpu::Table<Work<T>> table) {
  __shared__ Located<Real> cells[kMostPoints];
  auto tiled = table.Load();
  const auto tile = gpu::TileOfBlock(tiled);
  Work<T>& work = tiled.work;
  Sampler<T>& s = work.sampler;
  int block = tile.y;
  const uint32_t item = work.stack.ItemOf(block);
  if (item >= work.stack.count) return;
  s.image = work.stack.Move(s.image, 0, item);
  s.points = work.stack.Move(s.points, 1, item);
  s.values = work.stack.Move(s.values, 2, item);

  const int begin = block * work.elements_per_block;
  const int count = min(s.count * s.channels - begin, work.elements_per_block);
  const auto first_point = static_cast<int>(work.channels.Divide(begin));
  const auto last_point = static_cast<int>(work.channels.Divide(begin + count - 1));
  LocatePoints(work, first_point, last_point + 1 - first_point, cells);
  __syncthreads();

  const uint32_t skipped = begin - first_point * s.channels, below = s.width * s.channels;
#pragma unroll 1
  for (int first = static_cast<int>(threadIdx.x); first < count; first += kThreads * kAtOnce) {
    T taps[kAtOnce][4];
    Span<Real> down[kAtOnce], across[kAtOnce];
    OPWELL_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      const uint32_t element = skipped + min(first + i * kThreads, count - 1);
      const uint32_t point = work.channels.Divide(element);
      const Located<Real> cell = cells[point];
      const uint32_t index = cell.index + element - point * s.channels;
      down[i].fraction = cell.down;
      across[i].fraction = cell.across;
      OPWELL_UNROLL
      for (int corner = 0; corner < 4; ++corner) {
        const T* tap = s.image + (index + corner / 2 * below + corner % 2 * s.channels);
        taps[i][corner] = (cell.corners >> corner & 1) != 0 ? gpu::LoadReadOnly(tap) : T{};
      }
    }
    OPWELL_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      const auto row = [&](int left) {
        return across[i].Mix(Widen(taps[i][left]), Widen(taps[i][left + 1]));
      };
      const T value = Narrow<T>(down[i].Mix(row(0), row(2)));
      if (first + i * kThreads < count) (s.values + begin + first)[i * kThreads] = value;
    }
  }
}

template <class T>
void Enqueue(gpu::Launcher& launcher, const Launch& launch, Points kind, PointsAre where) {
  std::vector<gpu::Tiled<Work<T>>> stacks;
  int64_t sampled = 0, whole = 0;
  for (const Item *item = launch.items, *end = item + launch.count; item < end;) {
    const Sampler<T> s =
        SamplerOf<T>(item->inputs[0], PointsOf(*item, where), item->outputs[0], kind);
    // With more than four channels a block may start within a point, but it has fewer points.
    const int per_block = std::clamp(s.channels, 1, 4) * kMostPoints;
    const int64_t blocks = (int64_t{s.count} * s.channels + per_block - 1) / per_block;
    const auto stack = gpu::StackAt(item, {1, blocks}, [&](const Item& each) {
      return std::array{each.inputs[0].data, PointsOf(each, where).data, each.outputs[0].data};
    });
    const Work<T> work{s, stack, gpu::Divider(std::max(s.channels, 1)),
                       gpu::Divider(std::max(s.width, 1)), per_block};
    stacks.push_back(gpu::Cover(work, {1, blocks * stack.count}, {1, 1}));
    sampled += int64_t{s.count} * stack.count;
    whole += int64_t{s.height} * s.width * stack.count;
    item += stack.count;
  }
  // Other points than a flow's may sample only a little of the image.
  const bool is_dense = sampled >= whole;
  const auto streamed = [&](int input) {
    return gpu::Streamed::Input(launch, input).Leading(1 << 19);
  };
  gpu::Run(launcher, SampleKernel<T>, stacks, kThreads, 0,
           {is_dense ? streamed(0) : gpu::Streamed{},
            where == PointsAre::kSecondInput ? streamed(1) : gpu::Streamed{}});
}

}  // namespace

void EnqueueSampling(gpu::Launcher& launcher, const Launch& launch, DType dtype, Points kind,
                     PointsAre where) {
  FloatTypes::Visit(dtype, [&]<class T>(T) { Enqueue<T>(launcher, launch, kind, where); });
}

gpu::GpuKernel KernelForGpu() {
  return {kKernelName, [](gpu::Launcher& launcher, const Launch& launch) {
            const auto variant = BitCast<Variant>(launch.variant);
            if (variant.task != Task::kSample) {
              return RunGradient(gpu::GpuRunner(launcher), launch);
            }
            EnqueueSampling(launcher, launch, static_cast<DType>(variant.dtype), variant.points,
                            PointsAre::kSecondInput);
          }};
}

}  // namespace opwelld::sample
