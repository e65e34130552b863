#include "kernels/ops/sample/sampling_runner.h"
#include "kernels/ops/spline/passes.h"
#include "kernels/ops/spline/spline.h"

namespace opwelld::spline {

void RunOnCpu(ThreadPool& pool, const Launch& launch) {
  spline::RunPasses(sample::SamplingRunner(pool), launch);
}

}  // namespace opwelld::spline
