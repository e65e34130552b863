#include "kernels/gpu/gpu_runner.cuh"
#include "kernels/ops/gpu_kernels.cuh"
#include "kernels/ops/sample/passes.h"

namespace opwelld::sample {

gpu::GpuKernel KernelForGpu() {
  return {kKernelName, [](gpu::Launcher& launcher, const Launch& launch) {
            RunPasses(gpu::GpuRunner(launcher), launch);
          }};
}

}  // namespace opwelld::sample
