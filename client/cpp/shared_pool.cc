#include "client/cpp/shared_pool.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "client/cpp/upkeep.h"
#include "common/shape.h"
#include "common/status.h"

namespace opwell::internal {
namespace {

constexpr int64_t kSmallestCallRegion = 16 * kMiB;
// A region is larger only if one block needs it.
constexpr int64_t kLargestSpareRegion = 256 * kMiB;
constexpr std::chrono::seconds kLongestGrant{20};
// A refusal is remembered for this long, and a call then waits about as long as a region takes.
constexpr std::chrono::milliseconds kRefusalMemory{1000}, kLongestWaitForBlock{100};
// Each is a mapping, of which a process can have only so many.
constexpr size_t kMaxRetiredRegions = 64;

constexpr std::chrono::milliseconds kUpkeepPeriod{250}, kIdleLimit{1500};
// A new region costs little beside a longer pause than this.
constexpr std::chrono::seconds kLongestShortPause{10};
// For this long, an abandoned call may still fill pages that its region has returned to the system.
constexpr std::chrono::seconds kLongestAbandonedCall{10};

}  // namespace

struct SharedPool::Entry {
  Region region;
  RegionUse use;
  int64_t held_bytes = 0;
  Clock::time_point last_used = Clock::now();
  Clock::time_point retired_at;
};

SharedPool::Block::Block(std::shared_ptr<SharedPool> pool, std::shared_ptr<Entry> entry,
                         ByteRange range, int64_t size)
    : pool_(std::move(pool)),
      entry_(std::move(entry)),
      offset_(range.begin),
      size_(size),
      owned_{range},
      forks_before_(ForksSoFar()) {}

SharedPool::Block::~Block() {
  const std::scoped_lock lock(pool_->mutex_);
  pool_->RetireIfForked();
  // Freeing would zero the pages of a retired region, which a child may still be reading.
  if (forks_before_ == ForksSoFar()) {
    for (const ByteRange& range : owned_) entry_->region.Free(range);
  }
  if (is_result_) entry_->held_bytes -= size_;
  entry_->last_used = Clock::now();
  if (connection_ != nullptr) pool_->last_call_ = entry_->last_used;
  pool_->block_freed_.notify_all();
}

RegionPlace SharedPool::Block::place() const {
  return {entry_->region.handle(), offset_, connection_};
}

std::byte* SharedPool::Block::data() const { return entry_->region.data() + offset_; }

SharedPool::SharedPool(std::string side_socket_path)
    : side_socket_path_(std::move(side_socket_path)),
      forks_seen_(ForksSoFar()),
      idle_limit_(kIdleLimit) {}

absl::StatusOr<std::shared_ptr<SharedPool::Block>> SharedPool::Allocate(RegionUse use,
                                                                        int64_t bytes,
                                                                        Deadline deadline) {
  std::unique_lock lock(mutex_);
  std::shared_ptr<Block> freed = AllocateFromRegions(use, bytes);
  if (freed == nullptr && use == RegionUse::kCalls && Clock::now() < refused_until_) {
    block_freed_.wait_until(lock, std::min(deadline, Deadline::clock::now() + kLongestWaitForBlock),
                            [&] {
                              freed = AllocateFromRegions(use, bytes);
                              return freed != nullptr || !HasCallInFlight();
                            });
  }
  if (freed != nullptr) return freed;
  lock.unlock();

  deadline = std::min(deadline, Deadline::clock::now() + kLongestGrant);
  const std::unique_lock growing(growing_, deadline);
  if (!growing) return absl::DeadlineExceededError("the daemon gave no region in time");
  lock.lock();
  if (std::shared_ptr<Block> block = AllocateFromRegions(use, bytes)) return block;
  // Any empty region of this use is too small, or the block would have come from it.
  RetireIf([&](const Entry& entry) { return entry.use == use && entry.region.empty(); });
  AdaptIdleLimit();
  const bool for_calls = use == RegionUse::kCalls;
  // Calls need room for an input, an output, and the last output, which the caller may still hold.
  // The pool grows by a part of its size, since a page takes longer to make than a kernel to fill.
  const int64_t roomy = for_calls ? static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max(
                                        {4 * bytes, Capacity(use) / 4, kSmallestCallRegion})))
                                  : Capacity(use);
  if (for_calls) daemon_has_spare_memory_ = false;
  lock.unlock();

  const int64_t needed = RoundUp(std::max<int64_t>(bytes, 1), kMiB);
  const int64_t preferred = std::min(roomy, kLargestSpareRegion);
  absl::StatusOr<Region> region = Region::Request(side_socket_path_, needed, preferred, deadline);
  lock.lock();
  // Empty regions of the other use may be what fills the daemon's limit.
  if (absl::IsResourceExhausted(region.status()) &&
      RetireIf([](const Entry& entry) { return entry.region.empty(); }) > 0) {
    lock.unlock();
    region = Region::Request(side_socket_path_, needed, preferred, deadline);
    lock.lock();
  }
  if (!region.ok()) return region.status();
  if (for_calls) daemon_has_spare_memory_ = region->size() == preferred && preferred > needed;
  entries_.push_back(std::make_shared<Entry>(Entry{*std::move(region), use}));
  StartUpkeep();
  return AllocateFromRegions(use, bytes);
}

