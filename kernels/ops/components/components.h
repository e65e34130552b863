// Labelling connected components.
#pragma once

#include "kernels/core/op.h"

namespace opwelld::components {

void AddOps(OpList& ops);

void RunOnCpu(ThreadPool& pool, const Launch& launch);

}  // namespace opwelld::components
