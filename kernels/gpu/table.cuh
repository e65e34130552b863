// The argument of a kernel that takes about as long as a copy, for which an upload before it, or a
// wait for memory in it, would show.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <vector>

#include "kernels/gpu/launcher.cuh"
#include "kernels/gpu/read_ahead.cuh"

namespace opwelld::gpu {

template <class Work>
struct Table {
  static constexpr int kChunks = sizeof(Tiled<Work>) / sizeof(uint4);

  // A lone item, such as a stack, travels in the argument. Then `items` is null.
  uint4 only[kChunks];
  const Tiled<Work>* items;
  ReadAhead ahead[2];

  // Every thread of a block calls one of these two, once. This one puts the item in registers.
  OPWELL_DEVICE Tiled<Work> Load() const {
    if (threadIdx.x == 0) StartReading();
    uint4 chunks[kChunks];
    CopyTo(chunks);
    Tiled<Work> item;
    __builtin_memcpy(static_cast<void*>(&item), chunks, sizeof(item));
    return item;
  }

  // This one puts it in shared memory, and has a barrier.
  OPWELL_DEVICE const Tiled<Work>& Share(uint4 (&shared)[kChunks]) const {
    if (threadIdx.x == 0) {
      StartReading();
      CopyTo(shared);
    }
    __syncthreads();
    return *reinterpret_cast<const Tiled<Work>*>(shared);
  }

 private:
  OPWELL_DEVICE void StartReading() const {
    for (const ReadAhead& each : ahead) each.Start(blockIdx.y * gridDim.x + blockIdx.x);
  }

  OPWELL_DEVICE void CopyTo(uint4 (&chunks)[kChunks]) const {
    if (items == nullptr) {
#pragma unroll
      for (int i = 0; i < kChunks; ++i) chunks[i] = only[i];
    } else {
      const auto* from = reinterpret_cast<const uint4*>(items + blockIdx.y);
#pragma unroll
      for (int i = 0; i < kChunks; ++i) chunks[i] = LoadReadOnly(from + i);
    }
  }
};

// As Launcher::Run. A block has one dimension.
template <class Work>
void Run(Launcher& launcher, void (*kernel)(Table<Work>), std::vector<Tiled<Work>>& items,
         int threads, size_t shared_bytes = 0, std::array<Streamed, 2> inputs = {}) {
  if (items.empty()) return;
  const uint32_t tiles = items[0].tiles;
  Table<Work> table{};
  // The launcher reorders items of different sizes.
  const bool keeps_order = std::all_of(
      items.begin(), items.end(), [&](const Tiled<Work>& item) { return item.tiles == tiles; });
  if (keeps_order && tiles == 0) return;
  for (size_t i = 0; keeps_order && i < inputs.size(); ++i) {
    table.ahead[i] = ReadAhead(inputs[i], uint64_t{tiles} * items.size());
  }
  if (items.size() == 1) {
    memcpy(table.only, items.data(), sizeof(table.only));
    launcher.Upload();
    return launcher.Start(kernel, table, tiles, threads, shared_bytes);
  }
  launcher.ForEachGrid(items, [&](const Tiled<Work>* on_device, size_t first, uint32_t count) {
    table.items = on_device;
    launcher.Start(kernel, table, dim3(items[first].tiles, count), threads, shared_bytes);
    for (ReadAhead& each : table.ahead) each = {};
  });
}

}  // namespace opwelld::gpu
