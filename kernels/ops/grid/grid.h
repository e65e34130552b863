// The grid family: affine, perspective and elastic, which sample as PyTorch's grid_sample does.
#pragma once

#include "kernels/core/op.h"

namespace opwelld::grid {

void AddOps(OpList& ops);

void RunOnCpu(ThreadPool& pool, const Launch& launch);

}  // namespace opwelld::grid
