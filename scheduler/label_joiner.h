#pragma once

#include <cstdint>
#include <vector>

#include <absl/status/statusor.h>

#include "scheduler/job.h"

namespace opwelld {

// Makes an output's labels count on through a job, however its items were batched. It does nothing
// for an output that does not continue from another.
class LabelJoiner {
 public:
  // Once the job's outputs are bound, and before it is submitted.
  LabelJoiner(Job& job, int step, int output);

  // Once the job is done, on at most `threads` threads. Returns the last label.
  absl::StatusOr<int64_t> Join(int threads) const;

 private:
  Job& job_;
  int labels_slot_ = -1;
  int count_slot_ = -1;
  // For the counts, unless the caller asked for them.
  std::vector<int32_t> counts_;
};

}  // namespace opwelld
