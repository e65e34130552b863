// Every kernel of the GPU modules.
#pragma once

#include <vector>

#include "kernels/gpu/launcher.cuh"

namespace opwelld {

namespace warp {
gpu::GpuKernel KernelForGpu();
}

inline std::vector<gpu::GpuKernel> BuiltinGpuKernels() { return {warp::KernelForGpu()}; }

}  // namespace opwelld
