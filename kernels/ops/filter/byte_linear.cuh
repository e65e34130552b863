// The fused linear filter for uint8, with four elements to a thread.
#pragma once

#include <array>
#include <vector>

#include "kernels/ops/filter/linear.h"
#include "kernels/ops/filter/passes.cuh"
#include "kernels/ops/filter/quads.cuh"

namespace opwelld::filter::byte_linear {

inline constexpr int kThreads = 64;
// On each side of a tile.
inline constexpr int kHaloQuads = kLargestFusedSide / 2 * kMostFusedChannels / kQuad;
inline constexpr int kTileQuads = kThreads - 2 * kHaloQuads;
inline constexpr int kTileHeight = 16;
// Along the rows a thread makes a run of quads, which share most of their taps.
inline constexpr int kRunQuads = 4;
inline constexpr int kRunsAcross = kThreads / kRunQuads;
static_assert(kHaloQuads == kRunQuads);

// The first pass's sums. A row is dealt out by a quad's place in its run, and spaced so that
// neither neighbouring quads nor neighbouring runs share a bank.
using Columns = float4[kTileHeight][kRunQuads][kRunsAcross + 2];

// Every tap must be a byte. Then the sums need no clamp either.
inline bool CanFilter(const LinearImage<uint8_t>& image) {
  return !image.boolean && (image.window.down.padding != Padding::kConstant ||
                            image.constant == Narrow<uint8_t>(image.constant));
}

template <int kSide>
OPWELL_DEVICE void FilterColumns(const LinearImage<uint8_t>& image,
                                 const uint32_t (&quads)[kTileHeight + kSide - 1],
                                 Columns& columns) {
  const Weights<kSide> down(gpu::AsGlobal(image.weights));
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
                             float offset, uint32_t (&quads)[kRunQuads]) {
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
      return gpu::TruncateIntoLowByte(sum + offset);
    };
    quads[quad] = gpu::PickBytes<0x5410>(gpu::PickBytes<0x40>(output(0), output(1)),
                                         gpu::PickBytes<0x40>(output(2), output(3)));
  }
}

// `left` is the element at which the tile's halo starts.
template <int kSide, int kChannels>
OPWELL_DEVICE void FilterRows(const LinearImage<uint8_t>& image, const Columns& columns, int top,
                              int left) {
  const int length = image.window.row_length(), rows = min(kTileHeight, image.window.rows() - top);
  const int run = threadIdx.x % kRunsAcross, first = left + run * kRunQuads * kQuad;
  if (run == 0 || run == kRunsAcross - 1 || first >= length) return;
  const Weights<kSide> across(gpu::AsGlobal(image.weights) + kSide);
#pragma unroll 1
  for (int y = threadIdx.x / kRunsAcross; y < rows; y += kThreads / kRunsAcross) {
    uint32_t quads[kRunQuads];
    FilterRun<kSide, kChannels>(across, columns, y, run, image.byte_offset, quads);
    StoreQuads(gpu::AsGlobal(image.out) + ((top + y) * length + first), length - first, quads);
  }
}

template <int kSide>
__global__ void __launch_bounds__(kThreads)
    LinearKernel(const gpu::Tiled<LinearImage<uint8_t>>* __restrict__ items) {
  __shared__ Columns columns;
  __shared__ int row_starts[kTileHeight + kSide - 1];
  const auto tile = gpu::TileOfBlock(items);
  const LinearImage<uint8_t> image = tile.work;
  const Window& window = image.window;
  const int top = tile.y * kTileHeight, left = (tile.x * kTileQuads - kHaloQuads) * kQuad;
  const int first = left + static_cast<int>(threadIdx.x) * kQuad;
  if (top >= window.rows()) return;
  FindRowStarts(window, top, row_starts);
  if (first < window.row_length() + kSide / 2 * window.channels) {
    uint32_t quads[kTileHeight + kSide - 1];
    LoadPaddedQuads(image.in, window, Narrow<uint8_t>(image.constant), row_starts, first, quads);
    FilterColumns<kSide>(image, quads, columns);
  }
  __syncthreads();

  static_assert(kMostFusedChannels == 4);
  if (window.channels == 1) FilterRows<kSide, 1>(image, columns, top, left);
  if (window.channels == 2) FilterRows<kSide, 2>(image, columns, top, left);
  if (window.channels == 3) FilterRows<kSide, 3>(image, columns, top, left);
  if (window.channels == 4) FilterRows<kSide, 4>(image, columns, top, left);
}

inline void Run(gpu::Launcher& launcher, const std::vector<LinearImage<uint8_t>>& images,
                int side) {
  constexpr std::array kKernels = {LinearKernel<3>, LinearKernel<5>, LinearKernel<7>,
                                   LinearKernel<9>};
  auto items = CoverOutputs(images, {kTileQuads * kQuad, kTileHeight});
  launcher.Run(kKernels[side / 2 - 1], items, kThreads);
}

}  // namespace opwelld::filter::byte_linear
