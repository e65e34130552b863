#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kernels/core/device.h"
#include "kernels/core/op.h"

namespace opwelld {

// What a daemon is made of. The tests and benchmarks build daemons of their own.
struct DaemonParts {
  OpList ops;
  // Names the GPU modules that have those ops' kernels.
  std::string module = "opwell";
  // What --device may name besides the CPU. "auto" tries only CUDA and HIP.
  std::vector<std::string> gpu_kinds = {"cuda", "hip"};
  // If set, stands between the scheduler and each device.
  std::function<std::unique_ptr<Device>(std::unique_ptr<Device>)> wrap_device;
};

// Serves until SIGTERM or SIGINT, or until a device is lost. Returns the exit status.
int RunDaemon(int argc, char** argv, const DaemonParts& parts);

}  // namespace opwelld
