// Cutting an image into patches.
#pragma once

#include "kernels/core/op.h"

namespace opwelld::patches {

void AddOps(OpList& ops);

void RunOnCpu(ThreadPool& pool, const Launch& launch);

}  // namespace opwelld::patches
