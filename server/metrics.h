// The daemon's Prometheus metrics. Only metrics.cc includes prometheus-cpp.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "kernels/core/device.h"
#include "kernels/core/op.h"
#include "opwell/daemon_info.h"

namespace opwelld {

struct RequestRecord {
  // The chain's first op. It is null if the request failed before that op was known.
  const OpDef* op = nullptr;
  absl::StatusCode code;
  int64_t items = 0, failed_items = 0;
  // These count the items that did not fail, if the chain starts by decoding them.
  int64_t decoded_on_gpu = 0, decoded_on_host = 0;
  // The bytes of the inputs and outputs, by transport.
  int64_t shared_bytes = 0, inline_bytes = 0, resident_bytes = 0;
  // The time in host stages is part of the time in the queue.
  double queue_seconds = 0, host_stage_seconds = 0, run_seconds = 0;
};

// Thread-safe.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  // Serves /metrics on HOST:PORT until StopServing, and returns the address in use. Call it before
  // any request. `describe` gives the gauges.
  absl::StatusOr<std::string> Serve(const std::string& address,
                                    const std::function<opwell::DaemonInfo()>& describe);
  void StopServing();

  void Count(const RequestRecord& request);
  void CountBatch(const std::string& device, int items, const PhaseSeconds& seconds);
  void Describe(opwell::DaemonInfo& info) const;

 private:
  class Exporter;

  std::atomic<int64_t> requests_ = 0, errors_ = 0, queue_nanoseconds_ = 0;
  std::atomic<int64_t> host_stage_nanoseconds_ = 0, run_nanoseconds_ = 0;
  std::atomic<int64_t> shared_bytes_ = 0, inline_bytes_ = 0;
  std::unique_ptr<Exporter> exporter_;
};

}  // namespace opwelld
