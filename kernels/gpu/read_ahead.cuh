// Each block of a grid starts its share of the launch's input on its way to the L2 cache. Memory is
// then read in order, and the kernel's own loads wait less, however scattered they are. It pays
// only if blocks are short: an H100 drops what is fetched more than about 7 MB before it is used.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/core/launch.h"
#include "kernels/gpu/vendor.cuh"

namespace opwelld::gpu {

// Prefetches all of a range but its unaligned ends. It has at least twice the alignment.
OPWELL_DEVICE void PrefetchInside(const char* begin, uint32_t bytes) {
  const uint32_t head = (0 - reinterpret_cast<uintptr_t>(begin)) % kPrefetchAlignment;
  PrefetchToL2(begin + head, (bytes - head) / kPrefetchAlignment * kPrefetchAlignment);
}

// Memory that a grid's blocks read nearly all of, and roughly in their own order.
struct Streamed {
  const char* begin = nullptr;
  int64_t bytes = 0;
  // How many bytes after its own share a block fetches.
  int64_t lead = 0;

  Streamed Leading(int64_t by) const { return {begin, bytes, by}; }

  // One input of all the launch's items. It is empty unless they have one size, and follow one
  // another in memory.
  static Streamed Input(const Launch& launch, int input = 0) {
    constexpr uint64_t kWidestGap = 256;
    const auto* begin = static_cast<const char*>(launch.items[0].inputs[input].data);
    const int64_t bytes = BytesOf(*launch.items[0].inputs[input].spec);
    const char* end = begin;
    for (const Item* item = launch.items; item < launch.items + launch.count; item += item->stack) {
      const TensorView& first = item->inputs[input];
      if (BytesOf(*first.spec) != bytes || Distance(end, first.data) > kWidestGap ||
          (item->stack > 1 &&
           Distance(first.data, item[1].inputs[input].data) - bytes > kWidestGap)) {
        return {};
      }
      end = static_cast<const char*>(item[item->stack - 1].inputs[input].data) + bytes;
    }
    return {begin, end - begin};
  }
};

class ReadAhead {
 public:
  ReadAhead() = default;
  ReadAhead(Streamed memory, uint64_t blocks) {
    constexpr uint64_t kLeastShare = 256, kMostShare = 1 << 17;
    const uint64_t share = memory.bytes / blocks;
    if (memory.bytes - memory.lead < int64_t{kLeastShare} || share < kLeastShare ||
        share > kMostShare)
      return;
    const char* begin = memory.begin + memory.lead;
    begin_ = begin + (0 - reinterpret_cast<uintptr_t>(begin)) % kPrefetchAlignment;
    const uint64_t units = (memory.begin + memory.bytes - begin_) / kPrefetchAlignment;
    step_ = (static_cast<uint64_t>(memory.bytes / kPrefetchAlignment) << kFractionBits) / blocks;
    blocks_ = static_cast<uint32_t>((units << kFractionBits) / step_);
  }

  OPWELL_DEVICE bool is_off() const { return blocks_ == 0; }

  // One thread of each block calls it.
  OPWELL_DEVICE void Start(uint32_t block) const {
    if (block >= blocks_) return;
    const uint64_t first = block * step_ >> kFractionBits;
    const auto units = static_cast<uint32_t>(((block + 1) * step_ >> kFractionBits) - first);
    PrefetchToL2(begin_ + first * kPrefetchAlignment, units * kPrefetchAlignment);
  }

 private:
  static constexpr int kFractionBits = 16;

  const char* begin_ = nullptr;
  // A block's share, in units of the alignment.
  uint64_t step_ = 0;
  uint32_t blocks_ = 0;
};

}  // namespace opwelld::gpu
