// Every kernel of the GPU modules.
#pragma once

#include <vector>

#include "kernels/gpu/launcher.cuh"
#include "kernels/ops/color/gpu_kernels.cuh"
#include "kernels/ops/filter/gpu_kernels.cuh"
#include "kernels/ops/pixels/gpu_kernels.cuh"
#include "kernels/ops/spectral/gpu_kernels.cuh"
#include "kernels/ops/warp/gpu_kernels.cuh"

namespace opwelld {

// The families that have one kernel.
namespace components {
gpu::GpuKernel KernelForGpu();
}
namespace compress {
gpu::GpuKernel KernelForGpu();
}
namespace distance {
gpu::GpuKernel KernelForGpu();
}
namespace grid {
gpu::GpuKernel KernelForGpu();
}
namespace patches {
gpu::GpuKernel KernelForGpu();
}
namespace sample {
gpu::GpuKernel KernelForGpu();
}
namespace spline {
gpu::GpuKernel KernelForGpu();
}

inline std::vector<gpu::GpuKernel> BuiltinGpuKernels() {
  std::vector<gpu::GpuKernel> kernels = {components::KernelForGpu(), compress::KernelForGpu(),
                                         distance::KernelForGpu(),   grid::KernelForGpu(),
                                         patches::KernelForGpu(),    sample::KernelForGpu(),
                                         spline::KernelForGpu()};
  for (const auto& family : {color::GpuKernels(), filter::GpuKernels(), pixels::GpuKernels(),
                             spectral::GpuKernels(), warp::GpuKernels()}) {
    kernels.insert(kernels.end(), family.begin(), family.end());
  }
  return kernels;
}

}  // namespace opwelld
