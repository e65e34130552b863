// Checks a request against its ops, and lays it out as a Job.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <absl/status/status.h>

#include "kernels/core/op.h"
#include "scheduler/job.h"

namespace opwelld {

inline constexpr int64_t kMaxSteps = 256;
// The limit on a request's items times its steps.
inline constexpr int64_t kMaxPlans = 1 << 18;
inline constexpr int64_t kMaxParameterValues = 1 << 16;

// Items of one type and shape, one after another in host memory or in a device region.
struct HostBatch {
  TensorSpec item;
  int64_t count;
  int64_t item_bytes;
  const std::byte* data;
  const void* pinned_range;
  // True if `data` is in a device region, which the host cannot read.
  bool is_resident = false;
};
using HostTensors = std::vector<HostBatch>;

struct StepRequest {
  const OpDef* op;
  Attrs attrs;
  // The arguments, in the schema's order. An entry is empty if that argument was not given.
  std::vector<HostTensors> args;
  // True if the caller asked for one of this step's outputs. The step is then not fused with the
  // next.
  bool is_wanted = false;
  // A scalar for each item, or one for all, that is zero if the item skips the step. May be empty.
  HostTensors when;
  // The step whose first output is this one's input, or -1 for the request's input. The default is
  // the previous step.
  std::optional<int64_t> from_step;
};

struct JobRequest {
  HostTensors inputs;
  std::vector<StepRequest> steps;
  // If false, the first item that cannot be planned fails the whole request.
  bool partial_results = false;
  // The index that error messages give the first item.
  int64_t first_item = 0;
  // The caller can send fewer items at a time; see Job::fitting_items.
  bool may_be_cut = false;
  // As PlanRequest::device.
  Device* device = nullptr;
  // The op that copies its input, for an item that skips a step. Needed if any step has `when`.
  const OpDef* identity = nullptr;
};

struct PlanLimits {
  // The most device memory for one item.
  int64_t device_bytes;
  // The value of --queue-memory.
  int64_t queue_bytes;
  // The most threads that run CPU kernels at once, or zero on a GPU.
  int cpu_threads;
};

// Fills the planner's part of `job`, which then points into `request`. No output has host memory
// yet. An item that cannot be planned gets an error status and empty operands.
absl::Status PlanJob(const JobRequest& request, const PlanLimits& limits, Job& job);

// Plans the item's first step again, with its kernel's fallback.
void UseFallback(Job& job, int item);

// Sets `host` as the destination of one of the item's outputs.
void BindOutput(Job& job, int item, int slot, std::byte* host, const void* pinned_range);
// The same for a place in a device region.
void BindResidentOutput(Job& job, int item, int slot, std::byte* resident);

}  // namespace opwelld
