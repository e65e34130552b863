// A linear filter with a small window over uint8 on a GPU, with four elements to a thread.
#pragma once

#include "kernels/ops/filter/quads.cuh"
#include "kernels/ops/filter/small_linear.cuh"

namespace opwelld::filter::byte_linear {

inline constexpr int kThreads = 64;
inline constexpr int kMostChannels = 4;
// On each side of a tile.
inline constexpr int kHaloQuads = kLargestSmallLinearSide / 2 * kMostChannels / kQuad;
inline constexpr int kTileQuads = kThreads - 2 * kHaloQuads;
inline constexpr int kTileHeight = 16;
// Along the rows a thread makes a run of quads, which share most of their taps.
inline constexpr int kRunQuads = 4;
inline constexpr int kRunsAcross = kThreads / kRunQuads;
static_assert(kHaloQuads == kRunQuads);

// The first pass's sums. A row is dealt out by a quad's place in its run, and spaced so that
// neither neighbouring quads nor neighbouring runs share a bank.
using Columns = float4[kTileHeight][kRunQuads][kRunsAcross + 2];

// A row of half a tile or less would leave most threads idle.
inline bool Suits(const Window& window) {
  return window.channels != 2 && window.channels <= kMostChannels &&
         window.row_length() > kTileQuads * kQuad / 2;
}

template <int kSide>
OPWELL_DEVICE void FilterColumns(const Weights<kSide>& down,
                                 const uint32_t (&quads)[kTileHeight + kSide - 1],
                                 Columns& columns) {
  float values[kQuad][kTileHeight + kSide - 1];
#pragma unroll
  for (int row = 0; row < kTileHeight + kSide - 1; ++row) {
#pragma unroll
    for (int i = 0; i < kQuad; ++i) values[i][row] = static_cast<uint8_t>(quads[row] >> 8 * i);
    if (const int top = row - (kSide - 1); top >= 0) {
      columns[top][threadIdx.x % kRunQuads][threadIdx.x / kRunQuads] = {
          down.Dot(values[0] + top, 1), down.Dot(values[1] + top, 1), down.Dot(values[2] + top, 1),
          down.Dot(values[3] + top, 1)};
    }
  }
}

// With the channels fixed, the taps are picked from registers.
template <int kSide, int kChannels>
OPWELL_DEVICE void FilterRun(const Weights<kSide>& across, const Columns& columns, int y, int run,
                             float scale, float offset, uint32_t (&quads)[kRunQuads]) {
  constexpr int kReach = kSide / 2 * kChannels, kQuadsReached = (kReach + kQuad - 1) / kQuad;
  float row[(2 * kQuadsReached + kRunQuads) * kQuad];
#pragma unroll
  for (int i = 0; i < 2 * kQuadsReached + kRunQuads; ++i) {
    const int quad = kRunQuads - kQuadsReached + i;
    const float4 four = columns[y][quad % kRunQuads][run - 1 + quad / kRunQuads];
    float* to = row + i * kQuad;
    to[0] = four.x, to[1] = four.y, to[2] = four.z, to[3] = four.w;
  }
#pragma unroll
  for (int quad = 0; quad < kRunQuads; ++quad) {
    const auto output = [&](int i) {
      const float sum = across.Dot(row + (kQuadsReached + quad) * kQuad - kReach + i, kChannels);
      return gpu::TruncateIntoLowByte(fmaf(sum, scale, offset));
    };
    quads[quad] = gpu::PickBytes<0x5410>(gpu::PickBytes<0x40>(output(0), output(1)),
                                         gpu::PickBytes<0x40>(output(2), output(3)));
  }
}

// `room` is the number of bytes that are left in the row.
OPWELL_DEVICE void StoreRun(uint8_t* out, int room, const uint32_t (&quads)[kRunQuads]) {
  const uint32_t skew = reinterpret_cast<uintptr_t>(out) % sizeof(uint4);
  if (room < kRunQuads * kQuad) {
#pragma unroll
    for (int i = 0; i < kRunQuads * kQuad; ++i) {
      if (i < room) out[i] = quads[i / kQuad] >> i % kQuad * 8;
    }
  } else if (skew == 0) {
    *reinterpret_cast<uint4*>(out) = {quads[0], quads[1], quads[2], quads[3]};
  } else {
    // Three aligned words, and four bytes around them.
    const int lead = kQuad - skew % kQuad;
    auto* words = reinterpret_cast<uint32_t*>(out + lead);
#pragma unroll
    for (int i = 0; i < kRunQuads - 1; ++i) {
      words[i] = lead == kQuad ? quads[i + 1] : __funnelshift_r(quads[i], quads[i + 1], 8 * lead);
    }
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      out[i < lead ? i : i + 3 * kQuad] = (i < lead ? quads[0] : quads[3]) >> 8 * i;
    }
  }
}

// Every tap must be a byte. Then the sums need no clamp either.
template <int kSide>
__global__ void __launch_bounds__(kThreads)
    LinearKernel(const gpu::Tiled<Stack>* __restrict__ stacks) {
  __shared__ Columns columns;
  __shared__ int row_starts[kTileHeight + kSide - 1];
  const StackTile<uint8_t> tile = TileOfStack<uint8_t>(stacks);
  if (!tile.exists) return;
  const Window window = tile.stack.window;
  const auto& params = *gpu::AsGlobal(static_cast<const LinearParams*>(tile.stack.params));
  const Weights<kSide> down(params, 0);
  const auto constant = static_cast<uint8_t>(params.constant_word);
  const int length = window.row_length(), thread = threadIdx.x;
  const int left = (tile.x * kTileQuads - kHaloQuads) * kQuad;
  if (thread < kTileHeight + kSide - 1) {
    row_starts[thread] = window.down.Source(tile.top - kSide / 2 + thread) * length;
  }
  __syncthreads();
  if (const int first = left + thread * kQuad; first < length + kSide / 2 * window.channels) {
    uint32_t quads[kTileHeight + kSide - 1];
    LoadPaddedQuads(tile.in, window, constant, row_starts, first, quads);
    FilterColumns(down, quads, columns);
  }
  const Weights<kSide> across(params, 1);
  const float scale = static_cast<float>(params.scale), offset = params.byte_offset;
  __syncthreads();

  const int run = thread % kRunsAcross, first = left + run * kRunQuads * kQuad;
  if (run == 0 || run == kRunsAcross - 1 || first >= length) return;
  const int rows = min(kTileHeight, window.rows() - tile.top);
#pragma unroll 1
  for (int y = thread / kRunsAcross; y < rows; y += kThreads / kRunsAcross) {
    uint32_t quads[kRunQuads];
    if (window.channels == 3) {
      FilterRun<kSide, 3>(across, columns, y, run, scale, offset, quads);
    } else if (window.channels == 1) {
      FilterRun<kSide, 1>(across, columns, y, run, scale, offset, quads);
    } else {
      FilterRun<kSide, kMostChannels>(across, columns, y, run, scale, offset, quads);
    }
    StoreRun(gpu::AsGlobal(tile.out) + ((tile.top + y) * length + first), length - first, quads);
  }
}

template <int kSide>
void Run(gpu::Launcher& launcher, const ItemList& items) {
  auto stacks = CoverWithStacks(launcher, items, [](const Item& item) {
    constexpr int kWidth = kTileQuads * kQuad;
    return TileShape{(WindowOf(item).row_length() - 1) / kWidth + 1, kWidth, kTileHeight};
  });
  launcher.Run(LinearKernel<kSide>, stacks, kThreads);
}

}  // namespace opwelld::filter::byte_linear
