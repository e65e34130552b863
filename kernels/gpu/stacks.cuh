// Describing a stack of items (see Item::stack) to a kernel as one.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

#include "kernels/gpu/launcher.cuh"

namespace opwelld::gpu {

// A stack's tiles are counted as if each item lay below the one before.
template <size_t kOperands>
struct Stack {
  Divider tiles_down;
  uint32_t count;
  // The bytes from one item's operand to the next one's.
  uint32_t steps[kOperands];

  // Which item has this row of tiles; `count` or more if none has. Makes `row` that item's own.
  OPWELL_DEVICE uint32_t ItemOf(int& row) const {
    const uint32_t item = tiles_down.Divide(row);
    row -= static_cast<int>(item * tiles_down.divisor());
    return item;
  }

  // An item's operand, from that of the first.
  template <class T>
  OPWELL_DEVICE T* Move(T* first, int operand, uint32_t item) const {
    using Void = std::conditional_t<std::is_const_v<T>, const void, void>;
    using Byte = std::conditional_t<std::is_const_v<T>, const char, char>;
    Byte* bytes = AsGlobal(static_cast<Byte*>(static_cast<Void*>(first)));
    return static_cast<T*>(static_cast<Void*>(bytes + uint64_t{steps[operand]} * item));
  }
};

// The stack that starts at `first`, of items that have `tiles` across and down. addresses_of(item)
// gives a std::array of the operands that the kernel uses.
template <class AddressesOf>
auto StackAt(const Item* first, Extent tiles, AddressesOf addresses_of) {
  constexpr int64_t kMostTiles = 1 << 24;
  const auto start = addresses_of(*first);
  Stack<start.size()> stack{Divider(static_cast<uint32_t>(std::max<int64_t>(tiles.y, 1))), 1, {}};
  if (first->stack == 1) return stack;
  const auto next = addresses_of(first[1]);
  for (size_t i = 0; i < start.size(); ++i) {
    const uint64_t step = Distance(start[i], next[i]);
    if (step > UINT32_MAX) return stack;
    stack.steps[i] = static_cast<uint32_t>(step);
  }
  const int64_t most = kMostTiles / std::max<int64_t>(tiles.x * tiles.y, 1);
  stack.count = static_cast<uint32_t>(std::clamp<int64_t>(most, 1, first->stack));
  return stack;
}

}  // namespace opwelld::gpu
