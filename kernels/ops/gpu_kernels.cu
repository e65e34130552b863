#include "kernels/ops/gpu_kernels.cuh"

namespace opwelld::gpu {

const std::vector<GpuKernel>& ModuleKernels() {
  static const std::vector<GpuKernel> kernels = BuiltinGpuKernels();
  return kernels;
}

}  // namespace opwelld::gpu
