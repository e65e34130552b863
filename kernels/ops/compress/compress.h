// The compress family: jpeg_compress.
#pragma once

#include "kernels/core/op.h"

namespace opwelld::compress {

void AddOps(OpList& ops);

void RunOnCpu(ThreadPool& pool, const Launch& launch);

}  // namespace opwelld::compress
