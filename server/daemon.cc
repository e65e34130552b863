#include "server/daemon.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <chrono>
#include <cstdlib>
#include <utility>

#include "common/address.h"
#include "common/process.h"
#include "server/devices.h"
#include "server/listeners.h"
#include "server/log.h"
#include "server/options.h"
#include "server/region_server.h"
#include "server/rpc_server.h"
#include "server/run_handler.h"
#include "server/stop_signal.h"

namespace opwelld {
namespace {

// For calls in flight when the daemon is told to stop.
constexpr std::chrono::seconds kGrace{5};

void PrepareProcess() {
  // Sockets and their folders are for the owner alone.
  umask(S_IRWXG | S_IRWXO);
  opwell::TuneProcessForGrpc();
  // Every client and every region takes a descriptor.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

// Returns the side sockets of the Unix addresses.
absl::StatusOr<std::vector<opwell::UniqueFd>> ClaimAddresses(const Options& options,
                                                             SocketClaims& claims) {
  std::vector<opwell::UniqueFd> side_sockets;
  for (const std::string& address : options.listen) {
    OPWELL_RETURN_IF_ERROR(opwell::CheckAddress(address));
    if (const std::optional<std::string> path = opwell::SocketPathOf(address)) {
      OPWELL_ASSIGN_OR_RETURN(side_sockets.emplace_back(), claims.Claim(*path));
    } else if (!IsLoopback(address) && !options.insecure) {
      return Invalid("other hosts could reach ", address,
                     ", and calls are neither encrypted nor "
                     "authenticated; add --insecure if the network is trusted");
    }
  }
  return side_sockets;
}

absl::Status Serve(const Options& options, const DaemonParts& parts) {
  StopSignal stop;
  SocketClaims claims;
  OPWELL_ASSIGN_OR_RETURN(std::vector<opwell::UniqueFd> side_sockets,
                          ClaimAddresses(options, claims));

  OPWELL_ASSIGN_OR_RETURN(Devices devices, OpenDevices(options, parts.module, parts.gpu_kinds));
  for (std::unique_ptr<Device>& device : devices) {
    LogInfo("using ", device->info().name, " (", device->info().model, ")");
    if (parts.wrap_device) device = parts.wrap_device(std::move(device));
  }
  RegionTable regions(*devices.front(), options.shared_memory_bytes);
  absl::StatusOr<std::unique_ptr<Scheduler>> scheduler =
      Scheduler::Create(devices, options.scheduler, std::chrono::steady_clock::now,
                        [&](const absl::Status& why) { stop.Fail(why); });
  if (!scheduler.ok()) return Within(scheduler.status(), "cannot start (see --device-memory)");

  const RegionServer region_server(regions, std::move(side_sockets));
  OPWELL_ASSIGN_OR_RETURN(const std::unique_ptr<RpcServer> rpc,
                          RpcServer::Start({parts.ops, regions, **scheduler, *devices.front()},
                                           options.listen, options.rpc_threads));
  for (const std::string& address : rpc->addresses()) LogInfo("listening on ", address);

  absl::Status outcome = stop.Wait(options.stop_with_stdin);
  LogInfo("stopping");
  rpc->Stop(kGrace);
  return outcome;
}

}  // namespace

int RunDaemon(int argc, char** argv, const DaemonParts& parts) {
  Options options;
  if (const std::optional<int> status = ParseOptions(argc, argv, options)) return *status;
  StartLog(options.log_level);
  PrepareProcess();
  const absl::Status outcome = Serve(options, parts);
  if (!outcome.ok()) LogError(outcome.message());
  return outcome.ok() ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace opwelld
