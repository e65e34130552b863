// GPU kernels for uint8 images of a few channels, which move 16 bytes at a time.
#pragma once

#include <cstdint>
#include <type_traits>
#include <vector>

#include "kernels/gpu/launcher.cuh"
#include "kernels/ops/color/passes.h"

namespace opwelld::color {

inline constexpr int kMostByteChannels = 4;

template <class Params>
bool SuitsByteKernels(const Picture<uint8_t, Params>& picture) {
  if constexpr (std::is_same_v<Params, Levels>) {
    if (picture.params.bins != kByteLevels || picture.params.greatest != UINT8_MAX) return false;
  }
  return picture.channels <= kMostByteChannels;
}

template <class Params>
using BytePictures = std::vector<Picture<uint8_t, Params>>;

void EnqueueForBytes(gpu::Launcher& launcher, Multiply<uint8_t>,
                     const BytePictures<ColorMatrix<float>>& pictures);
void EnqueueForBytes(gpu::Launcher& launcher, Sharpen<uint8_t>,
                     const BytePictures<Blend>& pictures);
void EnqueueForBytes(gpu::Launcher& launcher, AdjustSharpness<uint8_t>,
                     const BytePictures<Blend>& pictures);
// The histograms must be zero.
void EnqueueForBytes(gpu::Launcher& launcher, Equalize<uint8_t>,
                     const BytePictures<Levels>& pictures);

// Makes the table that equalizes one channel. A whole group of threads calls it.
OPWELL_DEVICE void MakeByteTable(const int32_t* histogram, int pixels, uint8_t* table) {
  using gpu::kGroupLanes;
  const Levels levels{kByteLevels, kByteLevels - 1};
  constexpr int kBinsPerLane = kByteLevels / kGroupLanes;
  const int lane = static_cast<int>(threadIdx.x) % kGroupLanes, first = lane * kBinsPerLane;
  int counts[kBinsPerLane], own = 0, in_highest = 0;
#pragma unroll
  for (int i = 0; i < kBinsPerLane; ++i) {
    own += counts[i] = gpu::LoadReadOnly(histogram + first + i);
    if (counts[i] != 0) in_highest = counts[i];
  }
  in_highest = gpu::GroupShuffle(in_highest, HighestBit(gpu::GroupBallot(own != 0)));
  int through = own;
  for (int reach = 1; reach < kGroupLanes; reach *= 2) {
    const int earlier = gpu::GroupShuffle(through, max(lane - reach, 0));
    if (lane >= reach) through += earlier;
  }
  const uint32_t step = levels.StepOf(pixels, in_highest);
  uint32_t below = through - own;
#pragma unroll
  for (int i = 0; i < kBinsPerLane; ++i) {
    table[first + i] = step == 0 ? first + i : levels.EntryFor(below, step);
    below += counts[i];
  }
}

template <class Work>
std::vector<gpu::Tiled<Work>> CoverElements(const std::vector<Work>& pictures, int per_block) {
  std::vector<gpu::Tiled<Work>> items;
  items.reserve(pictures.size());
  for (const Work& picture : pictures) {
    items.push_back(gpu::Cover(picture, {picture.elements()}, {per_block}));
  }
  return items;
}

}  // namespace opwelld::color
