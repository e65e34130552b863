#pragma once

#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "kernels/core/device.h"
#include "server/options.h"

namespace opwelld {

// Opens what --device names. GPU code comes from libMODULE_KIND.so, in ../lib/opwell from the
// daemon's own folder, or from a libMODULE_KINDn.so for major version n of the vendor's runtime.
// Only "auto" ever falls back to the CPU. A card that is left unused, though the user did not ask
// for that, is logged and added to `warnings`.
absl::StatusOr<Devices> OpenDevices(const Options& options, const std::string& module,
                                    std::span<const std::string> gpu_kinds,
                                    std::vector<std::string>& warnings);

}  // namespace opwelld
