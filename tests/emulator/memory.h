// The memory that kernels may touch. The caller sees that only one thread is in here at a time.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace opwelld::emulator {

// What memory holds until it is written: far from zero as any type of number.
inline constexpr uint8_t kJunk = 0xCD;

struct Range {
  uintptr_t begin = 0, end = 0;

  bool Holds(const void* address, size_t bytes) const {
    const auto first = reinterpret_cast<uintptr_t>(address);
    return first >= begin && first + bytes <= end && end != 0;
  }
};

// Global memory is what has been allocated or pinned.
void AddGlobal(const void* address, size_t bytes);
void RemoveGlobal(const void* address);
// The last range that starts at or before the address.
Range GlobalRangeNear(const void* address);

// By page, since every load asks.
inline std::array<Range, 256> recent_ranges;

inline bool IsGlobal(const void* address, size_t bytes) {
  Range& range = recent_ranges[reinterpret_cast<uintptr_t>(address) / 4096 % recent_ranges.size()];
  return range.Holds(address, bytes) || (range = GlobalRangeNear(address)).Holds(address, bytes);
}

// Every kernel's __shared__ variables, and one launch's dynamic shared memory, filled with junk.
class SharedMemory {
 public:
  explicit SharedMemory(size_t dynamic_bytes);

  void* dynamic() { return dynamic_.data(); }
  bool Holds(const void* address, size_t bytes) const;

 private:
  std::vector<uint8_t> dynamic_;
};

}  // namespace opwelld::emulator
