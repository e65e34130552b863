#include "scheduler/label_joiner.h"

#include <algorithm>

#include "common/labels.h"
#include "scheduler/planner.h"

namespace opwelld {

LabelJoiner::LabelJoiner(Job& job, int step, int output) : job_(job) {
  const JobStep& slots = job.steps[step];
  const std::vector<opwell::OutputSchema>& outputs = slots.op->schema.outputs;
  if (outputs[output].continues_from.empty()) return;
  const auto count =
      std::ranges::find(outputs, outputs[output].continues_from, &opwell::OutputSchema::name);
  labels_slot_ = slots.first_output + output;
  count_slot_ = slots.first_output + static_cast<int>(count - outputs.begin());
  counts_.resize(job.item_count);
  for (int item = 0; item < job.item_count; ++item) {
    if (job.operand(item, count_slot_).host != nullptr) continue;
    BindOutput(job, item, count_slot_, reinterpret_cast<std::byte*>(&counts_[item]), nullptr);
  }
}

absl::StatusOr<int64_t> LabelJoiner::Join() const {
  int64_t last = 0;
  for (int item = 0; item < std::ssize(counts_); ++item) {
    if (!job_.item_statuses[item].ok()) continue;
    const Operand& labels = job_.operand(item, labels_slot_);
    opwell::RaiseLabels({reinterpret_cast<int32_t*>(labels.host), labels.bytes / sizeof(int32_t)},
                        last);
    last += *reinterpret_cast<const int32_t*>(job_.operand(item, count_slot_).host);
  }
  OPWELL_RETURN_IF_ERROR(opwell::CheckLabelsFit(last));
  return last;
}

}  // namespace opwelld
