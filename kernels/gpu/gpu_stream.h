#pragma once

#include <memory>

#include "kernels/core/device.h"
#include "kernels/gpu/module.h"

namespace opwelld {

// For each stream. Ordinary host memory passes through it, so that its copies are asynchronous.
inline constexpr int64_t kStagingBytes = 16 * kMiB;

using ModuleStream = std::unique_ptr<GpuStream, void (*)(GpuStream*)>;

absl::StatusOr<std::unique_ptr<Stream>> WrapGpuStream(Device& device, const GpuModule& module,
                                                      ModuleStream stream);

}  // namespace opwelld
