// The filter family: mean, Gaussian and median, and their gradients.
#pragma once

#include "kernels/core/op.h"

namespace opwelld::filter {

void AddOps(OpList& ops);

void RunLinearOnCpu(ThreadPool& pool, const Launch& launch);
void RunMedianOnCpu(ThreadPool& pool, const Launch& launch);

}  // namespace opwelld::filter