std::optional<RegionPlace> SharedPool::Locate(const std::byte* data, int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  RetireIfForked();
  for (const auto& entry : entries_) {
    const Region& region = entry->region;
    const auto offset =
        reinterpret_cast<intptr_t>(data) - reinterpret_cast<intptr_t>(region.data());
    if (offset >= 0 && offset + bytes <= region.size())
      return RegionPlace{region.handle(), offset, region.connection()};
  }
  return std::nullopt;
}

std::vector<std::shared_ptr<SharedPool::Block>> SharedPool::TryHold(
    Block& block, std::span<const ByteRange> parts) {
  std::vector<std::shared_ptr<Block>> results;
  if (parts.empty()) return results;
  results.reserve(parts.size());
  int64_t bytes = 0;
  for (const ByteRange& part : parts) bytes += part.end - part.begin;

  const std::scoped_lock lock(mutex_);
  RetireIfForked();
  int64_t held = bytes;
  for (const auto& entry : entries_) held += entry->held_bytes;
  // A loop holds its last result during the next call, and that result may be somewhat larger.
  const int64_t last_two = daemon_has_spare_memory_ ? 5 * bytes / 2 : 0;
  const int64_t half = (Capacity(RegionUse::kCalls) + Capacity(RegionUse::kArrays)) / 2;
  std::erase_if(retired_, [](const std::weak_ptr<Entry>& entry) { return entry.expired(); });
  if (held > std::max(half, last_two) || retired_.size() >= kMaxRetiredRegions) return results;

  ByteRange rest = std::exchange(block.owned_, {}).front();
  for (size_t i = 0; i < parts.size(); ++i) {
    // A result also takes the padding that follows it, which is too short for any other block.
    const int64_t padded = RoundUp(parts[i].end, RangeAllocator::kAlignment);
    const int64_t end = i + 1 < parts.size() ? std::min(padded, parts[i + 1].begin) : padded;
    const ByteRange range{block.offset_ + parts[i].begin, block.offset_ + end};
    if (rest.begin < range.begin) block.owned_.push_back({rest.begin, range.begin});
    rest.begin = range.end;
    results.push_back(std::make_shared<Block>(shared_from_this(), block.entry_, range,
                                              parts[i].end - parts[i].begin));
    results.back()->is_result_ = true;
  }
  if (rest.begin < rest.end) block.owned_.push_back(rest);
  block.entry_->held_bytes += bytes;
  return results;
}

void SharedPool::NoteRefusal() {
  const std::scoped_lock lock(mutex_);
  refused_until_ = Clock::now() + kRefusalMemory;
}

