#include "kernels/ops/sample/passes.h"
#include "kernels/ops/sample/sample.h"
#include "kernels/ops/sample/sampling_runner.h"

namespace opwelld::sample {

void RunOnCpu(ThreadPool& pool, const Launch& launch) { RunPasses(SamplingRunner(pool), launch); }

}  // namespace opwelld::sample
