#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/scheduler.h"
#include "server/log.h"
#include "server/rpc_server.h"

namespace opwelld {

struct Options {
  std::vector<std::string> listen;
  std::string group;
  AccessOptions access;
  RpcOptions rpc;
  std::string metrics;
  std::string device = "auto";
  int cpu_threads = 1;
  int poll_microseconds = 2000;
  int64_t shared_memory_bytes = 2 * kGiB;
  // For each GPU.
  int64_t shared_device_memory_bytes = 4 * kGiB;
  SchedulerOptions scheduler;
  // The default depends on the device.
  std::optional<double> stall_seconds;
  double drain_delay_seconds = 0, drain_timeout_seconds = 5;
  LogLevel log_level = LogLevel::kInfo;
  bool json_logs = false;
  bool stop_with_stdin = false;
  // Zero means never.
  double idle_exit_seconds = 0;
};

// Returns an exit status if it has printed help, the version or an error.
std::optional<int> ParseOptions(int argc, char** argv, Options& options);

}  // namespace opwelld
