// A linear filter with a small window on a GPU, with one element to a thread.
#pragma once

#include "kernels/ops/filter/column_epilogue.cuh"
#include "kernels/ops/filter/linear.h"
#include "kernels/ops/filter/strips.cuh"

namespace opwelld::filter {

inline constexpr int kLargestSmallLinearSide = 9;

// One axis's weights, in registers.
template <int kTaps>
struct Weights {
  float of_tap[kTaps];

  // Axis 0 is down, and 1 across.
  OPWELL_DEVICE Weights(const LinearParams& params, int axis) {
    const float* weights = reinterpret_cast<const float*>(&params + 1) + axis * kTaps;
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) of_tap[tap] = gpu::LoadReadOnly(weights + tap);
  }

  OPWELL_DEVICE float Dot(const float* values, int stride) const {
    float sum = 0;
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) sum = fmaf(of_tap[tap], values[tap * stride], sum);
    return sum;
  }
};

// A thread filters its column in registers, and leaves it in shared memory for the pass along the
// rows. Bytes come here only for an epilogue, and their padding must be a byte.
template <class T, int kSide>
__global__ void OPWELL_LAUNCH_BOUNDS(kMostStripThreads, kSide > 5 ? 80 : (kSide > 3 ? 64 : 48))
    SmallLinearKernel(const gpu::Tiled<Stack>* __restrict__ stacks) {
  using Place = StripPlace<1, kSide>;
  __shared__ float columns[kStripRows][kMostStripThreads];
  __shared__ typename Place::RowStarts row_starts;
  const StackTile<T> tile = TileOfStack<T>(stacks);
  if (!tile.exists) return;
  const Window window = tile.stack.window;
  const auto& params = *gpu::AsGlobal(static_cast<const LinearParams*>(tile.stack.params));
  const Weights<kSide> down(params, 0);
  const auto constant = static_cast<float>(params.constant),
             scale = static_cast<float>(params.scale);
  const int epilogue_offset = params.epilogue_offset, thread = threadIdx.x;
  const Place place(tile, window, row_starts);

  if (place.loads) {
    float values[kStripRows + kSide - 1];
    place.LoadColumn(
        tile.in, window, constant, [](T element) { return Widen(element); }, values);
#pragma unroll
    for (int row = 0; row < kStripRows; ++row) columns[row][thread] = down.Dot(values + row, 1);
  }
  const Weights<kSide> across(params, 1);
  __syncthreads();

  float results[kStripRows];
  if (place.has_outputs) {
#pragma unroll
    for (int row = 0; row < kStripRows; ++row) {
      const float sum = across.Dot(&columns[row][thread], window.channels);
      if constexpr (sizeof(T) == 1) {
        results[row] = gpu::FloorOfSmall(fmaf(sum, scale, params.byte_offset)).value;
      } else {
        results[row] = Widen(Narrow<T>(sum * scale));
      }
    }
  }
  if (sizeof(T) > 1 && epilogue_offset == 0) {
    if (!place.has_outputs) return;
    const int length = window.row_length();
    StoreColumn(results, window.rows() - place.top, length,
                gpu::AsGlobal(tile.out) + (place.top * length + place.element));
    return;
  }

  const EpilogueTarget target = TargetIn(&params, epilogue_offset, tile.out);
  const int x = static_cast<uint32_t>(place.element) / window.channels;
  const int channel = place.element - x * window.channels;
  if (target.has_color_matrix) {
    __syncthreads();
    if (place.has_outputs) {
#pragma unroll
      for (int row = 0; row < kStripRows; ++row) columns[row][thread] = results[row];
    }
    __syncthreads();
    if (!place.has_outputs) return;
    const ColorMatrix<float>& matrix = EpilogueIn(&params, epilogue_offset)->matrix;
#pragma unroll
    for (int row = 0; row < kStripRows; ++row) {
      const float* rgb = &columns[row][thread - channel];
      results[row] = Narrowed<T>(matrix.Times(channel, rgb[0], rgb[1], rgb[2]));
    }
  }
  if (place.has_outputs) NormalizeAndStore<T>(target, place.top, x, channel, results);
}

}  // namespace opwelld::filter
