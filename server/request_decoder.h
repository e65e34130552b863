// Validates an untrusted RunRequest, and converts it to the planner's input.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <absl/status/statusor.h>

#include "kernels/core/op.h"
#include "opwell/v1/opwell.pb.h"
#include "scheduler/planner.h"
#include "server/regions.h"
#include "server/tensor_pool.h"

namespace opwelld {

namespace v1 = opwell::v1;

// A checked slice.
struct RegionSlice {
  const Region* region;
  int64_t offset, size;

  std::byte* data() const { return region->memory.get() + offset; }
  bool is_resident() const { return region->device != kAnyDevice; }
};

struct SelectedOutput {
  // The `index` of the output that the server computes from the step's plans.
  static constexpr int kGeometry = -1;

  int step, index;

  bool operator==(const SelectedOutput&) const = default;
};

// Points into the message that it came from.
struct DecodedRequest {
  JobRequest job;
  std::vector<SelectedOutput> outputs;
  std::optional<RegionSlice> output_space;
  // The device whose regions the request names, if any.
  int device = kAnyDevice;
  // Kept alive for the job.
  std::vector<SharedRegion> regions;
};

absl::StatusOr<DecodedRequest> DecodeRequest(const v1::RunRequest& message, const OpList& ops,
                                             const RegionTable& regions, const PooledData& inputs);

}  // namespace opwelld
