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

// Every tap must be a byte. Then the sums need no clamp either.
inline bool CanFilter(const LinearImage<uint8_t>& image) {
  return !image.boolean && (image.window.down.padding != Padding::kConstant ||
                            image.constant == Narrow<uint8_t>(image.constant));
}

template <int kSide>
OPWELL_DEVICE void FilterColumns(const LinearImage<uint8_t>& image,
                                 const uint32_t (&quads)[kTileHeight + kSide - 1],
                                 float4 (&columns)[kTileHeight][kThreads]) {
  const Weights<kSide> down(gpu::AsGlobal(image.weights));
  float values[kQuad][kTileHeight + kSide - 1];
#pragma unroll
  for (int row = 0; row < kTileHeight + kSide - 1; ++row) {
#pragma unroll
    for (int i = 0; i < kQuad; ++i) values[i][row] = static_cast<uint8_t>(quads[row] >> 8 * i);
    if (const int top = row - (kSide - 1); top >= 0) {
      columns[top][threadIdx.x] = {down.Dot(values[0] + top, 1), down.Dot(values[1] + top, 1),
                                   down.Dot(values[2] + top, 1), down.Dot(values[3] + top, 1)};
    }
  }
}

// The outputs about `middle`. With the channels fixed, the taps are picked from registers.
template <int kSide, int kChannels>
OPWELL_DEVICE uint32_t FilterAcross(const Weights<kSide>& across, const float4* middle) {
  constexpr int kReach = kSide / 2 * kChannels, kQuadsReached = (kReach + kQuad - 1) / kQuad;
  float row[(2 * kQuadsReached + 1) * kQuad];
#pragma unroll
  for (int i = 0; i <= 2 * kQuadsReached; ++i) {
    const float4 four = middle[i - kQuadsReached];
    float* to = row + i * kQuad;
    to[0] = four.x, to[1] = four.y, to[2] = four.z, to[3] = four.w;
  }
  const auto output = [&](int i) {
    const float sum = across.Dot(row + kQuadsReached * kQuad - kReach + i, kChannels);
    return gpu::TruncateIntoLowByte(sum + kByteNudge);
  };
  return gpu::PickBytes<0x5410>(gpu::PickBytes<0x40>(output(0), output(1)),
                                gpu::PickBytes<0x40>(output(2), output(3)));
}

template <int kSide, int kChannels>
OPWELL_DEVICE void FilterRows(const LinearImage<uint8_t>& image,
                              const float4 (&columns)[kTileHeight][kThreads], int top, int first) {
  const Weights<kSide> across(gpu::AsGlobal(image.weights) + kSide);
  const int length = image.window.row_length(), rows = min(kTileHeight, image.window.rows() - top);
  uint8_t* out = gpu::AsGlobal(image.out) + (top * length + first);
#pragma unroll 2
  for (int row = 0; row < rows; ++row, out += length) {
    StoreQuad(out, length - first,
              FilterAcross<kSide, kChannels>(across, &columns[row][threadIdx.x]));
  }
}

template <int kSide>
__global__ void __launch_bounds__(kThreads)
    LinearKernel(const gpu::Tiled<LinearImage<uint8_t>>* __restrict__ items) {
  __shared__ float4 columns[kTileHeight][kThreads];
  __shared__ int row_starts[kTileHeight + kSide - 1];
  const auto tile = gpu::TileOfBlock(items);
  const LinearImage<uint8_t> image = tile.work;
  const Window& window = image.window;
  const int top = tile.y * kTileHeight, quad = static_cast<int>(threadIdx.x) - kHaloQuads;
  const int first = (tile.x * kTileQuads + quad) * kQuad;
  if (top >= window.rows()) return;
  FindRowStarts(window, top, row_starts);
  if (first < window.row_length() + kSide / 2 * window.channels) {
    uint32_t quads[kTileHeight + kSide - 1];
    LoadPaddedQuads(image.in, window, Narrow<uint8_t>(image.constant), row_starts, first, quads);
    FilterColumns<kSide>(image, quads, columns);
  }
  __syncthreads();

  if (quad < 0 || quad >= kTileQuads || first >= window.row_length()) return;
  static_assert(kMostFusedChannels == 4);
  if (window.channels == 1) FilterRows<kSide, 1>(image, columns, top, first);
  if (window.channels == 2) FilterRows<kSide, 2>(image, columns, top, first);
  if (window.channels == 3) FilterRows<kSide, 3>(image, columns, top, first);
  if (window.channels == 4) FilterRows<kSide, 4>(image, columns, top, first);
}

inline void Run(gpu::Launcher& launcher, const std::vector<LinearImage<uint8_t>>& images,
                int side) {
  constexpr std::array kKernels = {LinearKernel<3>, LinearKernel<5>, LinearKernel<7>,
                                   LinearKernel<9>};
  auto items = CoverOutputs(images, {kTileQuads * kQuad, kTileHeight});
  launcher.Run(kKernels[side / 2 - 1], items, kThreads);
}

}  // namespace opwelld::filter::byte_linear
