// Handles a Run call from request to response, independently of the transport.
#pragma once

#include <functional>
#include <list>
#include <string>

#include <absl/status/status.h>

#include "opwell/v1/opwell.pb.h"
#include "scheduler/label_joiner.h"
#include "server/backend.h"
#include "server/request_decoder.h"

namespace opwelld {

class RunHandler {
 public:
  using Done = std::function<void(const absl::Status&)>;
  // This is called before inline outputs of this size are allocated, and can refuse them.
  using ReserveReply = std::function<absl::Status(int64_t bytes)>;

  // Calls `done` exactly once, on any thread, and may run a small job first. The messages and this
  // handler must live until then.
  void Start(const Backend& backend, const v1::RunRequest& request, std::string client,
             Time deadline, v1::RunResponse& response, Done done,
             const ReserveReply& reserve_reply = nullptr);

  // This may be called at any time, even before Start.
  void Cancel() { job_.cancelled = true; }

  // A transport that has a pool fills in that and the inputs before Start, and sends the outputs.
  PooledTensors& pooled() { return pooled_; }

 private:
  // True if the job is admitted; false if `response` is already the answer.
  absl::StatusOr<bool> Prepare(const Backend& backend, const v1::RunRequest& request,
                               v1::RunResponse& response, const ReserveReply& reserve_reply);
  absl::Status Admit(const Backend& backend, const v1::RunRequest& request, int64_t output_bytes);
  absl::Status Conclude(const Backend& backend, v1::RunResponse& response) const;
  RequestRecord RecordOf(const v1::RunRequest& request, const v1::RunResponse& response,
                         const absl::Status& status) const;

  PooledTensors pooled_;
  DecodedRequest decoded_;
  Job job_;
  // One for each output.
  std::list<LabelJoiner> joiners_;
};

}  // namespace opwelld
