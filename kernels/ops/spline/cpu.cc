#include "kernels/cpu/cpu_runner.h"
#include "kernels/ops/sample/sample.h"
#include "kernels/ops/spline/passes.h"
#include "kernels/ops/spline/spline.h"

namespace opwelld::spline {

void RunOnCpu(ThreadPool& pool, const Launch& launch) {
  RunPasses(CpuRunner(pool), launch);
  const auto variant = BitCast<Variant>(launch.variant);
  if (variant.task != Task::kWarp) return;
  sample::SampleOnCpu(pool, launch, static_cast<DType>(variant.dtype), sample::Points::kFlow,
                      sample::PointsAre::kSecondOutput);
}

}  // namespace opwelld::spline
