#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/inlined_vector.h>
#include <absl/status/status.h>

#include "scheduler/job.h"

namespace opwelld {

// A batch stops growing at any of these limits or at kBatchWork, but always has at least one item.
struct BatchLimits {
  int64_t moved_bytes;
  int64_t device_bytes;
  int items;
};

// A large batch may transfer this many times the bytes of a normal batch.
inline constexpr int64_t kLargeBatchFactor = 16;

struct Batch {
  std::vector<Piece> pieces;
  int items = 0;
  bool is_large = false;
  // As Job::Progress::is_long.
  bool is_long = false;
  // As Job::device.
  int device = kAnyDevice;
};

// The kinds of batch that may start, besides normal ones.
struct AllowedBatches {
  struct OnDevice {
    bool any, large, long_running;
  };

  bool large = true;
  bool long_running = true;
  // Further limits for the jobs that only one device may run, by device. If it is empty, there are
  // none.
  absl::InlinedVector<OnDevice, 8> on_device;
};

// The rest of a job that will not run.
struct Dropped {
  Piece piece;
  absl::Status why;
};

// Decides what runs next. It adds no delay: batches form from whatever is waiting.
//
// The client that has been served the fewest bytes goes first, with its oldest job. Jobs with the
// same key fill the batch, from clients in that same order. A client earns no credit while idle.
// The class is not thread-safe, and never reads the clock itself.
class Batcher {
 public:
  explicit Batcher(BatchLimits limits) : limits_(limits) {}

  // The piece has at least one item. It shares batches only with pieces that agree on `is_large`,
  // on Job::Progress::is_long and on Job::device.
  void Add(const Piece& piece, bool is_large = false);
  bool empty() const { return !HasWork({}); }
  bool HasWork(const AllowedBatches& allowed) const;

  // Jobs that are found cancelled or expired go to `dropped`; the batch may then be empty.
  Batch Next(Time now, std::vector<Dropped>& dropped, const AllowedBatches& allowed = {});
  // Moves every job that is cancelled or expired to `dropped`.
  void DropUnwanted(Time now, std::vector<Dropped>& dropped);
  void DropAll(const absl::Status& why, std::vector<Dropped>& dropped);

 private:
  struct Key {
    bool is_large;
    bool is_long;
    int device;
    size_t kernels;
    // The job's address if it shares no batch, and otherwise zero.
    uintptr_t lone_job;

    bool IsAmong(const AllowedBatches& allowed) const;
    Key kind() const { return {is_large, is_long, device}; }
    auto operator<=>(const Key&) const = default;
  };
  struct Waiting {
    Piece rest;
    uint64_t arrival;
  };
  using Queue = std::deque<Waiting>;
  struct Client {
    int64_t served = 0;
    // No queue in the map is empty.
    std::map<Key, Queue> queues;

    std::optional<Key> OldestKey(const AllowedBatches& allowed) const;
  };
  struct Filling;

  template <class Predicate>
  Client* LeastServed(Predicate is_eligible);
  // Moves items of the client's first job with the key into the batch. Returns false once the batch
  // is full.
  bool TakeFrom(Client& client, Key key, Filling& filling);

  BatchLimits limits_;
  std::map<std::string, Client> clients_;
  // The bytes that the first client of the last batch had been served. New clients start at this
  // count.
  int64_t front_ = 0;
  uint64_t arrivals_ = 0;
  // The number of waiting pieces for each Key::kind.
  std::map<Key, int64_t> waiting_;
};

}  // namespace opwelld
