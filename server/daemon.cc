#include "server/daemon.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <functional>
#include <thread>
#include <utility>

#include "common/address.h"
#include "common/process.h"
#include "server/backend.h"
#include "server/connection_table.h"
#include "server/devices.h"
#include "server/direct_server.h"
#include "server/library_logs.h"
#include "server/listeners.h"
#include "server/log.h"
#include "server/options.h"
#include "server/region_server.h"
#include "server/rpc_server.h"
#include "server/stop_signal.h"
#include "server/tensor_pool.h"

namespace opwelld {
namespace {

using Seconds = std::chrono::duration<double>;

// The time allowed for sending the last replies, once no more work can be done on the calls.
constexpr Seconds kFlushTimeout{1};
constexpr Seconds kGpuStallTimeout{120};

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

struct Listeners {
  std::vector<opwell::UniqueFd> side_sockets;
  // Null if no address is for TCP.
  std::unique_ptr<TcpAccess> tcp;
};

// This runs before the devices are opened, which takes time and memory.
absl::StatusOr<Listeners> ClaimAddresses(const Options& options, SocketClaims& claims) {
  Listeners listeners;
  for (const std::string& address : options.listen) {
    OPWELL_RETURN_IF_ERROR(opwell::CheckAddress(address));
    if (const std::optional<std::string> path = opwell::SocketPathOf(address)) {
      OPWELL_ASSIGN_OR_RETURN(listeners.side_sockets.emplace_back(), claims.Claim(*path));
    } else {
      OPWELL_RETURN_IF_ERROR(CheckAccess(options.access, address));
      if (listeners.tcp != nullptr) continue;
      OPWELL_ASSIGN_OR_RETURN(listeners.tcp, TcpAccess::Create(options.access));
    }
  }
  return listeners;
}

absl::Status Listen(const Options& options, SocketClaims& claims, RpcServer& rpc,
                    Metrics& metrics) {
  std::vector<Listener> sockets;
  std::vector<std::string> addresses;
  for (const std::string& address : options.listen) {
    OPWELL_ASSIGN_OR_RETURN(std::vector<Listener> some, claims.Listen(address));
    addresses.push_back(some.front().address);
    std::ranges::move(some, std::back_inserter(sockets));
  }
  if (const std::string& address = options.metrics; !address.empty()) {
    OPWELL_ASSIGN_OR_RETURN(const std::string served,
                            metrics.Serve(address, [&] { return rpc.Describe(); }));
    LogInfo("metrics at http://", served, "/metrics");
  }
  rpc.Accept(std::move(sockets));
  for (const std::string& address : addresses) LogInfo("listening on ", address);
  return absl::OkStatus();
}

void OnHangup(TcpAccess* tcp) {
  LogInfo("got SIGHUP; reading any certificates and token again");
  if (tcp != nullptr) tcp->Reload(/*was_asked=*/true);
}

// The most host memory that the flags allow requests to take.
int64_t MemoryBound(const Options& options, const Devices& devices) {
  const bool on_host = devices.front()->info().shares_host_memory;
  return options.shared_memory_bytes + options.scheduler.queue_bytes +
         options.rpc.message_memory_bytes + options.rpc.max_message_bytes +
         TensorPool::LimitFor(options.rpc.message_memory_bytes) +
         (on_host ? options.scheduler.device_bytes : 0);
}

// How long the daemon has had no clients, as far as the calls to Read have seen.
class IdleClock {
 public:
  Seconds Read(const opwell::DaemonInfo& info) {
    const Time now = std::chrono::steady_clock::now();
    // The count of requests shows a client that came and went between two readings.
    const bool served = std::exchange(requests_, info.requests) != info.requests;
    if (served || info.connections > 0 || info.shared_memory_bytes > 0) since_ = now;
    return now - since_;
  }

 private:
  Time since_ = std::chrono::steady_clock::now();
  decltype(opwell::DaemonInfo::requests) requests_ = 0;
};

// Returns OK on a signal or when idle, and otherwise the error that made a device unusable.
absl::Status AwaitEnd(const Options& options, const Backend& backend, Health& health,
                      StopSignal& stop, RpcServer& rpc, TcpAccess* tcp) {
  IdleClock idle;
  const Seconds longest_idle(options.idle_exit_seconds);
  const Seconds by_default =
      backend.device.info().shares_host_memory ? Seconds() : kGpuStallTimeout;
  const Seconds limit = options.stall_seconds ? Seconds(*options.stall_seconds) : by_default;
  const Seconds pause = limit > Seconds() ? std::min(limit / 4, Seconds(1)) : Seconds(1);
  while (true) {
    const std::optional<absl::Status> end =
        stop.Wait(options.stop_with_stdin, pause, std::bind_front(OnHangup, tcp));
    if (end) return *end;
    if (longest_idle > Seconds() && idle.Read(rpc.Describe()) >= longest_idle) {
      LogInfo("no client for ", options.idle_exit_seconds, " s");
      return absl::OkStatus();
    }
    if (tcp != nullptr) tcp->Reload(/*was_asked=*/false);
    if (limit > Seconds()) backend.scheduler.CheckForStall(limit);
    health.SetBlocked(backend.scheduler.IsBlocked());
    opwell::ReturnSpareMemory();
  }
}

// Exits with `status` if the process is still running after `delay`. A kernel cannot be
// interrupted, and a call to a lost device may never return.
std::jthread ExitAfter(Seconds delay, int status, const SocketClaims& claims) {
  return std::jthread([=, &claims](const std::stop_token& cancelled) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, cancelled, delay, [] { return false; });
    if (cancelled.stop_requested()) return;
    LogWarning("the shutdown timed out; exiting with work unfinished");
    claims.RemoveFiles();
    std::_Exit(status);
  });
}

