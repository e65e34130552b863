// Both devices build a union-find forest over the runs of equal, non-zero pixels, in which every
// link points to an earlier run. A root is then its component's first run, and a label is the
// root's rank among the roots.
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

struct Image {
  const void* in;
  int32_t* labels;
  int32_t* count;
  void* scratch;
  Params params;
  int height, width;
};

// Each device keeps a parent for as many runs as there can be, and a few masks for 32 or 64 pixels.
constexpr int64_t ScratchBytes(int64_t height, int64_t width) {
  const int64_t words = height * ((width + 31) / 32);
  const int64_t runs = words * (width < 32 ? width : 32);
  return runs == 0 ? 0 : runs * int64_t{sizeof(int32_t)} + 17 * words + 20 * height + 128;
}

inline Image ImageOf(const Item& item) {
  const int64_t* dims = item.inputs[0].spec->dims;
  const bool empty = dims[0] == 0 || dims[1] == 0;
  return {item.inputs[0].data,
          static_cast<int32_t*>(item.outputs[0].data),
          static_cast<int32_t*>(item.outputs[1].data),
          item.scratch,
          *static_cast<const Params*>(item.params),
          empty ? 0 : static_cast<int>(dims[0]),
          empty ? 0 : static_cast<int>(dims[1])};
}

// Also halves the path. Safe beside other finds: any value that it reads or writes is an ancestor.
template <class Parents>
OPWELL_HOST_DEVICE int FindRoot(const Parents& parents, int node) {
  for (int parent = parents[node]; parent != node; parent = parents[node]) {
    const int grandparent = parents[parent];
    if (grandparent == parent) return parent;
    parents[node] = grandparent;
    node = grandparent;
  }
  return node;
}

}  // namespace opwelld::components
