#include "kernels/cpu/cpu_runner.h"
#include "kernels/ops/compress/compress.h"
#include "kernels/ops/compress/passes.h"

namespace opwelld::compress {

void RunOnCpu(ThreadPool& pool, const Launch& launch) { RunPasses(CpuRunner(pool), launch); }

}  // namespace opwelld::compress
