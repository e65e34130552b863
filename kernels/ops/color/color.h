// Ops on a pixel's colour, and ops that erase or mix images.
#pragma once

#include "kernels/core/op.h"

namespace opwelld::color {

void AddOps(OpList& ops);
// AddOps calls these.
void AddProgramOps(OpList& ops);
void AddMixOps(OpList& ops);

void RunOnCpu(ThreadPool& pool, const Launch& launch);
void RunProgramOnCpu(ThreadPool& pool, const Launch& launch);
void RunMixOnCpu(ThreadPool& pool, const Launch& launch);

}  // namespace opwelld::color
