#include "kernels/cpu/cpu_runner.h"
#include "kernels/ops/warp/gradients.h"
#include "kernels/ops/warp/warp.h"

namespace opwelld::warp {

void RunGradientOnCpu(ThreadPool& pool, const Launch& launch) {
  RunGradientPasses(CpuRunner(pool), launch);
}

}  // namespace opwelld::warp
