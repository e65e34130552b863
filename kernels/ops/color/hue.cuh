// Arithmetic<uint8_t>::ShiftHue's results, in fewer instructions.
//
// In real numbers, a shift of hue keeps a pixel's least and greatest level, and moves each channel
// along a broken line between them, which takes no division. That differs from ShiftHue only by the
// rounding errors of both, so the two truncate alike unless the middle channel is very near a whole
// number. Such a pixel, about one in 700, is left to ShiftHue.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/gpu/vendor.cuh"
#include "kernels/ops/color/program.h"

namespace opwelld::color {

// Unless kFloors, the caller must truncate the results.
template <bool kFloors = true, int kCount>
OPWELL_DEVICE void ShiftHuesOfBytes(Rgb (&pixels)[kCount], float shift) {
  // In levels, ShiftHue's roundings add up to at most 5.2e-4, and those here to 1.3e-4.
  constexpr float kMargin = 7.5e-4F;
  // As ToUnit and then FromUnit. It leaves white further than the margin from 256.
  constexpr auto kGain = static_cast<float>(double{255.999F} / 255);
  // A third of a turn only renames the channels, and at most a sixth is left.
  const float thirds = shift > 1.0F / 6 ? 1 : (shift < -1.0F / 6 ? -1 : 0);
  const float sixths = fmaf(shift, 6, -2 * thirds);
  const float direction = sixths < 0 ? -1 : 1, still = 1 - fabsf(sixths);

  uint32_t undecided = 0;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const Rgb p = pixels[i];
    const float low = fminf(fminf(p.red, p.green), p.blue);
    const float high = fmaxf(fmaxf(p.red, p.green), p.blue), slack = (high - low) * still;
    // A channel moves once its neighbours differ by more than the slack.
    const auto moved = [&](float own, float before, float after) {
      const float pull = before - after, excess = pull - fminf(fmaxf(pull, -slack), slack);
      return fminf(fmaxf(fmaf(excess, direction, own), low), high);
    };
    const float red = moved(p.red, p.blue, p.green), green = moved(p.green, p.red, p.blue),
                blue = moved(p.blue, p.green, p.red);
    // Nothing truncates to less than 0, so 0 is not a boundary.
    const float middle = fmaxf(((red + green) + blue) - (low + high), 0.5F);
    const float nearest = fmaf(middle, kGain, 0x1p23F) - 0x1p23F;
    if (fabsf(fmaf(middle, kGain, -nearest)) < kMargin) {
      undecided |= 1U << i;
    } else {
      const auto level = [](float value) { return kFloors ? FloorOfSmall(value) : value; };
      pixels[i] = {level(red * kGain), level(green * kGain), level(blue * kGain)};
    }
  }
  if (thirds != 0) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Rgb p = pixels[i];
      if ((undecided >> i & 1) != 0) continue;
      pixels[i] = thirds > 0 ? Rgb{p.blue, p.red, p.green} : Rgb{p.green, p.blue, p.red};
    }
  }
  // Choosing among the pixels, and not indexing them, keeps them in registers.
  for (; undecided != 0; undecided &= undecided - 1) {
    const uint32_t chosen = undecided & (0 - undecided);
    Rgb pixel = pixels[0];
#pragma unroll
    for (int i = 1; i < kCount; ++i) {
      if (chosen == 1U << i) pixel = pixels[i];
    }
    pixel = Arithmetic<uint8_t>::ShiftHue(pixel, shift);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (chosen == 1U << i) pixels[i] = pixel;
    }
  }
}

}  // namespace opwelld::color
