#include "kernels/gpu/gpu_runner.cuh"
#include "kernels/ops/gpu_kernels.cuh"
#include "kernels/ops/warp/gradients.h"

namespace opwelld::warp {

gpu::GpuKernel GradientKernelForGpu() {
  return {kGradientKernelName, [](gpu::Launcher& launcher, const Launch& launch) {
            RunGradientPasses(gpu::GpuRunner(launcher), launch);
          }};
}

}  // namespace opwelld::warp
