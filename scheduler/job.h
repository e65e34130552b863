// One request, planned: a chain of steps over a list of items.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "kernels/core/op.h"
#include "scheduler/clock.h"

namespace opwelld {

// A tensor of one item.
struct Operand {
  const TensorSpec* spec;
  int64_t bytes = 0;
  // The tensor's source or destination on the host. It is null for an output that stays on the
  // device.
  std::byte* host = nullptr;
  // Identifies the pinned range that `host` lies in, if any. No copy may span two ranges.
  const void* pinned_range = nullptr;
  // True if only a host stage reads the tensor.
  bool stays_on_host = false;
  // The tensor's place in a device region, where kernels use it directly. `host` is then null.
  std::byte* resident = nullptr;
};

// Every item of a job has the same row of operands: its input, then for each step the data
// arguments, the host stage's result, and the outputs. A JobStep holds a step's indices in that
// row.
struct JobStep {
  const OpDef* op;
  int input;
  int first_arg;
  int first_output;
  int end;
  // True if the caller, or a step other than the next, needs the step's result.
  bool is_kept = false;
};

// What one step does for one item.
struct ItemStep {
  // The plan to launch. It has no kernel if an earlier step's launch covers this step.
  const Plan* plan = nullptr;
  // The step's plan before any fusion, or null if the item skips the step.
  const Plan* unfused = nullptr;
  // The number of following steps that the launch covers. It writes the outputs of the last.
  int later_steps = 0;
};

struct ItemCost {
  // The bytes copied to and from the host.
  int64_t moved_bytes = 0;
  // The most device memory that the item uses, and the part of that which is in device regions.
  int64_t device_bytes = 0;
  int64_t resident_bytes = 0;
  int64_t scratch_bytes = 0;
  // The results that the item's host stages may produce.
  int64_t staged_bytes = 0;
  // The largest Plan::host_scratch_bytes of its steps.
  int64_t host_scratch_bytes = 0;
  // The size of the item's work for admission, except for its outputs and Job::held_bytes.
  int64_t queued_bytes = 0;
  // The sum of its steps' Plan::work.
  int64_t work = 0;

  // The most memory that a lane needs for the item.
  int64_t arena_bytes() const { return device_bytes - resident_bytes; }
};

// The most Plan::work in a batch of several items, and between two checks for cancellation in a
// chain. It takes a CPU core about a second.
inline constexpr int64_t kBatchWork = int64_t{1} << 33;

// Device memory that an operand may take beyond its size, to be aligned.
inline constexpr int64_t kOperandPadding = 256;

inline constexpr int kAnyDevice = -1;

struct Job {
  // From the planner:
  int item_count = 0;
  // If not zero, the job must not run: its host stages need so much memory that only this many
  // items fit.
  int fitting_items = 0;
  // The most host memory that the scheduler allocates for the job: its plans and records, its host
  // stages' results, one host stage's working memory, and its CPU kernels' buffers.
  int64_t held_bytes = 0;
  std::vector<JobStep> steps;
  // The operands, one row for each item. An empty job still has one row, which gives its outputs
  // their shapes.
  std::vector<Operand> operands;
  std::vector<ItemStep> item_steps;
  std::vector<ItemCost> costs;
  // An item that has failed takes no further step. Only the thread that holds an item touches it.
  std::vector<absl::Status> item_statuses;
  // What each item's host stages passed to HostContext::Warn. It is as long as item_statuses.
  std::vector<std::vector<std::string>> item_warnings;
  // Jobs with the same key are likely to share launches. Any jobs can share a batch.
  size_t batch_key = 0;
  // True if any of the job's kernels has KernelDef::wants_large_batches.
  bool wants_large_batches = false;
  std::deque<Plan> plan_storage;
  std::vector<std::unique_ptr<std::byte[]>> staged_storage;

  // From the submitter:
  std::string client;
  // The index of the device that holds the job's resident operands, which alone may run it.
  int device = kAnyDevice;
  Time deadline = Time::max();
  // This may be set at any time. Steps that have not started are then skipped, and long ones stop.
  std::atomic<bool> cancelled = false;

  // The scheduler fills this in, and it is valid once the job is done:
  struct Progress {
    // Not OK if the job as a whole failed. The contents of its outputs are then undefined.
    absl::Status status;
    // `staged` is when the host stages that precede the first launch had ended.
    Time submitted, staged, started, finished;
    // The number of items in the largest batch that this job was part of.
    int batch_size = 0;
    int items_left = 0;
    int64_t admitted_bytes = 0;
    // Set once a batch of the job has been interrupted or has failed. It then shares no batch.
    bool runs_alone = false;
    // Set if the job's batches are expected to be long, or one has been.
    bool is_long = false;
    std::function<void()> done;
  } progress;
  // Only the HostStagePool touches this: whether a stage is using the job's own working memory.
  bool uses_host_scratch = false;

  Operand& operand(int item, int slot) { return operands[Index(item, steps.back().end, slot)]; }
  const ItemStep& item_step(int item, int step) const {
    return item_steps[Index(item, steps.size(), step)];
  }
  const Plan& plan(int item, int step) const { return *item_step(item, step).plan; }

  bool NeedsHostStage(int item) const {
    for (int step = 0; step < std::ssize(steps) && item_statuses[item].ok(); ++step) {
      if (plan(item, step).host_stage) return true;
    }
    return false;
  }

  // Returns an error if the job is cancelled or its deadline has passed.
  absl::Status CheckWanted(Time now) const {
    if (cancelled) return absl::CancelledError("the caller cancelled the request");
    if (now >= deadline) return absl::DeadlineExceededError("the deadline passed in the daemon");
    return absl::OkStatus();
  }

 private:
  static size_t Index(size_t row, size_t width, size_t column) { return row * width + column; }
};

// Items [begin, end) of a job.
struct Piece {
  Job* job;
  int begin, end;

  int64_t MovedBytes() const {
    int64_t bytes = 0;
    for (int item = begin; item < end; ++item) bytes += job->costs[item].moved_bytes;
    return bytes;
  }
  int64_t ArenaBytes() const {
    int64_t bytes = 0;
    for (int item = begin; item < end; ++item) bytes += job->costs[item].arena_bytes();
    return bytes;
  }
};

}  // namespace opwelld
