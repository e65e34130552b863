// The family's GPU kernels.
#pragma once

#include <vector>

#include "kernels/gpu/launcher.cuh"

namespace opwelld::spectral {

gpu::GpuKernel KernelForGpu();
gpu::GpuKernel FusedKernelForGpu();
gpu::GpuKernel WhisperKernelForGpu();

inline std::vector<gpu::GpuKernel> GpuKernels() {
  return {KernelForGpu(), FusedKernelForGpu(), WhisperKernelForGpu()};
}

}  // namespace opwelld::spectral
