#include "common/range_allocator.h"

#include <algorithm>
#include <iterator>

#include "common/shape.h"

namespace opwell {
namespace {

int64_t LengthFor(int64_t bytes) {
  return RoundUp(std::max<int64_t>(bytes, 1), RangeAllocator::kAlignment);
}

}  // namespace

RangeAllocator::RangeAllocator(int64_t capacity) : gaps_{{0, capacity}} {}

std::optional<int64_t> RangeAllocator::Allocate(int64_t bytes) {
  const int64_t length = LengthFor(bytes);
  const auto gap =
      std::find_if(gaps_.begin(), gaps_.end(), [&](const auto& g) { return g.second >= length; });
  if (gap == gaps_.end()) return std::nullopt;
  const auto [offset, room] = *gap;
  gaps_.erase(gap);
  if (room > length) gaps_.emplace(offset + length, room - length);
  used_ += length;
  return offset;
}

void RangeAllocator::Free(int64_t offset, int64_t bytes) {
  used_ -= LengthFor(bytes);
  const auto gap = gaps_.emplace(offset, LengthFor(bytes)).first;
  const auto join_next = [this](auto first) {
    const auto next = std::next(first);
    if (next == gaps_.end() || first->first + first->second != next->first) return;
    first->second += next->second;
    gaps_.erase(next);
  };
  join_next(gap);
  if (gap != gaps_.begin()) join_next(std::prev(gap));
}

}  // namespace opwell
