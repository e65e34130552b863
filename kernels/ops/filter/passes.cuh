// Launching a filter's pass that needs a thread for each element, and nothing else.
#pragma once

#include <vector>

#include "kernels/gpu/launcher.cuh"
#include "kernels/ops/filter/window.h"

namespace opwelld::filter {

inline constexpr int kPassWidth = 64;
inline constexpr int kPassHeight = 4;

template <class Pass, class Image>
__global__ void __launch_bounds__(kPassWidth* kPassHeight) PassKernel(gpu::GridPart<Image> part) {
  const auto tile = gpu::TileOfBlock(part.items, part.first_tile);
  const Image image = tile.work;
  const int element = tile.x * kPassWidth + threadIdx.x, y = tile.y * kPassHeight + threadIdx.y;
  if (element < image.window.row_length() && y < image.window.rows())
    Pass::Apply(image, y, element);
}

template <class Image>
std::vector<gpu::Tiled<Image>> CoverOutputs(const std::vector<Image>& images, gpu::Extent tile) {
  std::vector<gpu::Tiled<Image>> items;
  items.reserve(images.size());
  for (const Image& image : images) {
    items.push_back(gpu::Cover(image, {image.window.row_length(), image.window.rows()}, tile));
  }
  return items;
}

// Calls Pass::Apply(image, y, element) for every element of every image.
template <class Pass, class Image>
void RunPass(gpu::Launcher& launcher, const std::vector<Image>& images) {
  auto items = CoverOutputs(images, {kPassWidth, kPassHeight});
  launcher.RunInParts(PassKernel<Pass, Image>, items, dim3(kPassWidth, kPassHeight),
                      CostOfElement<Pass, Image>);
}

}  // namespace opwelld::filter
