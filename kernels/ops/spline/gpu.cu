#include "kernels/gpu/gpu_runner.cuh"
#include "kernels/ops/gpu_kernels.cuh"
#include "kernels/ops/sample/gpu.cuh"
#include "kernels/ops/spline/passes.h"

namespace opwelld::spline {

gpu::GpuKernel KernelForGpu() {
  return {kKernelName, [](gpu::Launcher& launcher, const Launch& launch) {
            RunPasses(gpu::GpuRunner(launcher), launch);
            const auto variant = BitCast<Variant>(launch.variant);
            if (variant.task != Task::kWarp) return;
            sample::EnqueueSampling(launcher, launch, static_cast<DType>(variant.dtype),
                                    sample::Points::kFlow, sample::PointsAre::kSecondOutput);
          }};
}

}  // namespace opwelld::spline
