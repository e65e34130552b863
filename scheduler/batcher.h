#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "scheduler/job.h"

namespace opwelld {

// A batch stops growing at any of these, but always has one item.
struct BatchLimits {
  int64_t moved_bytes;
  int64_t device_bytes;
  int items;
};

struct Batch {
  std::vector<Piece> pieces;
  int items = 0;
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
// Not thread-safe, and knows the time only when told.
class Batcher {
 public:
  explicit Batcher(BatchLimits limits) : limits_(limits) {}

  // The job has at least one item.
  void Add(Job& job);
  bool empty() const { return waiting_ == 0; }

  // Jobs that are found cancelled or expired go to `dropped`; the batch may then be empty.
  Batch Next(Time now, std::vector<Dropped>& dropped);
  void DropAll(const absl::Status& why, std::vector<Dropped>& dropped);

 private:
  struct Waiting {
    Job* job;
    int next_item;
    uint64_t arrival;
  };
  using Queue = std::deque<Waiting>;
  struct Client {
    int64_t served = 0;
    // By batch key; none is empty.
    std::map<size_t, Queue> queues;
  };
  struct Filling;

  Client* LeastServed(const size_t* with_key);
  // Moves items of the client's first job with the key into the batch. False once that is full.
  bool TakeFrom(Client& client, size_t key, Filling& filling);

  BatchLimits limits_;
  std::map<std::string, Client> clients_;
  // What the client at the head of the last batch had been served. Newcomers start here.
  int64_t front_ = 0;
  uint64_t arrivals_ = 0;
  int64_t waiting_ = 0;
};

}  // namespace opwelld
