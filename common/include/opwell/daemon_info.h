#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace opwell {

struct DeviceSummary {
  // The device's name as --device takes it, such as "cpu" or "cuda:0".
  std::string name;
  std::string model;
  int lanes = 0;
  // The device memory that the daemon may use for tensors.
  int64_t memory_bytes = 0;
  // These are totals since the daemon started.
  int64_t batches = 0;
  int64_t items = 0;
  // The memory that the batches in flight are using.
  int64_t used_memory_bytes = 0;
  // A GPU's UUID, as 16 bytes. It is empty for the CPU.
  std::string uuid;
  // The memory of the device regions that clients have, which is not part of memory_bytes.
  int64_t region_bytes = 0;
  int64_t region_limit_bytes = 0;
};

struct DaemonInfo {
  std::string version;
  std::vector<DeviceSummary> devices;
  // The bytes of the requests that are admitted and not yet answered.
  int64_t queue_bytes = 0;
  int64_t queue_limit_bytes = 0;
  int64_t shared_memory_bytes = 0;
  int64_t shared_memory_limit_bytes = 0;
  int64_t connections = 0;
  // These are totals since the daemon started: Run calls, failed calls, time in the queue, and
  // tensor bytes for each transport.
  int64_t requests = 0;
  int64_t errors = 0;
  int64_t queue_nanoseconds = 0;
  int64_t shared_bytes = 0;
  int64_t inline_bytes = 0;
  // More totals: the part of the time in the queue that requests spent in host stages, such as
  // decoding; their run time; and the time during which the daemon had no request at all.
  int64_t host_stage_nanoseconds = 0;
  int64_t run_nanoseconds = 0;
  int64_t idle_nanoseconds = 0;
  // Why the daemon does not use a GPU that its host has.
  std::vector<std::string> warnings;
};

}  // namespace opwell
