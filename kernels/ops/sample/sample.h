// Bilinear sampling at points that the caller gives: flow fields and lists of points.
#pragma once

#include "kernels/core/op.h"

namespace opwelld::sample {

void AddOps(OpList& ops);

// For sampling that extends the image's edges.
absl::Status CheckHasCell(const TensorSpec& image);

void RunOnCpu(ThreadPool& pool, const Launch& launch);

}  // namespace opwelld::sample
