// opwelld with the probe op and --device emulated. OPWELL_TEST_DEVICE may be "guarded", or for a
// device that goes wrong at each launch: "lost", "hung" or "wrong". With
// OPWELL_TEST_VECTOR_TARGET=N the CPU uses its Nth best vector instructions, counted from 0.
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <string_view>
#include <thread>
#include <vector>

#include <hwy/targets.h>

#include "server/daemon.h"
#include "tests/support/guarded_device.h"
#include "tests/support/probe_op.h"
#include "tests/support/wrapped_device.h"

namespace opwelld {
namespace {

class DyingStream final : public WrappedStream {
 public:
  using WrappedStream::WrappedStream;

  void Run(const KernelDef& /*kernel*/, const Launch& /*launch*/) override {
    Keep(absl::UnavailableError("the test's device is lost"));
  }
};

class HungStream final : public WrappedStream {
 public:
  using WrappedStream::WrappedStream;

  absl::Status Wait() override {
    std::this_thread::sleep_for(std::chrono::hours(1));
    return WrappedStream::Wait();
  }
};

// On the CPU device.
class WrongStream final : public WrappedStream {
 public:
  using WrappedStream::WrappedStream;

  void Run(const KernelDef& kernel, const Launch& launch) override {
    inner().Run(kernel, launch);
    const TensorView& output = launch.items[0].outputs[0];
    static_cast<uint8_t*>(output.data)[BytesOf(*output.spec) - 1] ^= 0x41;
  }
};

}  // namespace
}  // namespace opwelld

int main(int argc, char** argv) {
  opwelld::DaemonParts parts{.ops = opwelld::OpsWithProbe(), .module = "opwell_test"};
  parts.gpu_kinds.emplace_back("emulated");
  const char* variable = std::getenv("OPWELL_TEST_DEVICE");
  const std::string_view kind = variable != nullptr ? variable : "";
  if (kind == "guarded") parts.wrap_device = opwelld::GuardDevice;
  if (kind == "lost") parts.wrap_device = opwelld::WrappedDevice<opwelld::DyingStream>::Wrap;
  if (kind == "hung") parts.wrap_device = opwelld::WrappedDevice<opwelld::HungStream>::Wrap;
  if (kind == "wrong") parts.wrap_device = opwelld::WrappedDevice<opwelld::WrongStream>::Wrap;
  if (const char* place = std::getenv("OPWELL_TEST_VECTOR_TARGET")) {
    const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
    const size_t index = std::strtoul(place, nullptr, 10);
    if (index >= targets.size()) {
      std::cerr << "this processor has no such vector target\n";
      return 1;
    }
    hwy::SetSupportedTargetsForTest(targets[index]);
  }
  return opwelld::RunDaemon(argc, argv, parts);
}
