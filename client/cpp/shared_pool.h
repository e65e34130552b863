// The client's share of the daemon's shared memory.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "client/cpp/channel.h"
#include "client/cpp/region.h"

namespace opwell::internal {

struct RegionPlace {
  uint64_t region;
  int64_t offset;
  RegionConnection connection;
};

// The caller's arrays have regions of their own, to which the daemon never writes. They therefore
// stay zero-copy when an abandoned call, or an idle client, retires the regions of calls.
enum class RegionUse { kCalls, kArrays };

// Requests regions as they are needed, allocates blocks from them, and retires them when they go
// unused. A retired region is returned to the daemon and never allocated from again, but stays
// mapped for its existing blocks. Thread-safe.
class SharedPool : public std::enable_shared_from_this<SharedPool> {
  struct Entry;

 public:
  class Block {
   public:
    Block(std::shared_ptr<SharedPool> pool, std::shared_ptr<Entry> entry, ByteRange range,
          int64_t size);
    Block(const Block&) = delete;
    Block& operator=(const Block&) = delete;
    ~Block();

    // For the blocks of calls only.
    RegionPlace place() const;
    std::byte* data() const;
    int64_t size() const { return size_; }

   private:
    friend SharedPool;
    std::shared_ptr<SharedPool> pool_;
    std::shared_ptr<Entry> entry_;
    int64_t offset_, size_;
    // The parts of the region that the destructor frees.
    std::vector<ByteRange> owned_;
    RegionConnection connection_;
    int64_t forks_before_;
    bool is_result_ = false;
  };

  explicit SharedPool(std::string side_socket_path);

  absl::StatusOr<std::shared_ptr<Block>> Allocate(RegionUse use, int64_t bytes, Deadline deadline);
  // Where the bytes lie, if in a region that is not retired.
  std::optional<RegionPlace> Locate(const std::byte* data, int64_t bytes);

  // Moves each of a call's results into a block of its own, without copying. `parts` are ascending,
  // disjoint ranges of `block`. Returns nothing if the results must be copied out instead, so that
  // callers that hold many results leave the pool enough free space.
  std::vector<std::shared_ptr<Block>> TryHold(Block& block, std::span<const ByteRange> parts);

  // Call this when the daemon has refused a call because it is full. More memory would only hold
  // more calls for it to refuse, so for a while Allocate first waits for a call to free its block.
  void NoteRefusal();

  void Retire(uint64_t region);
  void RetireDisconnected();
  void RetireAll();

 private:
  using Clock = std::chrono::steady_clock;

  std::shared_ptr<Block> AllocateFromRegions(RegionUse use, int64_t bytes);
  int64_t Capacity(RegionUse use) const;
  bool HasCallInFlight() const;
  // Returns the number of regions that it retired.
  template <class Predicate>
  size_t RetireIf(Predicate retires);
  // A child shares the pages of results that were held at the fork, so they must not be reused.
  void RetireIfForked();

  void StartUpkeep();
  // Retires unused regions. Returns false when there is nothing left to watch.
  bool Upkeep();
  // Lengthens the idle limit for a caller that keeps needing a region soon after it was retired.
  void AdaptIdleLimit();

  const std::string side_socket_path_;
  // Held while waiting for the daemon, so that threads do not each ask for a region.
  std::timed_mutex growing_;
  std::mutex mutex_;
  std::condition_variable block_freed_;
  Clock::time_point refused_until_;
  std::vector<std::shared_ptr<Entry>> entries_;
  std::vector<std::weak_ptr<Entry>> retired_;
  // True if the daemon last granted the whole preferred size, which was more than the minimum. The
  // daemon then has plenty of memory left.
  bool daemon_has_spare_memory_ = false;
  int64_t forks_seen_;

  // The process in which the upkeep thread runs, or 0 if none does.
  pid_t upkeep_process_ = 0;
  Clock::duration idle_limit_;
  Clock::time_point last_call_;
  // The start of the pause for which a region was retired, until the next region is requested.
  std::optional<Clock::time_point> pause_start_;
  bool last_pause_was_short_ = false;
};

}  // namespace opwell::internal
