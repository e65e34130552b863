#include "scheduler/label_joiner.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <span>
#include <tuple>
#include <utility>

#include "common/labels.h"
#include "scheduler/planner.h"

namespace opwelld {

LabelJoiner::LabelJoiner(Job& job, int step, int output) : job_(job) {
  const JobStep& slots = job.steps[step];
  const std::vector<opwell::OutputSchema>& outputs = slots.op->schema.outputs;
  if (output < 0 || outputs[output].continues_from.empty()) return;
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

absl::StatusOr<int64_t> LabelJoiner::Join(int threads) const {
  constexpr int64_t kBytesWorthAThread = 4 * kMiB;
  std::vector<std::pair<std::span<int32_t>, int64_t>> offsets;
  int64_t last = 0, bytes = 0;
  for (int item = 0; item < std::ssize(counts_); ++item) {
    if (!job_.item_statuses[item].ok()) continue;
    if (const Operand& labels = job_.operand(item, labels_slot_); last > 0) {
      offsets.emplace_back(
          std::span(reinterpret_cast<int32_t*>(labels.host), labels.bytes / sizeof(int32_t)), last);
      bytes += labels.bytes;
    }
    last += *reinterpret_cast<const int32_t*>(job_.operand(item, count_slot_).host);
  }
  OPWELL_RETURN_IF_ERROR(opwell::CheckLabelsFit(last));

  std::atomic<size_t> next = 0;
  const auto add_offsets = [&] {
    for (size_t i = next++; i < offsets.size(); i = next++) {
      std::apply(opwell::AddLabelOffset, offsets[i]);
    }
  };
  // A task that gets no thread is deferred and never runs. The futures wait for the other tasks.
  std::vector<std::future<void>> helpers;
  while (std::ssize(helpers) + 1 < std::min<int64_t>(threads, bytes / kBytesWorthAThread)) {
    helpers.push_back(std::async(std::launch::async | std::launch::deferred, add_offsets));
  }
  add_offsets();
  return last;
}

}  // namespace opwelld
