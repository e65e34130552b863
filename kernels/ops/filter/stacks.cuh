// A GPU kernel's table of images, which has an entry for each stack of them (see Item::stack).
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/gpu/launcher.cuh"
#include "kernels/ops/filter/window.h"

namespace opwelld::filter {

// Images with the same params, whose tiles are counted as if each lay below the one before.
struct Stack {
  const char* in;
  char* out;
  // The bytes from one image to the next.
  int64_t in_step, out_step;
  // A copy of the params on the device.
  const void* params;
  int params_bytes;
  int count;
  // The params start with it, but a kernel needs it sooner than they arrive.
  Window window;
  int tile_width, tile_height;
  gpu::Divider tiles_down;
};

// The items of a launch that no kernel has taken yet.
using ItemList = std::vector<const Item*>;

inline ItemList ItemsWithPixels(const Launch& launch) {
  ItemList items;
  items.reserve(launch.count);
  for (const Item& item : std::span(launch.items, launch.count)) {
    if (WindowOf(item).rows() > 0 && WindowOf(item).row_length() > 0) items.push_back(&item);
  }
  return items;
}

// Removes and returns the items that suit a kernel. Both lists keep their order. `suits` may look
// only at the params, and is asked once for neighbours that share them.
template <class Predicate>
ItemList TakeIf(ItemList& items, Predicate suits) {
  ItemList taken;
  size_t kept = 0;
  const void* params = nullptr;
  bool is_taken = false;
  for (const Item* item : items) {
    if (item->params != params) params = item->params, is_taken = suits(item);
    if (is_taken) {
      taken.push_back(item);
    } else {
      items[kept++] = item;
    }
  }
  items.resize(kept);
  return taken;
}

struct TileShape {
  // The number of tiles side by side.
  int across;
  // The width is in whatever unit the kernel likes.
  int width, height;
};

// tile_of(item) gives the item's TileShape. No item may be empty, and each must be followed by the
// rest of its stack.
template <class TileOf>
std::vector<gpu::Tiled<Stack>> CoverWithStacks(gpu::Launcher& launcher,
                                               std::span<const Item* const> items, TileOf tile_of) {
  constexpr uint32_t kMostTiles = 1 << 20;
  const auto in = [&](size_t i) { return static_cast<const char*>(items[i]->inputs[0].data); };
  const auto out = [&](size_t i) { return static_cast<char*>(items[i]->outputs[0].data); };
  std::vector<gpu::Tiled<Stack>> stacks;
  const void* params = nullptr;
  for (size_t first = 0, end = 0; first < items.size(); first = end) {
    const Item& item = *items[first];
    if (first == 0 || item.params != items[first - 1]->params) {
      params = launcher.Stage(static_cast<const char*>(item.params), item.params_bytes);
    }
    const Window& window = WindowOf(item);
    const TileShape tile = tile_of(item);
    const gpu::Divider tiles_down((window.rows() - 1) / tile.height + 1);
    gpu::Tiled<Stack> tiled =
        gpu::Cover(Stack{in(first), out(first), 0, 0, params, static_cast<int>(item.params_bytes),
                         1, window, tile.width, tile.height, tiles_down},
                   {tile.across, window.rows()}, {1, tile.height});
    Stack& stack = tiled.work;
    stack.count = std::clamp(static_cast<int>(kMostTiles / tiled.tiles), 1, item.stack);
    if (stack.count > 1) {
      stack.in_step = static_cast<int64_t>(Distance(in(first), in(first + 1)));
      stack.out_step = static_cast<int64_t>(Distance(out(first), out(first + 1)));
    }
    tiled.tiles *= stack.count;
    end = first + stack.count;
    stacks.push_back(tiled);
  }
  return stacks;
}

// The image that a block works on, and its tile there.
template <class T>
struct StackTile {
  const Stack& stack;
  // False for a block past the stack's last tile.
  bool exists;
  const T* in;
  T* out;
  // The tile's place in its row of tiles, and its first row of pixels.
  int x, top;
};

template <class T>
OPWELL_DEVICE StackTile<T> TileOfStack(const gpu::Tiled<Stack>* __restrict__ stacks) {
  const auto tile = gpu::TileOfBlock(stacks);
  const Stack& stack = tile.work;
  const int image = stack.tiles_down.Divide(tile.y);
  return {stack,
          image < stack.count,
          reinterpret_cast<const T*>(stack.in + image * stack.in_step),
          reinterpret_cast<T*>(stack.out + image * stack.out_step),
          tile.x,
          static_cast<int>(tile.y - image * stack.tiles_down.divisor()) * stack.tile_height};
}

}  // namespace opwelld::filter