absl::Status Serve(const Options& options, const DaemonParts& parts) {
  StopSignal stop;
  OPWELL_ASSIGN_OR_RETURN(const std::optional<gid_t> group, FindGroup(options.group));
  SocketClaims claims(group);
  std::jthread forced_exit;
  OPWELL_ASSIGN_OR_RETURN(Listeners listeners, ClaimAddresses(options, claims));

  std::vector<std::string> warnings;
  OPWELL_ASSIGN_OR_RETURN(Devices devices,
                          OpenDevices(options, parts.module, parts.gpu_kinds, warnings));
  for (std::unique_ptr<Device>& device : devices) {
    LogInfo("using ", device->info().name, " (", device->info().model, ")");
    if (parts.wrap_device) device = parts.wrap_device(std::move(device));
  }
  LogInfo("requests can take up to ", BytesText(MemoryBound(options, devices)), " of host memory");
  Health health;
  Metrics metrics;
  RefusalCache refusals(std::chrono::steady_clock::now);
  RegionTable regions(*devices.front(), options.shared_memory_bytes, devices,
                      options.shared_device_memory_bytes);
  SchedulerOptions scheduling = options.scheduler;
  if (!options.metrics.empty())
    scheduling.on_batch = std::bind_front(&Metrics::CountBatch, &metrics);
  absl::StatusOr<std::unique_ptr<Scheduler>> scheduler = Scheduler::Create(
      devices, scheduling, std::chrono::steady_clock::now, [&](const absl::Status& why) {
        health.Enter(Health::Stage::kDraining, /*lost=*/true);
        LogError(why.message());
        stop.Fail(why);
      });
  if (!scheduler.ok()) return Within(scheduler.status(), "cannot start (see --device-memory)");

  const Backend backend{parts.ops, regions, **scheduler, *devices.front(),
                        metrics,   health,  &refusals,   warnings};
  RpcOptions serving = options.rpc;
  // The CPU device needs the core for its kernels, so only a GPU daemon busy-waits.
  if (!devices.front()->info().shares_host_memory) {
    serving.poll_time = std::chrono::microseconds(options.poll_microseconds);
  }
  DirectServer direct(backend, listeners.side_sockets.empty() ? 0 : options.rpc.threads,
                      4 * options.rpc.max_connections, serving.poll_time);
  const RegionServer region_server(regions, std::move(listeners.side_sockets),
                                   4 * options.rpc.max_connections,
                                   std::bind_front(&DirectServer::Add, &direct));
  TcpAccess* tcp = listeners.tcp.get();
  OPWELL_ASSIGN_OR_RETURN(
      const std::unique_ptr<RpcServer> rpc,
      RpcServer::Create(backend, serving, tcp != nullptr ? tcp->credentials() : nullptr));
  OPWELL_RETURN_IF_ERROR(Listen(options, claims, *rpc, metrics));

  absl::Status outcome = AwaitEnd(options, backend, health, stop, *rpc, tcp);
  LogInfo("stopping");
  health.Enter(Health::Stage::kDraining);
  // A second signal cuts the delay short.
  if (outcome.ok()) {
    outcome = stop.Wait(false, Seconds(options.drain_delay_seconds), std::bind_front(OnHangup, tcp))
                  .value_or(outcome);
  }
  const Seconds grace = outcome.ok() ? Seconds(options.drain_timeout_seconds) : kFlushTimeout;
  forced_exit =
      ExitAfter(grace + kFlushTimeout, outcome.ok() ? EXIT_SUCCESS : EXIT_FAILURE, claims);
  health.Enter(Health::Stage::kClosing);
  metrics.StopServing();
  const Time end = std::chrono::steady_clock::now() + std::chrono::duration_cast<Duration>(grace);
  direct.RefuseCalls();
  rpc->Stop(grace);
  direct.Stop(end);
  return outcome;
}

}  // namespace

int RunDaemon(int argc, char** argv, const DaemonParts& parts) {
  Options options;
  if (const std::optional<int> status = ParseOptions(argc, argv, options)) return *status;
  StartLog(options.log_level, options.json_logs);
  AdoptLibraryLogs();
  NameUnixPeers();
  PrepareProcess();
  const absl::Status outcome = Serve(options, parts);
  // A lost device was logged as it happened.
  if (!outcome.ok() && !absl::IsUnavailable(outcome)) LogError(outcome.message());
  return outcome.ok() ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace opwelld
