#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/scheduler.h"
#include "server/log.h"

namespace opwelld {

struct Options {
  std::vector<std::string> listen;
  bool insecure = false;
  std::string device = "auto";
  int cpu_threads = 1;
  // Two at least, since one may be running a job.
  int rpc_threads = 2;
  int poll_microseconds = 2000;
  int64_t shared_memory_bytes = 2 * kGiB;
  SchedulerOptions scheduler;
  LogLevel log_level = LogLevel::kInfo;
  bool stop_with_stdin = false;
};

// Returns an exit status if it has printed help, the version or an error.
std::optional<int> ParseOptions(int argc, char** argv, Options& options);

}  // namespace opwelld
