#include "kernels/gpu/gpu_runner.cuh"
#include "kernels/ops/gpu_kernels.cuh"
#include "kernels/ops/spectral/run.h"

namespace opwelld::spectral {
namespace {

class FftRunner : public gpu::GpuRunner {
 public:
  explicit FftRunner(gpu::Launcher& launcher) : GpuRunner(launcher), launcher_(launcher) {}

  void Transform(const std::vector<FftBatch>& batches) {
    for (const FftBatch& batch : batches) launcher_.Transform(batch);
  }

 private:
  gpu::Launcher& launcher_;
};

}  // namespace

gpu::GpuKernel KernelForGpu() {
  return {kKernelName, [](gpu::Launcher& launcher, const Launch& launch) {
            RunPipeline(FftRunner(launcher), launch);
          }};
}

}  // namespace opwelld::spectral
