// What an input pipeline needs around the other ops: decoding, crops, resizes, flips, padding and
// conversions. Most are plans for one kernel, so a run of them becomes one launch.
#pragma once

#include "kernels/core/op.h"

namespace opwelld::pixels {

void AddOps(OpList& ops);

void RunOnCpu(ThreadPool& pool, const Launch& launch);

}  // namespace opwelld::pixels
