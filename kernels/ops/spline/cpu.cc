#include "kernels/cpu/cpu_runner.h"
#include "kernels/ops/spline/passes.h"
#include "kernels/ops/spline/spline.h"

namespace opwelld::spline {

void RunOnCpu(ThreadPool& pool, const Launch& launch) { RunPasses(CpuRunner(pool), launch); }

}  // namespace opwelld::spline
