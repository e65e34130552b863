#include "common/labels.h"

#include "common/status.h"

namespace opwell {

void RaiseLabels(std::span<int32_t> labels, int64_t earlier) {
  if (earlier == 0) return;
  // Unsigned, since the labels may be in memory that a caller can change.
  const auto offset = static_cast<uint32_t>(earlier);
  for (int32_t& label : labels) label = static_cast<int32_t>(label + (label != 0 ? offset : 0));
}

absl::Status CheckLabelsFit(int64_t count) {
  if (count <= INT32_MAX) return absl::OkStatus();
  return Invalid("the batch has ", count, " labels, and int32 holds ", INT32_MAX);
}

}  // namespace opwell
