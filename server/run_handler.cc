#include "server/run_handler.h"

#include <chrono>
#include <utility>

#include "proto/convert.h"
#include "server/output_layout.h"

namespace opwelld {
namespace {

// Leaves room in the message for every item to have an error.
constexpr int64_t kMaxInlineOutputBytes = opwell::kMaxMessageBytes - 128 * kMiB;

}  // namespace

void RunHandler::Start(const Backend& backend, const v1::RunRequest& request, std::string client,
                       Time deadline, v1::RunResponse& response, Done done) {
  job_.client = std::move(client);
  job_.deadline = deadline;
  const absl::StatusOr<bool> admitted = Prepare(backend, request, response);
  if (!admitted.ok() || !*admitted) return done(admitted.status());
  backend.scheduler.SubmitOrRun(
      job_, [this, &response, done = std::move(done)] { done(Conclude(response)); });
}

absl::StatusOr<bool> RunHandler::Prepare(const Backend& backend, const v1::RunRequest& request,
                                         v1::RunResponse& response) {
  OPWELL_ASSIGN_OR_RETURN(decoded_, DecodeRequest(request, backend.ops, backend.regions));
  OPWELL_RETURN_IF_ERROR(PlanJob(decoded_.job, backend.scheduler.max_item_bytes(), job_));
  if (job_.fitting_items > 0) {
    response.set_fitting_items(job_.fitting_items);
    return false;
  }
  for (const Plan& plan : job_.plan_storage) {
    if (plan.kernel->library == nullptr) continue;
    OPWELL_RETURN_IF_ERROR(backend.device.LoadLibrary(plan.kernel->library));
  }
  const OutputLayout layout(decoded_, job_);
  const bool may_be_cut = request.inline_output_limit() > 0 && job_.item_count > 1;
  if (decoded_.output_space ? layout.bytes() > decoded_.output_space->size
                            : may_be_cut && layout.bytes() > request.inline_output_limit()) {
    response.set_output_space_needed(layout.bytes());
    return false;
  }
  if (!decoded_.output_space && layout.bytes() > kMaxInlineOutputBytes) {
    return Invalid("the outputs come to ", BytesText(layout.bytes()), ", over the limit of ",
                   BytesText(kMaxInlineOutputBytes),
                   " for one response; send fewer items, or use shared memory");
  }
  OPWELL_RETURN_IF_ERROR(backend.scheduler.Admit(job_, layout.bytes()));
  layout.Bind(response);
  for (const auto [step, index] : decoded_.outputs) joiners_.emplace_back(job_, step, index);
  return true;
}

absl::Status RunHandler::Conclude(v1::RunResponse& response) const {
  const Job::Progress& progress = job_.progress;
  OPWELL_RETURN_IF_ERROR(progress.status);
  for (int item = 0; item < job_.item_count; ++item) {
    const absl::Status& status = job_.item_statuses[item];
    if (status.ok()) continue;
    const int64_t index = decoded_.job.first_item + item;
    if (!decoded_.job.partial_results) return Within(status, "item ", index);
    v1::ItemError& error = *response.add_errors();
    error.set_item(index);
    error.set_code(status.raw_code());
    error.set_message(std::string(status.message()));
  }
  for (const LabelJoiner& joiner : joiners_) {
    OPWELL_ASSIGN_OR_RETURN(const int64_t last_label, joiner.Join());
    response.add_last_labels(last_label);
  }
  using std::chrono::nanoseconds;
  response.set_queue_nanoseconds(nanoseconds(progress.started - progress.submitted).count());
  response.set_run_nanoseconds(nanoseconds(progress.finished - progress.started).count());
  response.set_batch_size(progress.batch_size);
  return absl::OkStatus();
}

}  // namespace opwelld
