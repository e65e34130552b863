// The family's GPU kernels.
#pragma once

#include <vector>

#include "kernels/gpu/launcher.cuh"

namespace opwelld::color {

gpu::GpuKernel KernelForGpu();

inline std::vector<gpu::GpuKernel> GpuKernels() { return {KernelForGpu()}; }

}  // namespace opwelld::color
