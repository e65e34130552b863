// Bilinear shrinking of three channels of bytes into bytes, which is bound by its loads. A thread
// makes several pixels of a column, and loads each pair of neighbours as whole words.
#pragma once

#include "kernels/ops/pixels/gpu_parts.cuh"

namespace opwelld::pixels::rgb_bilinear {
namespace {

constexpr int kLanes = gpu::kGroupLanes;
constexpr int kGroups = 4;
constexpr int kRowsPerThread = 8;
constexpr int kTileRows = kGroups * kRowsPerThread;
// With fewer, the compiler keeps too few loads in flight.
[[maybe_unused]] constexpr int kRegisters = 64;

// Stores bytes that need no epilogue, in rows of whole, aligned words.
struct ByteRows {
  uint32_t* out;
  int height, width;

  // Three lanes of every four each store a word of the four pixels.
  OPWELL_DEVICE void Store(int y, int x, float (&values)[3]) const {
    const auto rounded = [&](int c) {
      return BitCast<uint32_t>(fmaf(values[c], kSecondScale, 0x1p23F));
    };
    const uint32_t own =
        gpu::PickBytes<0x4210>(gpu::PickBytes<0x0400>(rounded(0), rounded(1)), rounded(2));
    const uint32_t next = gpu::GroupShuffle(static_cast<int>(own), (x + 1) % kLanes);
    if (x % 4 == 3 || x >= width || y >= height) return;
    gpu::AsGlobal(out)[y * (3 * width / 4) + x - x / 4] =
        __funnelshift_r(own, next >> 8, 8 + x % 4 * 8);
  }
};

struct BilinearWork {
  const uint8_t* in;
  Axis down, across;
  int pitch;
  ByteRows rows;
};

// Two neighbouring pixels: six bytes, which start `skew` bytes into `words`.
class PixelPair {
 public:
  PixelPair() = default;
  OPWELL_DEVICE PixelPair(const uint32_t* words, uint32_t skew) : shift_(8 * skew) {
    words_[0] = gpu::LoadReadOnly(words);
    words_[1] = gpu::LoadReadOnly(words + 1);
    words_[2] = skew == 3 ? gpu::LoadReadOnly(words + 2) : 0;
  }

  // `share` and the result have the first scale.
  OPWELL_DEVICE void Mix(float share, float (&mixed)[3]) const {
    const uint32_t low = __funnelshift_r(words_[0], words_[1], shift_);
    const uint32_t high = __funnelshift_r(words_[1], words_[2], shift_);
    const float left[] = {ByteOf(low, 0), ByteOf(low, 1), ByteOf(low, 2)};
    const float right[] = {ByteOf(low, 3), ByteOf(high, 0), ByteOf(high, 1)};
    OPWELL_UNROLL
    for (int c = 0; c < 3; ++c) mixed[c] = fmaf(left[c], kFirstScale, (right[c] - left[c]) * share);
  }

