#include "kernels/gpu/gpu_runner.cuh"
#include "kernels/ops/compress/passes.h"
#include "kernels/ops/gpu_kernels.cuh"

namespace opwelld::compress {

gpu::GpuKernel KernelForGpu() {
  return {kKernelName, [](gpu::Launcher& launcher, const Launch& launch) {
            RunPasses(gpu::GpuRunner(launcher), launch);
          }};
}

}  // namespace opwelld::compress
