#include "kernels/gpu/gpu_runner.cuh"
#include "kernels/ops/pixels/convert.h"
#include "kernels/ops/pixels/gpu_kernels.cuh"
#include "kernels/ops/pixels/pad.h"

namespace opwelld::pixels {
namespace {

void EnqueuePad(gpu::Launcher& launcher, const Launch& launch) {
  gpu::GpuRunner runner(launcher);
  RunPad(runner, launch);
}

void EnqueueConvert(gpu::Launcher& launcher, const Launch& launch) {
  gpu::GpuRunner runner(launcher);
  RunConvert(runner, launch);
}

}  // namespace

gpu::GpuKernel PadKernelForGpu() { return {kPadKernelName, EnqueuePad}; }
gpu::GpuKernel ConvertKernelForGpu() { return {kConvertKernelName, EnqueueConvert}; }

}  // namespace opwelld::pixels
