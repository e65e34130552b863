// What JPEG does to one 8x8 block of samples, with the roundings of libjpeg's JDCT_ISLOW.
#pragma once

#include <cstdint>

#include "kernels/core/element.h"

namespace opwelld::compress {

// A quantization table, by vertical and then horizontal frequency.
struct Quantizer {
  static constexpr int kReciprocalBits = 20;

  int steps[8][8];
  // Rounded up. Multiplying by one divides every number below 2^12 exactly.
  uint32_t reciprocals[8][8];
};

using Block = int[8][8];

// libjpeg's butterflies round only at their ends, so each amounts to a product with this matrix or
// its transpose. It has 13 fractional bits. The other four columns mirror these, with the opposite
// sign at odd frequencies.
OPWELL_HOST_DEVICE int Cosine(int frequency, int position) {
  constexpr int kCosines[8][4] = {{8192, 8192, 8192, 8192},     {11363, 9633, 6437, 2260},
                                  {10703, 4433, -4433, -10703}, {9633, -2259, -11362, -6436},
                                  {8192, -8192, -8192, 8192},   {6437, -11362, 2261, 9633},
                                  {4433, -10704, 10704, -4433}, {2260, -6436, 9633, -11363}};
  return kCosines[frequency][position];
}

#if OPWELL_ON_GPU
// A block stays in registers only if every index is a constant.
#define OPWELL_UNROLL_ON_GPU OPWELL_UNROLL
#else
// The CPU vectorises these loops instead.
#define OPWELL_UNROLL_ON_GPU
#endif

// Transforms each column, and divides by 2^kShift.
template <int kShift>
OPWELL_HOST_DEVICE void ForwardDct(Block& block) {
  OPWELL_UNROLL_ON_GPU
  for (int x = 0; x < 8; ++x) {
    int folded[2][4];
    OPWELL_UNROLL
    for (int y = 0; y < 4; ++y) {
      folded[0][y] = block[y][x] + block[7 - y][x];
      folded[1][y] = block[y][x] - block[7 - y][x];
    }
    OPWELL_UNROLL
    for (int frequency = 0; frequency < 8; ++frequency) {
      int sum = 1 << (kShift - 1);
      OPWELL_UNROLL
      for (int y = 0; y < 4; ++y) sum += Cosine(frequency, y) * folded[frequency % 2][y];
      block[frequency][x] = sum >> kShift;
    }
  }
}

template <int kShift>
OPWELL_HOST_DEVICE void InverseDct(Block& block) {
  OPWELL_UNROLL_ON_GPU
  for (int x = 0; x < 8; ++x) {
    int sums[2][4] = {};
    OPWELL_UNROLL
    for (int frequency = 0; frequency < 8; ++frequency) {
      OPWELL_UNROLL
      for (int y = 0; y < 4; ++y) {
        sums[frequency % 2][y] += Cosine(frequency, y) * block[frequency][x];
      }
    }
    OPWELL_UNROLL
    for (int y = 0; y < 4; ++y) {
      const int even = sums[0][y] + (1 << (kShift - 1));
      block[y][x] = (even + sums[1][y]) >> kShift;
      block[7 - y][x] = (even - sums[1][y]) >> kShift;
    }
  }
}

OPWELL_HOST_DEVICE void Transpose(Block& block) {
  OPWELL_UNROLL
  for (int y = 0; y < 8; ++y) {
    OPWELL_UNROLL
    for (int x = 0; x < y; ++x) {
      const int below = block[y][x];
      block[y][x] = block[x][y];
      block[x][y] = below;
    }
  }
}

// Replaces samples, less 128, with what a decoder makes of them before it clamps.
OPWELL_HOST_DEVICE void EncodeAndDecode(Block& block, const Quantizer& quantizer) {
  Transpose(block);
  ForwardDct<11>(block);
  Transpose(block);
  ForwardDct<15>(block);
  OPWELL_UNROLL
  for (int y = 0; y < 8; ++y) {
    OPWELL_UNROLL_ON_GPU
    for (int x = 0; x < 8; ++x) {
      // The coefficients are eight times too large. Ties round away from zero.
      const int value = block[y][x], step = quantizer.steps[y][x];
      const auto raised = static_cast<uint32_t>((value < 0 ? -value : value) + 4 * step) / 8;
      const auto steps =
          static_cast<int>(raised * quantizer.reciprocals[y][x] >> Quantizer::kReciprocalBits);
      block[y][x] = (value < 0 ? -steps : steps) * step;
    }
  }
  InverseDct<11>(block);
  Transpose(block);
  InverseDct<18>(block);
  Transpose(block);
}

}  // namespace opwelld::compress
