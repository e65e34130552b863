// Ops on a pixel's colour: hue and saturation, blending, sharpness, equalisation and cutout.
#pragma once

#include "kernels/core/op.h"

namespace opwelld::color {

void AddOps(OpList& ops);

void RunOnCpu(ThreadPool& pool, const Launch& launch);

}  // namespace opwelld::color
