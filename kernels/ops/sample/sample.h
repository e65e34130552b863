// Bilinear sampling at points that the caller gives: flow fields and lists of points.
#pragma once

#include "kernels/core/op.h"
#include "kernels/ops/sample/passes.h"

namespace opwelld::sample {

void AddOps(OpList& ops);

// For sampling that extends the image's edges.
absl::Status CheckHasCell(const TensorSpec& image);

void RunOnCpu(ThreadPool& pool, const Launch& launch);
// Samples each item's first input into its first output.
void SampleOnCpu(ThreadPool& pool, const Launch& launch, DType dtype, Points kind, PointsAre where);

}  // namespace opwelld::sample
