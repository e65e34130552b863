// Labels that count on from one part of a batch to the next.
#pragma once

#include <cstdint>
#include <span>

#include <absl/status/status.h>

namespace opwell {

// Adds `earlier` to every label but zero.
void RaiseLabels(std::span<int32_t> labels, int64_t earlier);

absl::Status CheckLabelsFit(int64_t count);

}  // namespace opwell
