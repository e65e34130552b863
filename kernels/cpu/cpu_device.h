#pragma once

#include <memory>

#include "kernels/core/device.h"

namespace opwelld {

std::unique_ptr<Device> OpenCpuDevice(int threads);

}  // namespace opwelld
