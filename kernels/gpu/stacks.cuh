// Describing an item to a card takes the host longer than the card takes over a small image. So
// neighbouring items that are alike, and are evenly spaced in memory, are described as one
// stack.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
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

// Whether two items of a launch have the same params and shapes, as they do if they share a plan.
inline bool AreAlike(const Item& a, const Item& b) {
  if (a.params == b.params) return true;
  const auto same = [](const TensorView& x, const TensorView& y) {
    return x.spec->dtype == y.spec->dtype && x.spec->rank == y.spec->rank &&
           memcmp(x.spec->dims, y.spec->dims, sizeof(x.spec->dims)) == 0;
  };
  return a.params_bytes == b.params_bytes && memcmp(a.params, b.params, a.params_bytes) == 0 &&
         std::equal(a.inputs, a.inputs + a.input_count, b.inputs, b.inputs + b.input_count, same) &&
         std::equal(a.outputs, a.outputs + a.output_count, b.outputs, b.outputs + b.output_count,
                    same);
}

// The stack that starts at `first`, of items that have `tiles` across and down. addresses_of(item)
// gives a std::array of the operands that the kernel uses.
template <class AddressesOf>
auto StackAt(const Item* first, const Item* end, Extent tiles, AddressesOf addresses_of) {
  constexpr int64_t kMostTiles = 1 << 24;
  const auto start = addresses_of(*first);
  Stack<start.size()> stack{Divider(static_cast<uint32_t>(std::max<int64_t>(tiles.y, 1))), 1, {}};
  if (first + 1 == end || !AreAlike(first[1], *first)) return stack;
  const auto distance = [&](const auto& addresses, size_t i) {
    return reinterpret_cast<uintptr_t>(addresses[i]) - reinterpret_cast<uintptr_t>(start[i]);
  };
  for (size_t i = 0; i < start.size(); ++i) {
    stack.steps[i] = static_cast<uint32_t>(distance(addresses_of(first[1]), i));
  }
  const int64_t most = std::min(end - first, kMostTiles / std::max<int64_t>(tiles.x * tiles.y, 1));
  uint64_t count = 1;
  for (; static_cast<int64_t>(count) < most && AreAlike(first[count], *first); ++count) {
    const auto addresses = addresses_of(first[count]);
    uint64_t error = 0;
    for (size_t i = 0; i < start.size(); ++i)
      error |= distance(addresses, i) - count * stack.steps[i];
    if (error != 0) break;
  }
  stack.count = static_cast<uint32_t>(count);
  return stack;
}

}  // namespace opwelld::gpu
