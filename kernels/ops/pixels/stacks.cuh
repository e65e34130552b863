// The stacks of items (see Item::stack) that 32-bit offsets can reach all of.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/core/launch.h"

namespace opwelld::pixels {

// Enough for several rounds of blocks on a large card.
inline constexpr int kBlocksToFillACard = 4096;

// All of a stack's inputs lie within 2 GiB, and so do its outputs.
struct Stack {
  int count;
  // The bytes from one item to the next.
  uint32_t in_step, out_step;
  // The logarithm of an output element's size.
  int out_shift;
};

inline int ShiftOf(DType dtype) { return __builtin_ctz(SizeOf(dtype)); }

// The stack that starts with item `first`, whose source is its input number `input`.
inline Stack StackAt(const Launch& launch, int first, int input = 0) {
  const Item* items = launch.items + first;
  const TensorView &source = items->inputs[input], &output = items->outputs[0];
  const Stack alone{1, 0, 0, ShiftOf(output.spec->dtype)};
  if (items->stack == 1) return alone;

  constexpr uint64_t kReach = (uint64_t{1} << 31) - (1 << 20);
  const uint64_t in_step = Distance(source.data, items[1].inputs[input].data);
  const uint64_t out_step = Distance(output.data, items[1].outputs[0].data);
  const uint64_t source_bytes = BytesOf(*source.spec), bytes = BytesOf(*output.spec);
  if (in_step < source_bytes || out_step < bytes || bytes == 0) return alone;
  const auto count =
      static_cast<int>(std::min<uint64_t>(items->stack, kReach / std::max(in_step, out_step)));
  if (count < 2) return alone;
  return {count, static_cast<uint32_t>(in_step), static_cast<uint32_t>(out_step), alone.out_shift};
}

}  // namespace opwelld::pixels
