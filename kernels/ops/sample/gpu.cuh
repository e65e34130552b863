// Sampling on a GPU, for this family and for the spline family.
#pragma once

#include "kernels/gpu/launcher.cuh"
#include "kernels/ops/sample/passes.h"

namespace opwelld::sample {

// Samples each item's first input into its first output.
void EnqueueSampling(gpu::Launcher& launcher, const Launch& launch, DType dtype, Points kind,
                     PointsAre where);

}  // namespace opwelld::sample
