// Applying an epilogue to the rows that a team of a separable filter has left in its planes.
#pragma once

#include "kernels/ops/filter/column_epilogue.cuh"
#include "kernels/ops/filter/runs.cuh"

namespace opwelld::filter {

template <class Op>
struct FilteredRows {
  using Value = typename Op::Value;
  using T = typename Op::Pixel;

  const Op& op;
  const SeparableParams& params;
  Four<Value>* planes;
  int top, left, width;
  // This thread's place in its team.
  int lane;

  OPWELL_DEVICE void ApplyColorMatrix(const EpilogueTarget& target) const {
#pragma unroll 1
    for (int i = lane; i < 2 * width; i += params.tiling.team_size) {
      const int half = i < width ? 0 : 1, x = i - half * width;
      const Four<float> rgb[] = {Pixels(half, 0, x), Pixels(half, 1, x), Pixels(half, 2, x)};
#pragma unroll
      for (int c = 0; c < 3; ++c) {
        Four<Value> mixed;
#pragma unroll
        for (int row = 0; row < 4; ++row) {
          mixed.of[row] = BitCast<Value>(
              target.matrix.Times(c, rgb[0].of[row], rgb[1].of[row], rgb[2].of[row]));
        }
        At(half, c, x) = mixed;
      }
    }
  }

  // The rest of the epilogue. It also rounds the colour matrix's results to T, the filter's type.
  // Neighbouring threads store neighbouring elements, in either layout.
  OPWELL_DEVICE void Store(const EpilogueTarget& target) const {
    const uint32_t inner = target.channels_first ? width : target.channels;
#pragma unroll 1
    for (int i = lane; i < width * target.channels; i += params.tiling.team_size) {
      const int major = i / inner, minor = i - major * inner;
      const int x = target.channels_first ? minor : major, c = major + minor - x;
      const Four<Value> halves[] = {At(0, c, x), At(1, c, x)};
      float values[kRun];
      const auto convert = [&](auto to_pixel) {
#pragma unroll
        for (int row = 0; row < kRun; ++row) values[row] = to_pixel(halves[row / 4].of[row % 4]);
      };
      if (target.has_color_matrix) {
        convert([](Value mixed) { return Narrowed<T>(BitCast<float>(mixed)); });
      } else {
        convert([&](Value value) { return op.ToPixel(value); });
      }
      NormalizeAndStore<T>(target, top, left + x, c, values);
    }
  }

 private:
  OPWELL_DEVICE Four<float> Pixels(int half, int channel, int x) const {
    const Four<Value> values = At(half, channel, x);
    return {{op.ToPixel(values.of[0]), op.ToPixel(values.of[1]), op.ToPixel(values.of[2]),
             op.ToPixel(values.of[3])}};
  }
  OPWELL_DEVICE Four<Value>& At(int half, int channel, int x) const {
    const int plane = half * params.window.channels + channel;
    return planes[plane * params.tiling.pitch + SlotOf(x + params.window.across.before)];
  }
};

}  // namespace opwelld::filter
