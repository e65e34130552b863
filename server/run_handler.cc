#include "server/run_handler.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include <absl/strings/str_join.h>

#include "proto/convert.h"
#include "server/output_layout.h"

namespace opwelld {
namespace {

// Leaves room in the message for every item to have an error.
constexpr int64_t kMaxInlineOutputBytes = opwell::kMaxMessageBytes - 128 * kMiB;

void Describe(int64_t item, const absl::Status& status, v1::ItemError& error) {
  error.set_item(item);
  error.set_code(status.raw_code());
  error.set_message(std::string(status.message()));
}

}  // namespace

void RunHandler::Start(const Backend& backend, const v1::RunRequest& request, std::string client,
                       Time deadline, v1::RunResponse& response, Done done,
                       const ReserveReply& reserve_reply) {
  RefusalCache* refusals = backend.refusals;
  if (const auto again = refusals != nullptr ? refusals->Find(client, request) : std::nullopt) {
    backend.metrics.Count({again->op, again->status.code()});
    return done(again->status);
  }
  job_.client = std::move(client);
  job_.deadline = deadline;
  const absl::StatusOr<bool> admitted =
      UnlessOutOfMemory([&] { return Prepare(backend, request, response, reserve_reply); });
  if (admitted.ok() && !*admitted) return done(absl::OkStatus());
  const auto finish = [&, this, done = std::move(done)](const absl::Status& status) {
    backend.metrics.Count(RecordOf(request, response, status));
    done(status);
  };
  if (job_.progress.admitted_bytes == 0) return finish(admitted.status());
  // Only the scheduler can release an admitted job's share of the queue.
  job_.progress.status = admitted.status();
  if (!admitted.ok()) Cancel();
  backend.scheduler.SubmitOrRun(job_, [this, &backend, &response, finish] {
    if (backend.refusals != nullptr) backend.refusals->Forget();
    finish(UnlessOutOfMemory([&] { return Conclude(backend, response); }));
  });
}

RequestRecord RunHandler::RecordOf(const v1::RunRequest& request, const v1::RunResponse& response,
                                   const absl::Status& status) const {
  RequestRecord record{decoded_.job.steps.empty() ? nullptr : decoded_.job.steps[0].op,
                       status.code()};
  if (!status.ok()) return record;
  record.items = job_.item_count;
  record.failed_items = response.errors_size();
  for (int item = 0; item < job_.item_count && record.op->reads_input_on_host; ++item) {
    if (!job_.item_statuses[item].ok()) continue;
    ++(job_.plan(item, 0).host_stage ? record.decoded_on_host : record.decoded_on_gpu);
  }
  record.queue_seconds = static_cast<double>(response.queue_nanoseconds()) / 1e9;
  record.run_seconds = static_cast<double>(response.run_nanoseconds()) / 1e9;
  record.host_stage_seconds =
      std::chrono::duration<double>(job_.progress.staged - job_.progress.submitted).count();
  const auto is_resident = [&](const v1::Slice& slice) {
    return std::ranges::any_of(decoded_.regions, [&](const SharedRegion& region) {
      return region->handle == slice.region() && region->device != kAnyDevice;
    });
  };
  const auto add = [&](const auto& tensors) {
    for (const v1::Tensor& tensor : tensors) {
      (is_resident(tensor.slice()) ? record.resident_bytes : record.shared_bytes) +=
          tensor.slice().size();
      record.inline_bytes += std::ssize(tensor.data());
    }
  };
  add(request.inputs());
  for (const v1::Step& step : request.steps()) {
    for (const auto& arg : step.args()) add(arg.second.tensors());
  }
  for (const v1::TensorList& output : response.outputs()) add(output.tensors());
  for (const PooledData* pooled : {&pooled_.inputs, &pooled_.outputs}) {
    for (const std::span<std::byte> data : pooled->tensors) record.inline_bytes += std::ssize(data);
  }
  return record;
}

absl::StatusOr<bool> RunHandler::Prepare(const Backend& backend, const v1::RunRequest& request,
                                         v1::RunResponse& response,
                                         const ReserveReply& reserve_reply) {
  OPWELL_ASSIGN_OR_RETURN(decoded_,
                          DecodeRequest(request, backend.ops, backend.regions, pooled_.inputs));
  decoded_.job.device = &backend.device;
  job_.device = decoded_.device;
  OPWELL_RETURN_IF_ERROR(PlanJob(decoded_.job, backend.scheduler.plan_limits(), job_));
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
  const int64_t needed = decoded_.output_space ? layout.space_bytes() : layout.inline_bytes();
  if (decoded_.output_space ? needed > decoded_.output_space->size
                            : may_be_cut && needed > request.inline_output_limit()) {
    response.set_output_space_needed(needed);
    return false;
  }
  if (layout.inline_bytes() > kMaxInlineOutputBytes) {
    return Invalid("the outputs come to ", BytesText(layout.inline_bytes()), ", over the limit of ",
                   BytesText(kMaxInlineOutputBytes),
                   " for one response; send fewer items, or use shared memory");
  }
  if (layout.inline_bytes() > 0 && reserve_reply)
    OPWELL_RETURN_IF_ERROR(reserve_reply(layout.inline_bytes()));
  OPWELL_RETURN_IF_ERROR(Admit(backend, request, layout.space_bytes() + layout.inline_bytes()));
  layout.Bind(response, pooled_);
  for (const auto [step, index] : decoded_.outputs) joiners_.emplace_back(job_, step, index);
  return true;
}

absl::Status RunHandler::Admit(const Backend& backend, const v1::RunRequest& request,
                               int64_t output_bytes) {
  if (backend.refusals == nullptr) return backend.scheduler.Admit(job_, output_bytes);
  const uint64_t generation = backend.refusals->generation();
  absl::Status status = backend.scheduler.Admit(job_, output_bytes);
  if (absl::IsResourceExhausted(status)) {
    backend.refusals->Add(generation, job_.client, request, {status, job_.steps[0].op});
  }
  return status;
}

absl::Status RunHandler::Conclude(const Backend& backend, v1::RunResponse& response) const {
  const Job::Progress& progress = job_.progress;
  OPWELL_RETURN_IF_ERROR(progress.status);
  for (int item = 0; item < job_.item_count; ++item) {
    const absl::Status& status = job_.item_statuses[item];
    const int64_t index = decoded_.job.first_item + item;
    if (!status.ok()) {
      if (!decoded_.job.partial_results) return Within(status, "item ", index);
      Describe(index, status, *response.add_errors());
    } else if (const std::vector<std::string>& warnings = job_.item_warnings[item];
               !warnings.empty()) {
      // Only a chain's first step reads a file.
      const absl::Status damage = absl::DataLossError(absl::StrJoin(warnings, "; "));
      Describe(index, Within(damage, job_.steps[0].op->schema.name), *response.add_warnings());
    }
  }
  for (const LabelJoiner& joiner : joiners_) {
    OPWELL_ASSIGN_OR_RETURN(const int64_t last_label,
                            joiner.Join(backend.scheduler.host_threads()));
    response.add_last_labels(last_label);
  }
  using std::chrono::nanoseconds;
  response.set_queue_nanoseconds(nanoseconds(progress.started - progress.submitted).count());
  response.set_run_nanoseconds(nanoseconds(progress.finished - progress.started).count());
  response.set_batch_size(progress.batch_size);
  return absl::OkStatus();
}

}  // namespace opwelld
