// GPU kernels for uint8 images of a few channels, which move 16 bytes at a time.
#pragma once

#include <cstdint>
#include <type_traits>
#include <vector>

#include "kernels/gpu/launcher.cuh"
#include "kernels/ops/color/passes.h"

namespace opwelld::color {

inline constexpr int kMostByteChannels = 4;
inline constexpr int kByteLevels = 256;

template <class Params>
bool SuitsByteKernels(const Picture<uint8_t, Params>& picture) {
  if constexpr (std::is_same_v<Params, Levels>) {
    if (picture.params.bins != kByteLevels) return false;
  }
  return picture.channels <= kMostByteChannels;
}

template <class Params>
using BytePictures = std::vector<Picture<uint8_t, Params>>;

void EnqueueForBytes(gpu::Launcher& launcher, Multiply<uint8_t>,
                     const BytePictures<ColorMatrix<float>>& pictures);
void EnqueueForBytes(gpu::Launcher& launcher, Sharpen<uint8_t>,
                     const BytePictures<Blend>& pictures);
// The histograms must be zero.
void EnqueueForBytes(gpu::Launcher& launcher, Equalize<uint8_t>,
                     const BytePictures<Levels>& pictures);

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
