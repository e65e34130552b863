// The daemon's side of a GPU module. Ordinary C++, the same for both vendors.
#pragma once

#include <span>
#include <string>

#include "kernels/core/device.h"
#include "kernels/gpu/module.h"

namespace opwelld {

// The module stays loaded for the life of the process: GPU runtimes do not survive unloading.
absl::StatusOr<const GpuModule*> LoadGpuModule(const std::string& path);

// The devices with these indices, or every usable one if none is named. `kind` is "cuda" or "hip".
// Their streams poll for up to `poll_microseconds` before they sleep: waking can take longer than a
// whole batch.
absl::StatusOr<Devices> OpenGpuDevices(const GpuModule& module, const std::string& kind,
                                       std::span<const int> indices, int poll_microseconds);

}  // namespace opwelld
