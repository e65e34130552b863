// Polyharmonic splines, and the warp that one makes of a few control points.
#pragma once

#include "kernels/core/op.h"

namespace opwelld::spline {

void AddOps(OpList& ops);

void RunOnCpu(ThreadPool& pool, const Launch& launch);

}  // namespace opwelld::spline
