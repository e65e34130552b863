// Running one kernel over items of different sizes.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "kernels/core/launch.h"
#include "kernels/gpu/fft.cuh"
#include "kernels/gpu/pacer.h"
#include "kernels/gpu/vendor.cuh"

namespace opwelld::gpu {

// Divides numbers below 2^31 by a constant, with a multiplication.
class Divider {
 public:
  Divider() = default;
  explicit Divider(uint32_t divisor) : divisor_(divisor) {
    while ((uint64_t{1} << shift_) < divisor) ++shift_;
    magic_ = static_cast<uint32_t>((((uint64_t{1} << shift_) - divisor) << 32) / divisor + 1);
  }

  OPWELL_DEVICE uint32_t divisor() const { return divisor_; }
  OPWELL_DEVICE uint32_t Divide(uint32_t n) const { return (__umulhi(n, magic_) + n) >> shift_; }

 private:
  uint32_t divisor_ = 1;
  uint32_t magic_ = 1;
  uint32_t shift_ = 0;
};

// An item as its kernel describes it, and the grid of tiles that covers it. A block takes a tile.
template <class Work>
struct alignas(16) Tiled {
  Divider across;
  uint32_t tiles;
  Work work;
};

struct Extent {
  int64_t x, y = 1;
};

template <class Work>
Tiled<Work> Cover(const Work& work, Extent size, Extent tile) {
  static_assert(sizeof(Tiled<Work>) <= kTableBytesPerItem);
  const auto across = static_cast<uint32_t>((size.x + tile.x - 1) / tile.x);
  const auto down = static_cast<uint32_t>((size.y + tile.y - 1) / tile.y);
  return {Divider(std::max(across, 1U)), across * down, work};
}

template <class Work>
struct Tile {
  const Work& work;
  // A block past its item's last tile gets a y that is past the item's last row of tiles.
  int x, y;
};

template <class Work>
OPWELL_DEVICE Tile<Work> TileOfBlock(const Tiled<Work>& item, uint32_t first_tile = 0) {
  const uint32_t tile = first_tile + blockIdx.x;
  const uint32_t y = item.across.Divide(tile);
  const uint32_t x = tile - y * item.across.divisor();
  return {item.work, static_cast<int>(x), static_cast<int>(y)};
}

template <class Work>
OPWELL_DEVICE Tile<Work> TileOfBlock(const Tiled<Work>* __restrict__ items,
                                     uint32_t first_tile = 0) {
  return TileOfBlock(items[blockIdx.y], first_tile);
}

// The argument of a kernel whose grid may be launched in parts.
template <class Work>
struct GridPart {
  const Tiled<Work>* items;
  uint32_t first_tile;
};

// A row of blocks over items whose sizes differ widely: each has as many as it needs.
template <class Work>
struct Ragged {
  struct Part {
    const Work& work;
    // Among its item's blocks.
    uint32_t index;
  };

  const Work* works;
  const uint32_t* first_blocks;
  uint32_t count, blocks;

  OPWELL_DEVICE Part PartOfBlock() const {
    uint32_t item = 0;
    for (uint32_t left = count; left > 1; left -= left / 2) {
      if (LoadReadOnly(first_blocks + item + left / 2) <= blockIdx.x) item += left / 2;
    }
    return {*AsGlobal(works + item), blockIdx.x - LoadReadOnly(first_blocks + item)};
  }
};

// Enqueues the kernels of one Launch, and keeps the first error.
class Launcher {
 public:
  // `buffer` is only storage that is kept between launches. `wait` waits for the stream.
  Launcher(GPU(Stream_t) stream, void* table, std::vector<char>& buffer, StreamFfts& ffts,
           Interrupt interrupt, std::function<Error()> wait)
      : stream_(stream),
        device_table_(static_cast<char*>(table)),
        host_table_(buffer),
        ffts_(ffts),
        interrupt_(interrupt),
        wait_(std::move(wait)) {
    host_table_.clear();
  }

  // Where the kernels that follow will find a copy of part of an item's params.
  template <class T>
  const T* Stage(const T* values, int64_t count) {
    const size_t offset = host_table_.size();
    const size_t bytes = count * sizeof(T);
    host_table_.resize(offset + (bytes + 15) / 16 * 16);
    memcpy(host_table_.data() + offset, values, bytes);
    return reinterpret_cast<const T*>(device_table_ + offset);
  }

  // Sends what has been staged. Run does so by itself.
  void Upload() {
    // From pageable memory, a copy of up to this size travels with the commands, and never waits.
    constexpr size_t kInlineCopyBytes = 64 << 10;
    while (uploaded_ < host_table_.size()) {
      const size_t bytes = std::min(host_table_.size() - uploaded_, kInlineCopyBytes);
      Check(GPU(MemcpyAsync)(device_table_ + uploaded_, host_table_.data() + uploaded_, bytes,
                             GPU(MemcpyHostToDevice), stream_));
      uploaded_ += bytes;
    }
  }

  // Stages a grid with blocks_of(work) blocks for each of `works`, whose copy is `on_device`.
  template <class Work, class BlocksOf>
  Ragged<Work> Spread(const std::vector<Work>& works, const Work* on_device, BlocksOf blocks_of) {
    std::vector<uint32_t> first_blocks;
    first_blocks.reserve(works.size());
    uint32_t blocks = 0;
    for (const Work& work : works) {
      first_blocks.push_back(blocks);
      blocks += blocks_of(work);
    }
    const auto count = static_cast<uint32_t>(works.size());
    return {on_device, Stage(first_blocks.data(), count), count, blocks};
  }

