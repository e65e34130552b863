#include "kernels/cpu/cpu_runner.h"
#include "kernels/ops/sample/passes.h"
#include "kernels/ops/sample/sample.h"

namespace opwelld::sample {

void RunOnCpu(ThreadPool& pool, const Launch& launch) { RunPasses(CpuRunner(pool), launch); }

}  // namespace opwelld::sample
