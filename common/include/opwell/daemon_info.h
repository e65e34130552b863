#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace opwell {

struct DeviceSummary {
  // As --device spells it: "cpu", "cuda:0".
  std::string name;
  std::string model;
  int lanes = 0;
  // What the daemon may use for tensors there.
  int64_t memory_bytes = 0;
  // Since the daemon started.
  int64_t batches = 0;
  int64_t items = 0;
  // By the batches in flight.
  int64_t used_memory_bytes = 0;
};

struct DaemonInfo {
  std::string version;
  std::vector<DeviceSummary> devices;
  // Of requests that are accepted and not yet answered.
  int64_t queue_bytes = 0;
  int64_t queue_limit_bytes = 0;
  int64_t shared_memory_bytes = 0;
  int64_t shared_memory_limit_bytes = 0;
  int64_t connections = 0;
  // Since the daemon started: Run calls, those that failed, their time in the queue, and the bytes
  // of their tensors by transport.
  int64_t requests = 0;
  int64_t errors = 0;
  int64_t queue_nanoseconds = 0;
  int64_t shared_bytes = 0;
  int64_t inline_bytes = 0;
};

}  // namespace opwell
