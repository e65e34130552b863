// A Run call from request to response, whatever carries them.
#pragma once

#include <functional>
#include <list>
#include <string>

#include <absl/status/status.h>

#include "kernels/core/op.h"
#include "opwell/v1/opwell.pb.h"
#include "scheduler/label_joiner.h"
#include "scheduler/scheduler.h"
#include "server/regions.h"
#include "server/request_decoder.h"

namespace opwelld {

// What the services answer from.
struct Backend {
  const OpList& ops;
  const RegionTable& regions;
  Scheduler& scheduler;
  // Any of the scheduler's, which are all of one kind.
  Device& device;
};

class RunHandler {
 public:
  using Done = std::function<void(const absl::Status&)>;

  // Calls `done` exactly once, on any thread, and may run a small job first. The messages and this
  // handler must live until then.
  void Start(const Backend& backend, const v1::RunRequest& request, std::string client,
             Time deadline, v1::RunResponse& response, Done done);

  // At any time, even before Start.
  void Cancel() { job_.cancelled = true; }

 private:
  // True if the job is admitted; false if `response` is already the answer.
  absl::StatusOr<bool> Prepare(const Backend& backend, const v1::RunRequest& request,
                               v1::RunResponse& response);
  absl::Status Conclude(v1::RunResponse& response) const;

  DecodedRequest decoded_;
  Job job_;
  // One for each output.
  std::list<LabelJoiner> joiners_;
};

}  // namespace opwelld
