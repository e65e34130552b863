#include "kernels/gpu/gpu_runner.cuh"
#include "kernels/ops/gpu_kernels.cuh"
#include "kernels/ops/patches/passes.h"

namespace opwelld::patches {

gpu::GpuKernel KernelForGpu() {
  return {kKernelName, [](gpu::Launcher& launcher, const Launch& launch) {
            RunPasses<CopyElement>(gpu::GpuRunner(launcher), launch);
          }};
}

}  // namespace opwelld::patches
