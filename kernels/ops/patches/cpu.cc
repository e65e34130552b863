#include "kernels/cpu/cpu_runner.h"
#include "kernels/ops/patches/passes.h"
#include "kernels/ops/patches/patches.h"

namespace opwelld::patches {

void RunOnCpu(ThreadPool& pool, const Launch& launch) {
  RunPasses<CopyPatch>(CpuRunner(pool), launch);
}

}  // namespace opwelld::patches
