// The warp family: transform, and the ops that are a transform by another name.
#pragma once

#include "kernels/core/op.h"

namespace opwelld::warp {

void AddOps(OpList& ops);

void RunOnCpu(ThreadPool& pool, const Launch& launch);
void RunGradientOnCpu(ThreadPool& pool, const Launch& launch);

void RunFinishedOnCpu(ThreadPool& pool, const Launch& launch);

extern const KernelDef kFinishedKernel;

}  // namespace opwelld::warp
