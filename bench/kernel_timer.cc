// opwelld, but it repeats every launch and times it: the kernel alone, with its data on the device.
// The microseconds that each took are appended to the file that OPWELL_KERNEL_TIMES names.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <fstream>

#include "kernels/ops/builtin_ops.h"
#include "server/daemon.h"
#include "tests/support/wrapped_device.h"

namespace opwelld {
namespace {

// bench/timing.py times the peers in the same way.
constexpr int kRounds = 7;
constexpr int kLaunchesPerRound = 20;

class TimingStream final : public WrappedStream {
 public:
  using WrappedStream::WrappedStream;

  void Run(const KernelDef& kernel, const Launch& launch) override {
    std::array<double, kRounds> microseconds{};
    inner().Run(kernel, launch);
    Keep(inner().Wait());
    for (double& mean : microseconds) {
      const auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < kLaunchesPerRound; ++i) inner().Run(kernel, launch);
      Keep(inner().Wait());
      const std::chrono::duration<double, std::micro> taken =
          std::chrono::steady_clock::now() - start;
      mean = taken.count() / kLaunchesPerRound;
    }
    std::ranges::sort(microseconds);
    if (const char* path = std::getenv("OPWELL_KERNEL_TIMES")) {
      std::ofstream(path, std::ios::app) << microseconds[kRounds / 2] << '\n';
    }
  }
};

}  // namespace
}  // namespace opwelld

int main(int argc, char** argv) {
  using opwelld::TimingStream;
  return opwelld::RunDaemon(
      argc, argv,
      {.ops = opwelld::BuiltinOps(), .wrap_device = opwelld::WrappedDevice<TimingStream>::Wrap});
}