void SharedPool::Retire(uint64_t region) {
  const std::scoped_lock lock(mutex_);
  RetireIf([&](const Entry& entry) { return entry.region.handle() == region; });
}

void SharedPool::RetireDisconnected() {
  const std::scoped_lock lock(mutex_);
  RetireIf([](const Entry& entry) { return entry.region.disconnected(); });
}

void SharedPool::RetireAll() {
  const std::scoped_lock lock(mutex_);
  RetireIf([](const Entry&) { return true; });
}

std::shared_ptr<SharedPool::Block> SharedPool::AllocateFromRegions(RegionUse use, int64_t bytes) {
  RetireIfForked();
  for (const auto& entry : entries_) {
    if (entry->use != use) continue;
    const std::optional<ByteRange> range = entry->region.Allocate(bytes);
    if (!range) continue;
    auto block = std::make_shared<Block>(shared_from_this(), entry, *range, bytes);
    if (use == RegionUse::kCalls) block->connection_ = entry->region.connection();
    return block;
  }
  return nullptr;
}

int64_t SharedPool::Capacity(RegionUse use) const {
  int64_t capacity = 0;
  for (const auto& entry : entries_) capacity += entry->use == use ? entry->region.size() : 0;
  return capacity;
}

bool SharedPool::HasCallInFlight() const {
  return std::ranges::any_of(
      entries_, [](const auto& entry) { return entry->region.connection().use_count() > 1; });
}

template <class Predicate>
size_t SharedPool::RetireIf(Predicate retires) {
  return std::erase_if(entries_, [&](const std::shared_ptr<Entry>& entry) {
    if (!retires(*entry)) return false;
    entry->region.Retire();
    entry->retired_at = Clock::now();
    retired_.push_back(entry);
    return true;
  });
}

void SharedPool::RetireIfForked() {
  const int64_t forks = ForksSoFar();
  if (std::exchange(forks_seen_, forks) == forks) return;
  RetireIf([](const Entry& entry) { return !entry.region.empty() || entry.region.inherited(); });
}

void SharedPool::StartUpkeep() {
  if (upkeep_process_ == getpid()) return;
  const bool started = RepeatInBackground(kUpkeepPeriod, [weak = weak_from_this()] {
    const std::shared_ptr<SharedPool> pool = weak.lock();
    return pool != nullptr && pool->Upkeep();
  });
  if (started) upkeep_process_ = getpid();
}

bool SharedPool::Upkeep() {
  const std::scoped_lock lock(mutex_);
  const Clock::time_point now = Clock::now();
  if (HasCallInFlight()) last_call_ = now;
  RetireIf([&](const Entry& entry) {
    // Results outlive their region's retirement at no cost, but arrays would have to be copied.
    const bool idle = entry.use == RegionUse::kCalls && now - last_call_ > idle_limit_;
    if (!idle && !(entry.region.empty() && now - entry.last_used > idle_limit_)) return false;
    pause_start_ = idle ? last_call_ : entry.last_used;
    return true;
  });

  bool watching = !entries_.empty();
  std::erase_if(retired_, [](const std::weak_ptr<Entry>& entry) { return entry.expired(); });
  for (const std::weak_ptr<Entry>& weak : retired_) {
    const std::shared_ptr<Entry> entry = weak.lock();
    if (entry == nullptr || now - entry->retired_at > kLongestAbandonedCall) continue;
    entry->region.Trim();
    watching = true;
  }
  if (!watching) upkeep_process_ = 0;
  return watching;
}

void SharedPool::AdaptIdleLimit() {
  if (!pause_start_) return;
  const Clock::duration pause = Clock::now() - *std::exchange(pause_start_, std::nullopt);
  const bool is_short = pause <= kLongestShortPause;
  // One short pause is not yet a loop.
  const bool in_loop = std::exchange(last_pause_was_short_, is_short) && is_short;
  idle_limit_ = in_loop ? 3 * pause / 2 : Clock::duration(kIdleLimit);
}

}  // namespace opwell::internal
