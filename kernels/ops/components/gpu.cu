// Tiles are resolved in shared memory and joined along their edges. The roots are then counted with
// a prefix sum, which needs no sort and no wait for the host.
#include <vector>

#include "kernels/gpu/launcher.cuh"
#include "kernels/ops/components/params.h"
#include "kernels/ops/gpu_kernels.cuh"

namespace opwelld::components {
namespace {

using Items = const gpu::Tiled<Image>* __restrict__;

constexpr int kTile = gpu::kGroupLanes;
constexpr int kThreads = 256;
constexpr int kGroups = kThreads / gpu::kGroupLanes;
// Roots are tallied in words of 32 pixels, and in chunks of 32 words.
constexpr int kChunk = 32 * 32;

struct Tallies {
  // For each word: a bit for each root, and the roots before it in its chunk.
  uint32_t* roots;
  int32_t* before_word;
  // The roots in each chunk, and later those before it.
  int32_t* of_chunk;
  int chunks;

  OPWELL_DEVICE explicit Tallies(const Image& image)
      : chunks((image.pixels() + kChunk - 1) / kChunk) {
    roots = reinterpret_cast<uint32_t*>(image.parents + image.pixels());
    before_word = image.parents + image.pixels() + 32 * chunks;
    of_chunk = before_word + 32 * chunks;
  }
};

// Only a root is ever linked, and always to an earlier one.
OPWELL_DEVICE void Unite(int32_t* parents, int a, int b) {
  volatile int32_t* changing = parents;
  while (true) {
    a = FindRoot(changing, a);
    b = FindRoot(changing, b);
    const int later = max(a, b);
    if (a == b || atomicCAS(parents + later, later, min(a, b)) == later) return;
  }
}

template <class Bits>
__global__ void __launch_bounds__(kThreads) ResolveTiles(Items items) {
  __shared__ int32_t parents[kTile * kTile];
  // For each row, a bit for each pixel that joins the one to its left.
  __shared__ uint32_t joins_left[kTile];
  // The same for the foreground. A caller can change an image in a device region between two reads
  // of a pixel, and even then no pixel's parent may be in the background.
  __shared__ uint32_t in_foreground[kTile];
  const auto tile = gpu::TileOfBlock(items);
  const Image image = tile.work;
  const int left = tile.x * kTile, top = tile.y * kTile;
  if (top >= image.height) return;
  const int lane = threadIdx.x % kTile, first_row = threadIdx.x / kTile;
  const auto inside = [&](int row) {
    return left + lane < image.width && top + row < image.height;
  };
  const auto index_of = [&](int row, int column) {
    return (top + row) * image.width + left + column;
  };

  uint32_t foreground = 0, joins_up = 0;
#pragma unroll
  for (int i = 0; i < kTile / kGroups; ++i) {
    const int row = first_row + i * kGroups;
    bool joins = false;
    if (inside(row)) {
      const Bits* at = static_cast<const Bits*>(image.in) + index_of(row, lane);
      const Bits pixel = gpu::LoadReadOnly(at);
      foreground |= uint32_t{image.params.IsForeground(pixel)} << row;
      joins = lane > 0 && image.params.Joins(pixel, gpu::LoadReadOnly(at - 1));
      joins_up |=
          uint32_t{row > 0 && image.params.Joins(pixel, gpu::LoadReadOnly(at - image.width))}
          << row;
    }
    const uint32_t run_bits = gpu::GroupBallot(joins);
    const uint32_t foreground_bits = gpu::GroupBallot((foreground >> row & 1) != 0);
    if (lane == 0) {
      joins_left[row] = run_bits;
      in_foreground[row] = foreground_bits;
    }
    parents[row * kTile + lane] = row * kTile + HighestBit(~run_bits & (~0U >> (kTile - 1 - lane)));
  }
  __syncthreads();
  for (int row = first_row; row < kTile; row += kGroups) {
    // Two runs need joining only where they first overlap.
    if ((joins_up >> row & 1) != 0 && ((joins_left[row] & joins_left[row - 1]) >> lane & 1) == 0) {
      Unite(parents, row * kTile + lane, (row - 1) * kTile + lane);
    }
  }
  __syncthreads();
  for (int row = first_row; row < kTile && inside(row); row += kGroups) {
    int root = row * kTile + lane;
    while (parents[root] != root) root = parents[root];
    const bool has_root =
        (foreground >> row & in_foreground[root / kTile] >> root % kTile & 1) != 0;
    image.parents[index_of(row, lane)] =
        has_root ? index_of(root / kTile, root % kTile) : kBackground;
  }
}

// 32 threads take a tile's top edge, and 32 its left.
template <class Bits>
__global__ void __launch_bounds__(2 * kTile) JoinTiles(Items items) {
  const auto tile = gpu::TileOfBlock(items);
  const Image image = tile.work;
  const bool top_edge = threadIdx.x < kTile;
  const int along = threadIdx.x % kTile;
  const int x = tile.x * kTile + (top_edge ? along : 0),
            y = tile.y * kTile + (top_edge ? 0 : along);
  if (x >= image.width || y >= image.height || (top_edge ? y : x) == 0) return;
  const int i = y * image.width + x;
  const int across = top_edge ? image.width : 1, back = top_edge ? 1 : image.width;
  const Bits* at = static_cast<const Bits*>(image.in) + i;
  if (!image.params.Joins(at[0], at[-across])) return;
  if (along > 0 && at[-back] == at[0] && at[-back - across] == at[0]) return;
  const int32_t own = image.parents[i], other = image.parents[i - across];
  if (own != kBackground && other != kBackground) Unite(image.parents, own, other);
}

// The sum of `value` over this thread and those before it in its group.
OPWELL_DEVICE int SumUpToLane(int value) {
  const int lane = threadIdx.x % gpu::kGroupLanes;
  for (int distance = 1; distance < gpu::kGroupLanes; distance *= 2) {
    const int earlier = gpu::GroupShuffle(value, max(lane - distance, 0));
    if (lane >= distance) value += earlier;
  }
  return value;
}

// A group of 32 threads takes a chunk.
__global__ void __launch_bounds__(kThreads) TallyRoots(Items items) {
  const auto tile = gpu::TileOfBlock(items);
  const Image image = tile.work;
  const Tallies tallies(image);
  const int chunk = tile.x * kGroups + threadIdx.x / 32, lane = threadIdx.x % 32;
  if (tile.y > 0 || chunk >= tallies.chunks) return;
  uint32_t roots = 0;
#pragma unroll 8
  for (int word = 0; word < 32; ++word) {
    const int i = chunk * kChunk + word * 32 + lane;
    const uint32_t bits =
        gpu::GroupBallot(i < image.pixels() && gpu::LoadReadOnly(image.parents + i) == i);
    if (word == lane) roots = bits;
  }
  const int so_far = SumUpToLane(__popc(roots));
  tallies.roots[chunk * 32 + lane] = roots;
  tallies.before_word[chunk * 32 + lane] = so_far - __popc(roots);
  if (lane == 31) tallies.of_chunk[chunk] = so_far;
}

constexpr int kSumThreads = 32 * 32;

// One block for an image.
__global__ void __launch_bounds__(kSumThreads) SumChunks(Items items) {
  __shared__ int group_sums[32];
  const Image image = gpu::TileOfBlock(items).work;
  const Tallies tallies(image);
  int total = 0;
  for (int first = 0; first < tallies.chunks; first += kSumThreads) {
    const int chunk = first + threadIdx.x, group = threadIdx.x / 32;
    const int own = chunk < tallies.chunks ? tallies.of_chunk[chunk] : 0;
    const int in_group = SumUpToLane(own);
    if (threadIdx.x % 32 == 31) group_sums[group] = in_group;
    __syncthreads();
    const int of_groups = SumUpToLane(group_sums[threadIdx.x % 32]);
    const int before_group = gpu::GroupShuffle(of_groups, group) - group_sums[group];
    if (chunk < tallies.chunks) tallies.of_chunk[chunk] = total + before_group + in_group - own;
    total += gpu::GroupShuffle(of_groups, 31);
    __syncthreads();
  }
  if (threadIdx.x == 0) *image.count = total;
}

__global__ void __launch_bounds__(kThreads) WriteLabels(Items items) {
  constexpr int kEach = kChunk / kThreads;
  const auto tile = gpu::TileOfBlock(items);
  if (tile.y > 0) return;
  const Image image = tile.work;
  const Tallies tallies(image);
  int32_t* parents = gpu::AsGlobal(image.parents);
  const int first = tile.x * kChunk + threadIdx.x;
  int32_t labels[kEach];
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    labels[k] = first + k * kThreads < image.pixels() ? parents[first + k * kThreads] : kBackground;
  }
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    if (labels[k] == kBackground) {
      labels[k] = 0;
    } else {
      const int root = FindRoot(parents, labels[k]);
      labels[k] = gpu::LoadReadOnly(tallies.of_chunk + root / kChunk) +
                  gpu::LoadReadOnly(tallies.before_word + root / 32) +
                  __popc(gpu::LoadReadOnly(tallies.roots + root / 32) << (31 - root % 32));
    }
  }
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    if (first + k * kThreads < image.pixels()) image.labels[first + k * kThreads] = labels[k];
  }
}

