#include <algorithm>
#include <vector>

#include "kernels/gpu/launcher.cuh"
#include "kernels/ops/distance/search.h"
#include "kernels/ops/gpu_kernels.cuh"

namespace opwelld::distance {
namespace {

constexpr int kColumnThreads = 128;

__global__ void __launch_bounds__(kColumnThreads)
    FindSites(const gpu::Tiled<Mask>* __restrict__ items) {
  const auto tile = gpu::TileOfBlock(items);
  const Mask mask = tile.work;
  const int column = tile.x * kColumnThreads + threadIdx.x;
  if (column >= mask.columns() || tile.y >= mask.word_rows()) return;
  const int top = tile.y * kWordRows, rows = min(kWordRows, mask.height - top);
  uint32_t sites = 0;
#pragma unroll 16
  for (int bit = 0; bit < rows; ++bit) {
    sites |= uint32_t{gpu::LoadReadOnly(mask.in + (top + bit) * mask.columns() + column) == 0}
             << bit;
  }
  mask.words[tile.y * mask.columns() + column].sites = sites;
}

__global__ void __launch_bounds__(kColumnThreads)
    LinkColumns(const gpu::Tiled<Mask>* __restrict__ items) {
  const auto tile = gpu::TileOfBlock(items);
  const Mask mask = tile.work;
  const int column = tile.x * kColumnThreads + threadIdx.x;
  if (column < mask.columns() && tile.y == 0) LinkColumn(mask, column);
}

// A block takes one channel of one row.
template <class Square, class T>
__global__ void __launch_bounds__(512) SearchRows(const gpu::Tiled<Mask>* __restrict__ items) {
  const auto tile = gpu::TileOfBlock(items);
  const Mask mask = tile.work;
  if (tile.y >= mask.height) return;
  void* space = gpu::DynamicSharedMemory();
  if constexpr (sizeof(Square) == 8) {
    space = reinterpret_cast<char*>(mask.words) + mask.WordBytes() +
            blockIdx.x * RowSpaceBytes<Square>(mask.width);
  }
  const RowSearch<Square, T> row(mask, tile.y, tile.x, space);
  for (int x = threadIdx.x; x < mask.width; x += blockDim.x) row.Measure(x);
  const int first = row.FirstSpacing();
  for (int spacing = first; spacing > 0; spacing /= kFanOut) {
    __syncthreads();
    const int count = (mask.width - 1) / spacing + 1;
    for (int i = threadIdx.x; i < count; i += blockDim.x)
      row.Solve(i * spacing, spacing, spacing == first);
  }
}

struct RowLauncher {
  gpu::Launcher& launcher;
  std::vector<gpu::Tiled<Mask>>& rows;
  int widest;

  template <class Square, class T>
  void operator()(Square, T) const {
    // The early rounds use few threads, so many small blocks beat a few large ones, as long as
    // shared memory lets enough of them run.
    const int threads = widest <= 1024 ? 64 : (widest <= 4096 ? 256 : 512);
    launcher.Run(SearchRows<Square, T>, rows, threads,
                 sizeof(Square) == 8 ? 0 : RowSpaceBytes<Square>(widest));
  }
};

void Enqueue(gpu::Launcher& launcher, const Launch& launch) {
  std::vector<gpu::Tiled<Mask>> words, columns, rows;
  int widest = 0;
  for (int i = 0; i < launch.count; ++i) {
    const Mask mask = MaskOf(launch.items[i]);
    words.push_back(gpu::Cover(mask, {mask.columns(), mask.height}, {kColumnThreads, kWordRows}));
    columns.push_back(gpu::Cover(mask, {mask.columns()}, {kColumnThreads}));
    rows.push_back(gpu::Cover(mask, {mask.channels, mask.height}, {1, 1}));
    widest = std::max(widest, mask.width);
  }
  launcher.Run(FindSites, words, kColumnThreads);
  launcher.Run(LinkColumns, columns, kColumnThreads);
  VisitTypes(launch, RowLauncher{launcher, rows, widest});
}

}  // namespace

gpu::GpuKernel KernelForGpu() { return {kKernelName, Enqueue}; }

}  // namespace opwelld::distance
