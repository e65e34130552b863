// The exact Euclidean distance transform.
#pragma once

#include "kernels/core/op.h"

namespace opwelld::distance {

void AddOps(OpList& ops);

void RunOnCpu(ThreadPool& pool, const Launch& launch);

}  // namespace opwelld::distance
