#include "tests/emulator/memory.h"

#include <iterator>
#include <map>

// From shared_memory.ld.
extern "C" __attribute__((visibility("hidden"))) uint64_t shared_begin[], shared_end[];

namespace opwelld::emulator {
namespace {

std::map<const void*, Range> global_ranges;

Range RangeOf(const void* address, size_t bytes) {
  const auto begin = reinterpret_cast<uintptr_t>(address);
  return {begin, begin + bytes};
}

// Also writes AddressSanitizer's red zones, which memset would report.
__attribute__((no_sanitize("address", "undefined"))) void SpoilSharedVariables() {
  for (volatile uint64_t* word = shared_begin; word != shared_end; ++word) {
    *word = kJunk * 0x0101010101010101U;
  }
}

}  // namespace

void AddGlobal(const void* address, size_t bytes) {
  global_ranges[address] = RangeOf(address, bytes);
}

void RemoveGlobal(const void* address) {
  global_ranges.erase(address);
  recent_ranges = {};
}

Range GlobalRangeNear(const void* address) {
  const auto after = global_ranges.upper_bound(address);
  return after == global_ranges.begin() ? Range{} : std::prev(after)->second;
}

SharedMemory::SharedMemory(size_t dynamic_bytes) : dynamic_(dynamic_bytes, kJunk) {
  // As on a card, it has an address even when it is empty.
  dynamic_.reserve(1);
  SpoilSharedVariables();
}

bool SharedMemory::Holds(const void* address, size_t bytes) const {
  const Range variables{reinterpret_cast<uintptr_t>(shared_begin),
                        reinterpret_cast<uintptr_t>(shared_end)};
  return variables.Holds(address, bytes) ||
         RangeOf(dynamic_.data(), dynamic_.size()).Holds(address, bytes);
}

}  // namespace opwelld::emulator
