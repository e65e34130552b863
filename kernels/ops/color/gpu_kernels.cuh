// The family's GPU kernels.
#pragma once

#include <vector>

#include "kernels/gpu/launcher.cuh"

namespace opwelld::color {

gpu::GpuKernel KernelForGpu();
gpu::GpuKernel ProgramKernelForGpu();
gpu::GpuKernel MixKernelForGpu();

inline std::vector<gpu::GpuKernel> GpuKernels() {
  return {KernelForGpu(), ProgramKernelForGpu(), MixKernelForGpu()};
}

}  // namespace opwelld::color
