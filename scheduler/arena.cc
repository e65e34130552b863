#include "scheduler/arena.h"

#include <optional>

namespace opwelld {

Arena::Lease::Lease(Arena& arena, int64_t bytes) : arena_(arena), bytes_(bytes) {
  std::unique_lock lock(arena.mutex_);
  const uint64_t ticket = arena.tickets_given_++;
  arena.changed_.wait(lock, [&] {
    if (ticket != arena.tickets_served_) return false;
    const std::optional<int64_t> offset = arena.ranges_.Allocate(bytes);
    if (offset) offset_ = *offset;
    return offset.has_value();
  });
  ++arena.tickets_served_;
  arena.changed_.notify_all();
}

Arena::Lease::~Lease() {
  const std::scoped_lock lock(arena_.mutex_);
  arena_.ranges_.Free(offset_, bytes_);
  arena_.changed_.notify_all();
}

}  // namespace opwelld
