// Packets and hang-ups at the side socket.
#include <fuzzer/FuzzedDataProvider.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "kernels/cpu/cpu_device.h"
#include "server/log.h"
#include "server/region_server.h"

namespace opwelld {
namespace {

struct Fixture {
  Fixture() {
    StartLog(LogLevel::kError, false);
    std::vector<opwell::UniqueFd> listeners;
    listeners.push_back(*opwell::ListenUnix(name, SOCK_SEQPACKET));
    server.emplace(regions, std::move(listeners), 1000);
  }

  // Abstract, so that a crash leaves no file.
  std::string name = Text('\0', "opwell-fuzz-", getpid());
  std::unique_ptr<Device> device = OpenCpuDevice(1);
  RegionTable regions{*device, kMiB};
  std::optional<RegionServer> server;
};

}  // namespace
}  // namespace opwelld

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static opwelld::Fixture fixture;
  FuzzedDataProvider input(data, size);
  std::array<opwell::UniqueFd, 3> links;
  for (int turn = 0; turn < 8 && input.remaining_bytes() > 0; ++turn) {
    opwell::UniqueFd& link = links[input.ConsumeIntegralInRange<size_t>(0, links.size() - 1)];
    if (!link) link = *opwell::ConnectUnix(fixture.name, SOCK_SEQPACKET, std::chrono::seconds(20));
    opwell::Packet packet{input.ConsumeRandomLengthString(2000)};
    if (input.ConsumeBool()) packet.attached = opwell::UniqueFd(dup(STDIN_FILENO));
    const bool answered =
        SendPacket(link, packet).ok() && input.ConsumeBool() && ReceivePacket(link).ok();
    if (!answered) link = {};
    if (fixture.regions.used_bytes() > fixture.regions.limit_bytes()) std::abort();
  }
  return 0;
}
