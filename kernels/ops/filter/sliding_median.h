// The CPU's medians of large windows. Each slides the window over a tile of the image's keys.
#pragma once

#include "kernels/core/launch.h"
#include "kernels/ops/filter/window.h"

namespace opwelld::filter {

// Of output pixels.
struct Tile {
  int top, left, height, width;
};

// For keys of one byte, in a time that does not grow with the window.
Tile HistogramTile(const Window& window);
void SlideHistograms(const Item& item, const Tile& tile);

// For wider keys, in a time that grows with the window's shorter side.
Tile RankTile(const Window& window);
void SlideRanks(const Item& item, const Tile& tile);

}  // namespace opwelld::filter
