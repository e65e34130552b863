// The family's GPU kernels.
#pragma once

#include <vector>

#include "kernels/gpu/launcher.cuh"

namespace opwelld::warp {

gpu::GpuKernel KernelForGpu();
gpu::GpuKernel EpilogueKernelForGpu();
gpu::GpuKernel GradientKernelForGpu();

inline std::vector<gpu::GpuKernel> GpuKernels() {
  return {KernelForGpu(), EpilogueKernelForGpu(), GradientKernelForGpu()};
}

}  // namespace opwelld::warp
