// The family's GPU kernels.
#pragma once

#include <vector>

#include "kernels/gpu/launcher.cuh"

namespace opwelld::pixels {

gpu::GpuKernel KernelForGpu();
gpu::GpuKernel JpegKernelForGpu();
gpu::GpuKernel PadKernelForGpu();
gpu::GpuKernel ConvertKernelForGpu();

inline std::vector<gpu::GpuKernel> GpuKernels() {
  return {KernelForGpu(), JpegKernelForGpu(), PadKernelForGpu(), ConvertKernelForGpu()};
}

}  // namespace opwelld::pixels
