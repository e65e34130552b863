#include "server/backend.h"

namespace opwelld {

opwell::DaemonInfo Backend::Describe() const {
  opwell::DaemonInfo info{.version = OPWELL_VERSION,
                          .shared_memory_bytes = regions.used_bytes(),
                          .shared_memory_limit_bytes = regions.limit_bytes()};
  scheduler.Describe(info);
  for (int i = 0; i < std::ssize(info.devices); ++i) {
    info.devices[i].region_bytes = regions.used_bytes(i);
    info.devices[i].region_limit_bytes = regions.limit_bytes(i);
  }
  metrics.Describe(info);
  info.warnings = warnings;
  return info;
}

}  // namespace opwelld
