// Counter-based random numbers: the same seed and index give the same bits on every device.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/core/element.h"
#include "kernels/ops/color/elementary.h"

namespace opwelld::color {

template <class T>
struct Four {
  T values[4];
};

// One seed has an independent sequence for each use.
enum class RandomStream : uint32_t { kNoise, kBoxes };

// Philox-4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", 2011).
OPWELL_HOST_DEVICE Four<uint32_t> RandomWords(uint64_t seed, RandomStream stream, uint32_t index) {
  uint32_t a = index, b = static_cast<uint32_t>(stream), c = 0, d = 0;
  auto low_key = static_cast<uint32_t>(seed), high_key = static_cast<uint32_t>(seed >> 32);
  OPWELL_UNROLL
  for (int round = 0; round < 10; ++round, low_key += 0x9E3779B9U, high_key += 0xBB67AE85U) {
    const uint64_t first = uint64_t{0xD2511F53U} * a, second = uint64_t{0xCD9E8D57U} * c;
    a = static_cast<uint32_t>(second >> 32) ^ b ^ low_key;
    b = static_cast<uint32_t>(second);
    c = static_cast<uint32_t>(first >> 32) ^ d ^ high_key;
    d = static_cast<uint32_t>(first);
  }
  return {{a, b, c, d}};
}

// Two standard normal numbers from two random words, by the Box-Muller transform.
OPWELL_HOST_DEVICE void BoxMuller(uint32_t for_radius, uint32_t for_angle, float& x, float& y) {
  const float uniform = (static_cast<float>(static_cast<int32_t>(for_radius >> 1)) + 1) * 0x1p-31F;
  const float radius = sqrtf(-2 * Logarithm(uniform));
  // The angle is within an eighth of a turn of an axis, which the top two bits choose.
  const auto steps = static_cast<float>(static_cast<int32_t>(for_angle << 2));
  const float angle = steps * (0.78539816F * 0x1p-31F), square = angle * angle;
  float sine = 1, cosine = 1;
  OPWELL_UNROLL
  for (int term = 8; term > 0; term -= 2) {
    sine = 1 - sine * (square * (1.0F / static_cast<float>(term * (term + 1))));
    cosine = 1 - cosine * (square * (1.0F / static_cast<float>(term * (term - 1))));
  }
  sine *= angle;
  const float signed_radius = for_angle >> 31 != 0 ? -radius : radius;
  const bool turns = (for_angle >> 30 & 1) != 0;
  x = signed_radius * (turns ? -sine : cosine);
  y = signed_radius * (turns ? cosine : sine);
}

// Standard normal numbers 4 * index to 4 * index + 3 of a seed.
OPWELL_HOST_DEVICE Four<float> RandomNormals(uint64_t seed, uint32_t index) {
  const Four<uint32_t> words = RandomWords(seed, RandomStream::kNoise, index);
  Four<float> normals;
  BoxMuller(words.values[0], words.values[1], normals.values[0], normals.values[1]);
  BoxMuller(words.values[2], words.values[3], normals.values[2], normals.values[3]);
  return normals;
}

}  // namespace opwelld::color
