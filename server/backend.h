#pragma once

#include <functional>

#include "kernels/core/device.h"
#include "kernels/core/op.h"
#include "scheduler/scheduler.h"
#include "server/health.h"
#include "server/metrics.h"
#include "server/regions.h"

namespace opwelld {

// What the services answer from.
struct Backend {
  const OpList& ops;
  const RegionTable& regions;
  Scheduler& scheduler;
  // Any of the scheduler's, which are all of one kind.
  Device& device;
  Metrics& metrics;
  const Health& health;

  // All but the connections, which only the server knows.
  opwell::DaemonInfo Describe() const;

  absl::Status CheckAvailable(const OpDef& op) const {
    return op.library != nullptr ? device.LoadLibrary(op.library) : absl::OkStatus();
  }
};

}  // namespace opwelld
