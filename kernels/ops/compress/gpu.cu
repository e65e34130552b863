// One kernel takes pixels to decoded planes, and another takes those back to pixels. To convert to
// and from YCbCr, a thread takes four 2x2 squares, and moves their bytes as words.
#include <array>
#include <vector>

#include "kernels/gpu/byte_sums.cuh"
#include "kernels/gpu/gpu_runner.cuh"
#include "kernels/gpu/stacks.cuh"
#include "kernels/gpu/table.cuh"
#include "kernels/ops/compress/passes.h"
#include "kernels/ops/gpu_kernels.cuh"

namespace opwelld::compress {
namespace {

constexpr int kThreads = 128;
// In a row of a thread's squares.
constexpr int kPixels = 8;

// A stack of images, each of which is a grid of cells. What a cell is depends on the kernel.
struct Cells {
  Work first;
  gpu::Stack<3> stack;
  gpu::Divider across;

  OPWELL_DEVICE Work WorkOf(uint32_t item) const {
    Work work = first;
    work.in = stack.Move(work.in, 0, item);
    work.out = stack.Move(work.out, 1, item);
    work.luma = stack.Move(work.luma, 2, item);
    return work;
  }
};

// A thread's row of squares, and its first column of pixels.
struct Place {
  int row, left;
};

OPWELL_DEVICE int ByteAt(const uint32_t* words, int index) {
  return static_cast<int>(__byte_perm(words[index / 4], 0, 0x4440 + index % 4));
}

// The padding repeats the last column.
template <int kChannels>
OPWELL_DEVICE void LoadPixels(const Work& work, int y, int left, uint32_t (&words)[2 * kChannels]) {
  const int bytes = (work.width - left) * kChannels;
  const gpu::WordAt<uint32_t> first(work.in, (y * work.width + left) * kChannels);
  const int skew = static_cast<int>(first.skew());
  const int end = bytes > 0 ? skew + min(bytes, kPixels * kChannels) : 0;
  uint32_t loaded[2 * kChannels + 1];
  OPWELL_UNROLL
  for (int i = 0; i <= 2 * kChannels; ++i)
    loaded[i] = 4 * i < end ? gpu::LoadReadOnly(first.word + i) : 0;
  uint32_t last = 0;
  OPWELL_UNROLL
  for (int c = 0; c < kChannels; ++c) {
    if (bytes < kPixels * kChannels)
      last |= gpu::LoadReadOnly(work.in + ((y + 1) * work.width - 1) * kChannels + c) << 8 * c;
  }
  OPWELL_UNROLL
  for (int i = 0; i < 2 * kChannels; ++i)
    words[i] = __funnelshift_r(loaded[i], loaded[i + 1], 8 * skew);
  if (bytes >= kPixels * kChannels) return;
  const uint32_t repeats[] = {gpu::PickBytes < kChannels == 1 ? 0 : 0x0210 > (last, 0),
                              gpu::PickBytes < kChannels == 1 ? 0 : 0x1021 > (last, 0),
                              gpu::PickBytes<0x2102>(last, 0)};
  OPWELL_UNROLL
  for (int i = 0; i < 2 * kChannels; ++i) {
    const uint32_t padding = bytes >= 4 * (i + 1) ? 0 : ~0U << 8 * max(bytes - 4 * i, 0);
    words[i] = (words[i] & ~padding) | (repeats[i % 3] & padding);
  }
}

// A block of the first kernel takes this many 16x16 tiles, which may be of several images. A thread
// transforms one of their 8x8 blocks: first come the upper ones of luma, from left to right, then
// the lower ones, then Cb's and Cr's.
constexpr int kTiles = 32, kLumaBlocks = 4 * kTiles, kBlocks = 6 * kTiles;
using BlockRows = uint2[8][kBlocks];

// Leaves the squares' samples in the rows of their blocks. `column` counts the upper blocks of
// luma.
template <int kChannels>
OPWELL_DEVICE void SplitSquares(const Work& work, const Place& place, int column,
                                BlockRows& blocks) {
  const int row_in_tile = place.row % 8;
  const SquareRows rows(work, place.row);
  uint32_t pixels[2][2 * kChannels];
  LoadPixels<kChannels>(work, rows.upper, place.left, pixels[0]);
  LoadPixels<kChannels>(work, rows.lower, place.left, pixels[1]);
  uint2 luma[2] = {{pixels[0][0], pixels[0][1]}, {pixels[1][0], pixels[1][1]}};
  if constexpr (kChannels == 3) {
    int chroma[2][4];
    OPWELL_UNROLL
    for (int i = 0; i < 4; ++i) chroma[0][i] = chroma[1][i] = ChromaBias(i);
    OPWELL_UNROLL
    for (int y = 0; y < 2; ++y) {
      int row[kPixels];
      OPWELL_UNROLL
      for (int x = 0; x < kPixels; ++x) {
        row[x] = SplitPixel(ByteAt(pixels[y], 3 * x), ByteAt(pixels[y], 3 * x + 1),
                            ByteAt(pixels[y], 3 * x + 2), chroma[0][x / 2], chroma[1][x / 2]);
      }
      luma[y] = {gpu::PackBytes(row[0], row[1], row[2], row[3]),
                 gpu::PackBytes(row[4], row[5], row[6], row[7])};
    }
    OPWELL_UNROLL
    for (int plane = 0; plane < 2; ++plane) {
      const int* sums = chroma[plane];
      uint2& samples = blocks[row_in_tile][kLumaBlocks + plane * kTiles + column / 2];
      reinterpret_cast<uint32_t*>(&samples)[column % 2] =
          gpu::PackBytes(sums[0] >> 2, sums[1] >> 2, sums[2] >> 2, sums[3] >> 2);
    }
  }
  const int block = row_in_tile / 4 * 2 * kTiles + column, y = row_in_tile % 4 * 2;
  blocks[y][block] = rows.is_padding ? luma[1] : luma[0];
  blocks[y + 1][block] = luma[1];
}

__global__ void OPWELL_LAUNCH_BOUNDS(kBlocks, 84) QuantizeKernel(const gpu::Table<Cells> table) {
  __shared__ BlockRows blocks;
  __shared__ uint4 storage[gpu::Table<Cells>::kChunks];
  const gpu::Tiled<Cells>& tiled = table.Share(storage);
  if (blockIdx.x >= tiled.tiles) return;
  const Cells& cells = tiled.work;
  const int thread = threadIdx.x, column = thread % (2 * kTiles);
  int x = 0, y = 0;
  // Sets those to a tile's place, and returns its image.
  const auto find = [&](int tile) {
    const uint32_t cell = blockIdx.x * kTiles + tile;
    y = static_cast<int>(cells.across.Divide(cell));
    x = static_cast<int>(cell - y * cells.across.divisor());
    return cells.stack.ItemOf(y);
  };
  if (const uint32_t item = find(column / 2); item < cells.stack.count) {
    const Work work = cells.WorkOf(item);
#pragma unroll 1
    for (int row = thread / (2 * kTiles); row < 8; row += kBlocks / (2 * kTiles)) {
      const Place place{8 * y + row, 16 * x + column % 2 * kPixels};
      work.channels == 1 ? SplitSquares<1>(work, place, column, blocks)
                         : SplitSquares<3>(work, place, column, blocks);
    }
  }
  __syncthreads();

  const bool is_luma = thread < kLumaBlocks;
  const uint32_t item = find(is_luma ? column / 2 : thread % kTiles);
  if (item >= cells.stack.count || (!is_luma && cells.first.channels == 1)) return;
  BlockRow rows[8];
  OPWELL_UNROLL
  for (int i = 0; i < 8; ++i) rows[i] = BitCast<BlockRow>(blocks[i][thread]);
  const Work work = cells.WorkOf(item);
  QuantizeBlock(rows, *gpu::AsGlobal(is_luma ? &work.params->luma : &work.params->chroma));
  const int pitch = is_luma ? work.pitch() : work.pitch() / 2;
  uint8_t* samples =
      is_luma ? work.luma + 8 * ((2 * y + thread / (2 * kTiles)) * pitch + 2 * x + column % 2)
              : work.chroma(column / kTiles) + 8 * (y * pitch + x);
  OPWELL_UNROLL
  for (int i = 0; i < 8; ++i)
    *reinterpret_cast<uint2*>(samples + i * pitch) = BitCast<uint2>(rows[i]);
}

// One plane's chroma for each pixel of a thread's squares.
OPWELL_DEVICE void Upsample(const Work& work, int plane, const Place& place,
                            int (&values)[2][kPixels]) {
  const Upsampler upsampler(work);
  const int first = place.left / 2;
  // The squares' samples, with the one before them and the one after.
  const auto load = [&](int row, int(&samples)[6]) {
    const uint8_t* start = work.chroma(plane) + row * (work.pitch() / 2);
    const uint32_t word = gpu::LoadReadOnly(reinterpret_cast<const uint32_t*>(start + first));
    samples[0] = gpu::LoadReadOnly(start + upsampler.NextColumn(first, 0));
    OPWELL_UNROLL
    for (int i = 0; i < 4; ++i) samples[1 + i] = ByteAt(&word, i);
    samples[5] = gpu::LoadReadOnly(start + upsampler.NextColumn(first + 3, 1));
  };
  int nearest[6];
  load(place.row, nearest);
  OPWELL_UNROLL
  for (int y = 0; y < 2; ++y) {
    int mixed[6];
    load(upsampler.NextRow(place.row, y), mixed);
    OPWELL_UNROLL
    for (int i = 0; i < 6; ++i) mixed[i] = Upsampler::MixDown(nearest[i], mixed[i]);
    OPWELL_UNROLL
    for (int x = 0; x < kPixels; ++x) {
      const int own = mixed[1 + x / 2];
      const bool repeats =
          upsampler.reach == 0 || (x % 2 == 1 && first + x / 2 >= upsampler.last_column);
      values[y][x] = Upsampler::MixAcross(own, repeats ? own : mixed[x / 2 + x % 2 * 2], x % 2);
    }
  }
}

// The whole words of the output that a block's threads have made. They are stored by neighbouring
// threads, since a thread's own would fill only a part of each cache line.
struct Outbox {
  static constexpr int kWords = 6;