  template <class Argument>
  void Start(void (*kernel)(Argument), const Argument& argument, dim3 grid, dim3 block,
             size_t shared_bytes = 0) {
    if (!is_ok()) return;
    StartKernel(kernel, grid, block, shared_bytes, stream_, argument);
    Check(GPU(GetLastError)());
  }

  void Zero(void* memory, int64_t bytes) { Check(GPU(MemsetAsync)(memory, 0, bytes, stream_)); }

  // Runs a block for each tile of each item, and may reorder `items`.
  template <class Work>
  void Run(void (*kernel)(const Tiled<Work>*), std::vector<Tiled<Work>>& items, dim3 block,
           size_t shared_bytes = 0) {
    ForEachGrid(items, [&](const Tiled<Work>* on_device, size_t first, uint32_t count) {
      Start(kernel, on_device, dim3(items[first].tiles, count), block, shared_bytes);
    });
  }

  // As Run, for a kernel in which a thread does about cost_of(work) operations. A long grid is
  // launched in parts, with a wait and a check of the launch's interrupt after each.
  template <class Work, class CostOfThread>
  void RunInParts(void (*kernel)(GridPart<Work>), std::vector<Tiled<Work>>& items, dim3 block,
                  CostOfThread cost_of) {
    // The first takes a fast card several milliseconds, and is far more than a normal batch has.
    constexpr double kLongGridCost = 0x1p34, kFirstPartCost = 0x1p27;
    ForEachGrid(items, [&](const Tiled<Work>* on_device, size_t first, uint32_t count) {
      const uint32_t tiles = items[first].tiles;
      double cost = 0;
      for (size_t i = first; i < first + count; ++i) {
        cost += static_cast<double>(cost_of(items[i].work)) * items[i].tiles * block.x * block.y;
      }
      if (cost <= kLongGridCost) return Start(kernel, {on_device, 0}, dim3(tiles, count), block);
      Pacer pacer(static_cast<int64_t>(tiles * kFirstPartCost / cost));
      for (uint32_t done = 0; done < tiles && is_ok();) {
        const auto part = static_cast<uint32_t>(std::min<int64_t>(pacer.blocks(), tiles - done));
        // The first part's time must not include the work before it.
        if (done == 0) Check(wait_());
        const auto started = std::chrono::steady_clock::now();
        Start(kernel, {on_device, done}, dim3(part, count), block);
        Check(wait_());
        pacer.Record(std::chrono::steady_clock::now() - started);
        done += part;
        is_interrupted_ = interrupt_.IsRequested();
      }
    });
  }

  void Transform(const FftBatch& batch) {
    if (is_ok()) library_failure_ = ffts_.Enqueue(batch);
  }

  // Fails the launch, for a variant that the module has no code for.
  void FailUnknownVariant() { Check(kUnknownKernel); }

  bool is_interrupted() const { return is_interrupted_; }
  Error error() const { return error_; }
  const std::string& library_failure() const { return library_failure_; }

  // Uploads the items, largest first. Calls start(their copy, first, count) for each grid's items.
  template <class Work, class StartGrid>
  void ForEachGrid(std::vector<Tiled<Work>>& items, StartGrid start) {
    if (items.empty()) return;
    const auto larger = [](const auto& a, const auto& b) { return a.tiles > b.tiles; };
    if (!std::is_sorted(items.begin(), items.end(), larger)) {
      std::sort(items.begin(), items.end(), larger);
    }
    // The stream's order lets the next kernel's items take the same place.
    const size_t staged = host_table_.size();
    const Tiled<Work>* on_device = Stage(items.data(), items.size());
    Upload();
    host_table_.resize(staged);
    uploaded_ = staged;

    for (size_t first = 0; first < items.size() && items[first].tiles > 0;) {
      const uint32_t count = CountForOneGrid(items, first);
      start(on_device + first, first, count);
      first += count;
    }
  }

 private:
  // A grid is as wide as its largest item, so much smaller items get a grid of their own.
  template <class Work>
  static uint32_t CountForOneGrid(const std::vector<Tiled<Work>>& items, size_t first) {
    constexpr uint32_t kMaxGridHeight = 65535;
    constexpr uint64_t kIdleBlocksWorthALaunch = 4096;
    uint32_t count = 1;
    uint64_t idle = 0;
    for (; first + count < items.size() && count < kMaxGridHeight; ++count) {
      idle += items[first].tiles - items[first + count].tiles;
      // A kernel may assume that its item has a first tile.
      if (idle > kIdleBlocksWorthALaunch || items[first + count].tiles == 0) break;
    }
    return count;
  }

  bool is_ok() const { return error_ == kSuccess && library_failure_.empty() && !is_interrupted_; }

  void Check(Error error) {
    if (error_ == kSuccess) error_ = error;
  }

  GPU(Stream_t) stream_;
  char* device_table_;
  std::vector<char>& host_table_;
  StreamFfts& ffts_;
  Interrupt interrupt_;
  std::function<Error()> wait_;
  bool is_interrupted_ = false;
  std::string library_failure_;
  size_t uploaded_ = 0;
  Error error_ = kSuccess;
};

struct GpuKernel {
  // KernelDef::name.
  const char* name;
  void (*enqueue)(Launcher&, const Launch&);
};

// The kernels of the module that is being built.
const std::vector<GpuKernel>& ModuleKernels();

}  // namespace opwelld::gpu
