// The kernel list of the test modules: the built-in kernels, and the probe's.
#include <vector>

#include "kernels/ops/gpu_kernels.cuh"
#include "tests/support/probe_params.h"

namespace opwelld {
namespace {

constexpr int kThreads = 64;

struct Work {
  const uint8_t *in, *addend, *table;
  uint8_t* values;
  int32_t *total, *sum, *failed;
  int count;
  bool overrun, faults;
};

__global__ void MapValues(const gpu::Tiled<Work>* items) {
  const auto tile = gpu::TileOfBlock(items);
  const int i = tile.x * kThreads + threadIdx.x;
  const Work& work = tile.work;
  if (tile.y > 0 || i >= work.count) return;
  if (work.in[i] == probe::kPoison) *work.failed = 1;
  atomicAdd(work.sum, work.in[i]);
  work.values[i] = work.table[work.in[i]] + work.addend[i];
}

__global__ void WriteTotal(const gpu::Tiled<Work>* items) {
  const Work& work = gpu::TileOfBlock(items).work;
  *(work.faults ? work.total + (int64_t{1} << 44) : work.total) = *work.sum;
  if (work.overrun) work.values[work.count] = 0;
}

void Enqueue(gpu::Launcher& launcher, const Launch& launch) {
  std::vector<gpu::Tiled<Work>> by_value, by_item;
  for (int i = 0; i < launch.count; ++i) {
    const Item& item = launch.items[i];
    const Work work{static_cast<uint8_t*>(item.inputs[0].data),
                    static_cast<uint8_t*>(item.inputs[1].data),
                    static_cast<uint8_t*>(item.inputs[2].data),
                    static_cast<uint8_t*>(item.outputs[0].data),
                    static_cast<int32_t*>(item.outputs[1].data),
                    static_cast<int32_t*>(item.scratch),
                    item.failed,
                    static_cast<int>(ElementsOf(*item.inputs[0].spec)),
                    static_cast<const probe::Params*>(item.params)->overrun,
                    static_cast<const probe::Params*>(item.params)->faults};
    launcher.Zero(item.scratch, item.scratch_bytes);
    by_value.push_back(gpu::Cover(work, {work.count}, {kThreads}));
    by_item.push_back(gpu::Cover(work, {1}, {1}));
  }
  launcher.Run(MapValues, by_value, kThreads);
  launcher.Run(WriteTotal, by_item, 1);
}

}  // namespace

const std::vector<gpu::GpuKernel>& gpu::ModuleKernels() {
  static const std::vector<GpuKernel> kernels = [] {
    std::vector<GpuKernel> all = BuiltinGpuKernels();
    all.push_back({probe::kKernelName, Enqueue});
    return all;
  }();
  return kernels;
}

}  // namespace opwelld
