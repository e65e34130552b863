// opwelld with the probe op and --device emulated. OPWELL_TEST_DEVICE may be "guarded", or "lost"
// for a device that dies at its first launch.
#include <cstdlib>
#include <string_view>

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

}  // namespace
}  // namespace opwelld

int main(int argc, char** argv) {
  opwelld::DaemonParts parts{.ops = opwelld::OpsWithProbe(), .module = "opwell_test"};
  parts.gpu_kinds.emplace_back("emulated");
  const char* variable = std::getenv("OPWELL_TEST_DEVICE");
  const std::string_view kind = variable != nullptr ? variable : "";
  if (kind == "guarded") parts.wrap_device = opwelld::GuardDevice;
  if (kind == "lost") parts.wrap_device = opwelld::WrappedDevice<opwelld::DyingStream>::Wrap;
  return opwelld::RunDaemon(argc, argv, parts);
}
