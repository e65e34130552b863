#pragma once

#include <span>
#include <string>

#include <absl/status/statusor.h>

#include "kernels/core/device.h"
#include "server/options.h"

namespace opwelld {

// Opens what --device names. GPU code comes from libMODULE_KIND.so, in
// ../lib/opwell from the daemon's own folder. Only "auto" ever falls back to the CPU.
absl::StatusOr<Devices> OpenDevices(const Options& options, const std::string& module,
                                    std::span<const std::string> gpu_kinds);

}  // namespace opwelld
