// The filter family: mean, Gaussian, median, dilation and erosion, and their gradients.
#pragma once

#include "kernels/core/op.h"

namespace opwelld::filter {

void AddOps(OpList& ops);

void RunLinearOnCpu(ThreadPool& pool, const Launch& launch);
// Rows `begin` to `end` of a mean of uint8 whose padding is a byte too.
void FindByteMeans(const Item& item, int begin, int end);
void RunMedianOnCpu(ThreadPool& pool, const Launch& launch);
void RunMorphologyOnCpu(ThreadPool& pool, const Launch& launch);

}  // namespace opwelld::filter
