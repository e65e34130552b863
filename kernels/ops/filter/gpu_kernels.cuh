// The family's GPU kernels.
#pragma once

#include <vector>

#include "kernels/gpu/launcher.cuh"

namespace opwelld::filter {

gpu::GpuKernel LinearKernelForGpu();
gpu::GpuKernel MedianKernelForGpu();
gpu::GpuKernel MorphologyKernelForGpu();

inline std::vector<gpu::GpuKernel> GpuKernels() {
  return {LinearKernelForGpu(), MedianKernelForGpu(), MorphologyKernelForGpu()};
}

}  // namespace opwelld::filter
