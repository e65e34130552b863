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
constexpr double kSecondsPerRound = 0.005;

class TimingStream final : public WrappedStream {
 public:
  using WrappedStream::WrappedStream;

  void Run(const KernelDef& kernel, const Launch& launch) override {
    inner().Run(kernel, launch);
    const char* path = std::getenv("OPWELL_KERNEL_TIMES");
    if (path == nullptr) return;
    Keep(inner().Wait());
    std::ofstream(path, std::ios::app) << MedianSeconds(kernel, launch) * 1e6 << '\n';
  }

 private:
  double MeanSeconds(const KernelDef& kernel, const Launch& launch, int launches) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < launches; ++i) inner().Run(kernel, launch);
    Keep(inner().Wait());
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    return taken.count() / launches;
  }

  double MedianSeconds(const KernelDef& kernel, const Launch& launch) {
    const double one = MeanSeconds(kernel, launch, 1);
    if (one > kRounds * kSecondsPerRound) return one;
    const int launches =
        static_cast<int>(std::clamp(kSecondsPerRound / one, 1.0, 1.0 * kLaunchesPerRound));
    std::array<double, kRounds> means{};
    for (double& mean : means) mean = MeanSeconds(kernel, launch, launches);
    std::ranges::sort(means);
    return means[kRounds / 2];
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
