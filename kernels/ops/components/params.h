// Both devices build a union-find forest in which every link points to an earlier pixel. A root is
// then its component's first pixel, and a label is the root's rank among the roots.
#pragma once

#include <cstdint>

#include "kernels/core/element.h"
#include "kernels/core/launch.h"

namespace opwelld::components {

inline constexpr char kKernelName[] = "components";

// Pixels are compared as bits, so the variant is the unsigned dtype of their size.
using BitTypes = ElementTypes<uint8_t, uint16_t, uint32_t, uint64_t>;

// What makes bits behave as the real dtype's values do.
struct Params {
  // All but a float's sign, so that -0 is zero.
  uint64_t magnitude;
  // A float's infinity: anything greater is NaN, which equals nothing.
  uint64_t greatest;

  template <class Bits>
  OPWELL_HOST_DEVICE bool IsForeground(Bits pixel) const {
    return (pixel & static_cast<Bits>(magnitude)) != 0;
  }
  template <class Bits>
  OPWELL_HOST_DEVICE bool Joins(Bits pixel, Bits neighbour) const {
    return pixel == neighbour && IsForeground(pixel) &&
           (pixel & static_cast<Bits>(magnitude)) <= static_cast<Bits>(greatest);
  }
};

inline constexpr int32_t kBackground = -1;

struct Image {
  const void* in;
  int32_t* labels;
  int32_t* count;
  // One for each pixel, and then the device's own tallies of roots.
  int32_t* parents;
  Params params;
  int height, width;

  OPWELL_HOST_DEVICE int pixels() const { return height * width; }
};

// The CPU keeps a tally for each row, and a bit for each pixel. The GPU keeps two tallies for 32
// pixels, and one for 1024.
constexpr int64_t ScratchBytes(int64_t height, int64_t width) {
  const int64_t pixels = height * width;
  return pixels == 0 ? 0 : (pixels + 2 * height + pixels / 15 + 128) * int64_t{sizeof(int32_t)};
}

inline Image ImageOf(const Item& item) {
  const int64_t* dims = item.inputs[0].spec->dims;
  const bool empty = dims[0] == 0 || dims[1] == 0;
  return {item.inputs[0].data,
          static_cast<int32_t*>(item.outputs[0].data),
          static_cast<int32_t*>(item.outputs[1].data),
          static_cast<int32_t*>(item.scratch),
          *static_cast<const Params*>(item.params),
          empty ? 0 : static_cast<int>(dims[0]),
          empty ? 0 : static_cast<int>(dims[1])};
}

// Also halves the path. Safe beside other finds: any value that it reads or writes is an ancestor.
template <class Parent>
OPWELL_HOST_DEVICE int FindRoot(Parent* parents, int node) {
  for (int parent = parents[node]; parent != node; parent = parents[node]) {
    const int grandparent = parents[parent];
    if (grandparent == parent) return parent;
    parents[node] = grandparent;
    node = grandparent;
  }
  return node;
}

}  // namespace opwelld::components
