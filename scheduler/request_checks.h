// Checks a request against its ops' schemas and the daemon's limits.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include <absl/status/statusor.h>

#include "scheduler/planner.h"

namespace opwelld {

int64_t CountItems(const HostTensors& batches);

absl::Status CheckStepCount(int64_t steps);
// Checks all that does not depend on an item's shape or values.
absl::Status CheckRequest(const JobRequest& request);

// These check one item of one step.
absl::Status CheckInput(const OpSchema& schema, const TensorSpec& input);
absl::Status CheckIntegers(const ArgSchema& schema, std::span<const double> numbers);
// `what` names the tensor in an error.
absl::StatusOr<int64_t> BytesOfItemTensor(const TensorSpec& spec, const std::string& what);

}  // namespace opwelld