struct ForestLauncher {
  gpu::Launcher& launcher;
  std::vector<gpu::Tiled<Image>>& tiles;

  template <class Bits>
  void operator()(Bits) const {
    launcher.Run(ResolveTiles<Bits>, tiles, kThreads);
    launcher.Run(JoinTiles<Bits>, tiles, 2 * kTile);
  }
};

void Enqueue(gpu::Launcher& launcher, const Launch& launch) {
  std::vector<gpu::Tiled<Image>> tiles, chunk_groups, images, chunks;
  for (int i = 0; i < launch.count; ++i) {
    const Image image = ImageOf(launch.items[i]);
    tiles.push_back(gpu::Cover(image, {image.width, image.height}, {kTile, kTile}));
    chunk_groups.push_back(gpu::Cover(image, {image.pixels()}, {kGroups * kChunk}));
    images.push_back(gpu::Cover(image, {1}, {1}));
    chunks.push_back(gpu::Cover(image, {image.pixels()}, {kChunk}));
  }
  BitTypes::Visit(static_cast<DType>(launch.variant), ForestLauncher{launcher, tiles});
  launcher.Run(TallyRoots, chunk_groups, kThreads);
  launcher.Run(SumChunks, images, kSumThreads);
  launcher.Run(WriteLabels, chunks, kThreads);
}

}  // namespace

gpu::GpuKernel KernelForGpu() { return {kKernelName, Enqueue}; }

}  // namespace opwelld::components
