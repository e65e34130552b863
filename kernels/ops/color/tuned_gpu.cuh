// GPU kernels that replace the passes for the common dtypes and numbers of channels.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "kernels/gpu/like_items.cuh"
#include "kernels/ops/color/passes.h"

namespace opwelld::color {

inline constexpr int kMostTunedChannels = 4;

template <class T, class Params>
bool SuitsTunedKernels(const Picture<T, Params>& picture) {
  if constexpr (std::is_same_v<Params, Levels>) {
    if (picture.params.bins != kByteLevels || picture.params.greatest != UINT8_MAX) return false;
  } else if constexpr (std::is_same_v<Params, Blend>) {
    // Otherwise even the frame of a sharpened image changes.
    if (!std::isfinite(static_cast<float>(picture.params.factor))) return false;
  }
  return picture.channels <= kMostTunedChannels;
}

template <class Params>
using BytePictures = std::vector<Picture<uint8_t, Params>>;

template <class T>
concept CommonType =
    std::is_same_v<T, uint8_t> || std::is_same_v<T, Float16> || std::is_same_v<T, float>;

template <CommonType T>
void EnqueueTuned(gpu::Batch& batch, Multiply<T>,
                  const std::vector<Picture<T, ColorMatrix<float>>>& pictures);
template <CommonType T>
void EnqueueTuned(gpu::Batch& batch, BlendImages<T>,
                  const std::vector<Picture<T, Blend>>& pictures);
void EnqueueTuned(gpu::Batch& batch, Sharpen<uint8_t>, const BytePictures<Blend>& pictures);
void EnqueueTuned(gpu::Batch& batch, AdjustSharpness<uint8_t>, const BytePictures<Blend>& pictures);
void EnqueueTuned(gpu::Batch& batch, Equalize<uint8_t>, const BytePictures<Levels>& pictures);

// Makes the table that equalizes one channel. A whole group of threads calls it.
OPWELL_DEVICE void MakeByteTable(const int32_t* histogram, int pixels, uint8_t* table) {
  using gpu::kGroupLanes;
  const Levels levels{kByteLevels, kByteLevels - 1};
  constexpr int kBinsPerLane = kByteLevels / kGroupLanes;
  const int lane = static_cast<int>(threadIdx.x) % kGroupLanes, first = lane * kBinsPerLane;
  int counts[kBinsPerLane], own = 0, in_highest = 0;
#pragma unroll
  for (int i = 0; i < kBinsPerLane; ++i) {
    own += counts[i] = histogram[first + i];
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

}  // namespace opwelld::color
