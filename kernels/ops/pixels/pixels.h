// What an input pipeline needs around the other ops: decode, crop, resize, flip and normalize. All
// are plans for one kernel, so a run of them becomes one launch.
#pragma once

#include <optional>

#include "kernels/core/op.h"

namespace opwelld::pixels {

void AddOps(OpList& ops);

// OpDef::fuse, for these ops and for the colour matrix.
std::optional<Plan> Fuse(const Plan& first, const Plan& second);

void RunOnCpu(ThreadPool& pool, const Launch& launch);

}  // namespace opwelld::pixels
