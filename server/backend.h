#pragma once

#include <functional>

#include "kernels/core/device.h"
#include "kernels/core/op.h"
#include "scheduler/scheduler.h"
#include "server/health.h"
#include "server/metrics.h"
#include "server/refusal_cache.h"
#include "server/regions.h"

namespace opwelld {

// The state that the gRPC services use to answer calls.
struct Backend {
  const OpList& ops;
  const RegionTable& regions;
  Scheduler& scheduler;
  // Any one of the scheduler's devices, which are all of the same kind.
  Device& device;
  Metrics& metrics;
  const Health& health;
  // This may be null.
  RefusalCache* refusals = nullptr;
  std::vector<std::string> warnings;

  // Fills in everything except for the connection count, which only the server knows.
  opwell::DaemonInfo Describe() const;

  absl::Status CheckAvailable(const OpDef& op) const {
    return op.library != nullptr ? device.LoadLibrary(op.library) : absl::OkStatus();
  }
};

}  // namespace opwelld