 private:
  uint32_t words_[3], shift_;
};

// If kAligned, the pitch is a multiple of four, and a column has the same skew in every row.
template <bool kAligned>
OPWELL_DEVICE void ResizeTile(const BilinearWork& work, int tile_x, int tile_y) {
  const int x = tile_x * kLanes + static_cast<int>(threadIdx.x);
  const int top = tile_y * kTileRows + static_cast<int>(threadIdx.y) * kRowsPerThread;
  if (top >= work.rows.height) return;

  Pair across(work.across, min(x, work.rows.width - 1));
  if (across.low == across.high) {
    // One pixel is all of it. Its neighbour must lie in the window, and counts for nothing.
    across.share = across.low > work.across.start ? 1 : 0;
    across.low -= static_cast<int>(across.share);
  }
  const gpu::WordAt<uint32_t> column(work.in, 3 * across.low);
  const uint32_t skew = column.skew();
  // Each of the first lanes works out one row for the group.
  const Pair down(work.down, min(top + x % kRowsPerThread, work.rows.height - 1));
  const int pitch = kAligned ? work.pitch / 4 : work.pitch;
  const auto load = [&](int own_row, int lane) {
    const uint32_t offset = gpu::GroupShuffle(own_row * pitch, lane);
    return kAligned ? PixelPair(column.word + offset, skew)
                    : PixelPair(column.word + (offset + skew) / 4, (offset + skew) % 4);
  };

  // Their loads are in flight together.
  PixelPair upper[kRowsPerThread], lower[kRowsPerThread];
  OPWELL_UNROLL
  for (int i = 0; i < kRowsPerThread; ++i) {
    upper[i] = load(down.low, i);
    lower[i] = load(down.high, i);
  }
  OPWELL_UNROLL
  for (int i = 0; i < kRowsPerThread; ++i) {
    const auto share = BitCast<float>(gpu::GroupShuffle(BitCast<int>(down.share), i));
    float above[3], below[3];
    upper[i].Mix(across.share * kFirstScale, above);
    lower[i].Mix(across.share * kFirstScale, below);
    OPWELL_UNROLL
    for (int c = 0; c < 3; ++c) above[c] += (below[c] - above[c]) * share;
    work.rows.Store(top + i, x, above);
  }
}

OPWELL_DEVICE void ResizeTile(const BilinearWork& work, int tile_x, int tile_y) {
  work.pitch % 4 == 0 ? ResizeTile<true>(work, tile_x, tile_y)
                      : ResizeTile<false>(work, tile_x, tile_y);
}

__global__ void OPWELL_LAUNCH_BOUNDS(kLanes* kGroups, kRegisters)
    TableKernel(const gpu::Tiled<BilinearWork>* __restrict__ items) {
  const auto tile = gpu::TileOfBlock(items);
  const BilinearWork work = tile.work;
  ResizeTile(work, tile.x, tile.y);
}

// A launch that is one stack needs no table.
struct StackedWork {
  BilinearWork first;
  // Between items: bytes of input, and words of output.
  int64_t in_step, out_step;
};

__global__ void OPWELL_LAUNCH_BOUNDS(kLanes* kGroups, kRegisters)
    StackKernel(const StackedWork batch) {
  BilinearWork work = batch.first;
  work.in += blockIdx.z * batch.in_step;
  work.rows.out += blockIdx.z * batch.out_step;
  ResizeTile(work, static_cast<int>(blockIdx.x), static_cast<int>(blockIdx.y));
}

bool Suits(const Works::Stacked& stacked) {
  const Geometry& geometry = stacked.work.geometry;
  const EpilogueTarget& target = stacked.work.target;
  return geometry.source_dtype == DType::kUint8 && target.channels == 3 &&
         geometry.across.size >= 2 && geometry.down.size >= geometry.down.resized &&
         StoresPlainBytes(target) && !target.flips_rows && !target.flips_columns &&
         !target.channels_first &&
         (reinterpret_cast<uintptr_t>(target.out) | stacked.stack.out_step | target.width) % 4 == 0;
}

BilinearWork WorkFor(const Work& work) {
  return {static_cast<const uint8_t*>(work.in),
          work.geometry.down,
          work.geometry.across,
          work.IndexOf(1, 0),
          {static_cast<uint32_t*>(work.target.out), work.target.height, work.target.width}};
}

// `stacks` are those of `works` that suit.
void Enqueue(gpu::Launcher& launcher, const Works& works,
             const std::vector<const Works::Stacked*>& stacks) {
  constexpr int kMaxGridSide = 65535;
  const dim3 block(kLanes, kGroups);
  if (stacks.size() == 1) {
    const Stack& stack = stacks[0]->stack;
    const StackedWork all{WorkFor(stacks[0]->work), stack.in_step, stack.out_step / 4};
    const dim3 grid((all.first.rows.width - 1) / kLanes + 1,
                    (all.first.rows.height - 1) / kTileRows + 1, stack.count);
    if (grid.y <= kMaxGridSide && grid.z <= kMaxGridSide)
      return launcher.Start(StackKernel, all, grid, block);
  }
  std::vector<Work> each;
  for (const Works::Stacked* stacked : stacks) works.Unstack(*stacked, each);
  std::vector<gpu::Tiled<BilinearWork>> items;
  items.reserve(each.size());
  for (const Work& work : each) {
    items.push_back(
        gpu::Cover(WorkFor(work), {work.target.width, work.target.height}, {kLanes, kTileRows}));
  }
  launcher.Run(TableKernel, items, block);
}

}  // namespace
}  // namespace opwelld::pixels::rgb_bilinear
