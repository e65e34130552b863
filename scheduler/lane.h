#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <absl/status/status.h>

#include "kernels/core/device.h"
#include "scheduler/arena.h"
#include "scheduler/batch_watch.h"
#include "scheduler/job.h"

namespace opwelld {

// Takes one batch at a time through a stream: upload, rounds of launches, download. Copies
// overlap compute because a device has several lanes.
class Lane {
 public:
  Lane(const DeviceInfo& device, Arena& arena, std::unique_ptr<Stream> stream)
      : in_place_(device.shares_host_memory), arena_(arena), stream_(std::move(stream)) {}

  // A returned error is the whole batch's, and is ABORTED if `watch` stopped it. The items are then
  // as they were, and can run again. An item's own error goes to its status, and its outputs become
  // zeros. Each item that a kernel declines is added to `declined`. The phases are timed only if
  // `seconds` is not null.
  absl::Status Run(std::span<const Piece> pieces, BatchWatch& watch, std::vector<Piece>& declined,
                   PhaseSeconds* seconds);

 private:
  // An item that has not failed.
  struct Row {
    Job* job;
    int item;
    // The index of the item's first operand in views_ and offsets_.
    size_t first;
    int64_t scratch_offset;
    // The step that the item takes in the current round.
    int step = -1;

    const Plan& plan() const { return job->plan(item, step); }
    bool failed() const { return !job->item_statuses[item].ok(); }
  };

  template <class Visit>
  void ForEachOperand(Visit visit);

  absl::Status RunPhases(std::span<const Piece> pieces, std::byte* memory, bool timed);
  void CollectRows(std::span<const Piece> pieces);
  // Gives everything an offset, and returns the bytes needed.
  int64_t LayOut();
  void Transfer(bool upload);
  // Moves each row to its next step that needs a launch. Returns false if no row has one.
  bool HasStepsLeft();
  // Runs every row's current step, with one launch for each kernel and variant. Rows that skip
  // different steps of a chain therefore still share launches.
  absl::Status RunRound(std::byte* memory);
  // Waits for the steps so far if they are long, so that the rest of the chain can be called off.
  absl::Status PauseIfLong();
  absl::Status ReadFailures(std::byte* flags);
  void CollectDeclined(std::vector<Piece>& declined);

  bool in_place_;
  Arena& arena_;
  std::unique_ptr<Stream> stream_;

  // The current batch. These are members so that their storage is reused.
  std::vector<Row> rows_;
  std::vector<int64_t> offsets_;
  std::vector<TensorView> views_;
  std::vector<Copy> copies_;
  std::vector<size_t> order_;
  std::vector<TensorView> inputs_;
  std::vector<Item> items_;
  // Item::failed for each row. Failures are read after their step, and declines with the outputs.
  // There are no decline flags unless a kernel may set one.
  std::vector<int32_t> flags_, decline_flags_;
  int64_t flags_offset_ = 0, decline_flags_offset_ = 0;
  int64_t table_offset_ = 0;
  Interrupt interrupt_;
  // The Plan::work that has been enqueued since the last pause.
  int64_t enqueued_work_ = 0;
};

}  // namespace opwelld
