// Describing an item to a card takes the host longer than the card takes over a small image. So
// neighbouring items that share a plan, and are evenly spaced in memory, are described as one.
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
  const auto address = [](const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); };
  const auto in = [&](int i) { return address(items[i].inputs[input].data); };
  const auto out = [&](int i) { return address(items[i].outputs[0].data); };
  const TensorSpec& output = *items[0].outputs[0].spec;
  Stack stack{1, 0, 0, ShiftOf(output.dtype)};
  if (first + 1 == launch.count || items[1].params != items[0].params) return stack;

  constexpr uint64_t kReach = (uint64_t{1} << 31) - (1 << 20);
  const uint64_t in_step = in(1) - in(0), out_step = out(1) - out(0);
  const uint64_t source_bytes = BytesOf(*items[0].inputs[input].spec), bytes = BytesOf(output);
  if (in_step < source_bytes || out_step < bytes || bytes == 0) return stack;
  const auto most = static_cast<int>(
      std::min<uint64_t>(launch.count - first, kReach / std::max(in_step, out_step)));
  if (most < 2) return stack;
  stack.in_step = static_cast<uint32_t>(in_step);
  stack.out_step = static_cast<uint32_t>(out_step);
  uintptr_t next_in = in(1), next_out = out(1);
  for (; stack.count < most; ++stack.count, next_in += in_step, next_out += out_step) {
    const int i = stack.count;
    if (items[i].params != items[0].params || in(i) != next_in || out(i) != next_out) break;
  }
  return stack;
}

}  // namespace opwelld::pixels
