// Every kernel of the GPU modules.
#pragma once

#include <vector>

#include "kernels/gpu/launcher.cuh"

namespace opwelld {

namespace color {
gpu::GpuKernel KernelForGpu();
}
namespace components {
gpu::GpuKernel KernelForGpu();
}
namespace distance {
gpu::GpuKernel KernelForGpu();
}
namespace filter {
gpu::GpuKernel LinearKernelForGpu();
gpu::GpuKernel MedianKernelForGpu();
}  // namespace filter
namespace warp {
gpu::GpuKernel KernelForGpu();
}

inline std::vector<gpu::GpuKernel> BuiltinGpuKernels() {
  return {warp::KernelForGpu(),       color::KernelForGpu(),        distance::KernelForGpu(),
          components::KernelForGpu(), filter::LinearKernelForGpu(), filter::MedianKernelForGpu()};
}

}  // namespace opwelld