  struct alignas(8) Run {
    // In bytes, from the start of the output.
    int start;
    int words;
  };
  uint32_t words[kThreads * kWords];
  Run runs[kThreads];

  // Stores the first `count` of `bytes` from byte `start` of `out` on: some now, and the rest
  // later.
  OPWELL_DEVICE void Put(const uint32_t (&bytes)[kWords], int count, uint8_t* out, int start) {
    const int head =
        min(static_cast<int>((0 - reinterpret_cast<uintptr_t>(out + start)) % 4), count);
    const int whole = (count - head) / 4, tail = (count - head) % 4;
    uint32_t* own = words + threadIdx.x * kWords;
    OPWELL_UNROLL
    for (int i = 0; i < kWords; ++i) {
      own[i] = __funnelshift_r(bytes[i], i + 1 < kWords ? bytes[i + 1] : 0, 8 * head);
    }
    runs[threadIdx.x] = {start + head, whole};
    OPWELL_UNROLL
    for (int i = 0; i < 3; ++i) {
      if (i < head) out[start + i] = static_cast<uint8_t>(bytes[0] >> 8 * i);
      if (i < tail) out[start + count - tail + i] = static_cast<uint8_t>(own[whole] >> 8 * i);
    }
  }

  OPWELL_DEVICE void Send(uint8_t* out) const {
    OPWELL_UNROLL
    for (int round = 0; round < kWords; ++round) {
      const int i = round * kThreads + static_cast<int>(threadIdx.x);
      const Run run = runs[i / kWords];
      if (i % kWords < run.words)
        reinterpret_cast<uint32_t*>(out + run.start)[i % kWords] = words[i];
    }
  }
};

__global__ void __launch_bounds__(kThreads) MergeKernel(const gpu::Table<Cells> table) {
  __shared__ Outbox outboxes[2];
  const gpu::Tiled<Cells> tiled = table.Load();
  const Cells& cells = tiled.work;
  int block = static_cast<int>(blockIdx.x);
  const uint32_t item = cells.stack.ItemOf(block);
  if (item >= cells.stack.count) return;
  const Work work = cells.WorkOf(item);
  const uint32_t cell = block * kThreads + threadIdx.x, square_row = cells.across.Divide(cell);
  const Place place{static_cast<int>(square_row),
                    static_cast<int>(cell - square_row * cells.across.divisor()) * kPixels};
  uint8_t* out = gpu::AsGlobal(work.out);
  for (Outbox& outbox : outboxes) outbox.runs[threadIdx.x] = {0, 0};
  if (2 * place.row < work.height && place.left < work.width) {
    int cb[2][kPixels] = {}, cr[2][kPixels] = {};
    uint2 lumas[2];
    OPWELL_UNROLL
    for (int y = 0; y < 2; ++y) {
      const uint8_t* row = work.luma + ((2 * place.row + y) * work.pitch() + place.left);
      lumas[y] = gpu::LoadReadOnly(reinterpret_cast<const uint2*>(row));
    }
    if (work.channels == 3) {
      Upsample(work, 0, place, cb);
      Upsample(work, 1, place, cr);
    }
    OPWELL_UNROLL
    for (int y = 0; y < 2; ++y) {
      const uint32_t luma[] = {lumas[y].x, lumas[y].y};
      uint32_t bytes[Outbox::kWords] = {luma[0], luma[1]};
      const auto at = [&](int i) {
        return MergedChannel(i % 3, ByteAt(luma, i / 3), cb[y][i / 3], cr[y][i / 3]);
      };
      if (work.channels == 3) {
        OPWELL_UNROLL
        for (int i = 0; i < Outbox::kWords; ++i) {
          bytes[i] = gpu::PackBytes(at(4 * i), at(4 * i + 1), at(4 * i + 2), at(4 * i + 3));
        }
      }
      if (2 * place.row + y >= work.height) continue;
      outboxes[y].Put(bytes, min(kPixels, work.width - place.left) * work.channels, out,
                      ((2 * place.row + y) * work.width + place.left) * work.channels);
    }
  }
  __syncthreads();
  for (const Outbox& outbox : outboxes) outbox.Send(out);
}

void Enqueue(gpu::Launcher& launcher, const Launch& launch) {
  gpu::GpuRunner runner(launcher);
  std::vector<gpu::Tiled<Cells>> quantized, merged;
  for (const Item* item = launch.items; item < launch.items + launch.count;) {
    const Work work = WorkOf(runner, *item);
    const gpu::Extent tiles{work.pitch() / 16, work.rows() / 16};
    auto stack = gpu::StackAt(item, tiles, [](const Item& each) {
      return std::array{each.inputs[0].data, each.outputs[0].data, each.scratch};
    });
    item += stack.count;
    if (work.height == 0 || work.width == 0) continue;
    quantized.push_back(gpu::Cover(Cells{work, stack, gpu::Divider(tiles.x)},
                                   {tiles.x * tiles.y * stack.count}, {kTiles}));
    const int64_t across = 2 * tiles.x, blocks = (across * 8 * tiles.y - 1) / kThreads + 1;
    stack.tiles_down = gpu::Divider(blocks);
    merged.push_back(
        gpu::Cover(Cells{work, stack, gpu::Divider(across)}, {blocks * stack.count}, {1}));
  }
  gpu::Run(launcher, QuantizeKernel, quantized, kBlocks, 0, {gpu::Streamed::Input(launch)});
  gpu::Run(launcher, MergeKernel, merged, kThreads);
}

}  // namespace

gpu::GpuKernel KernelForGpu() { return {kKernelName, Enqueue}; }

}  // namespace opwelld::compress
