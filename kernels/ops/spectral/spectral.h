// Fourier and cosine transforms, short-time spectra and mel features.
#pragma once

#include "kernels/core/op.h"

namespace opwelld::spectral {

void AddOps(OpList& ops);

void RunOnCpu(ThreadPool& pool, const Launch& launch);

}  // namespace opwelld::spectral
