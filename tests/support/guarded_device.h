#pragma once

#include <memory>

#include "kernels/core/device.h"

namespace opwelld {

// Gives every tensor of every launch an allocation of its own on `inner`. Outputs and scratch
// start as garbage, between guard bytes; inputs end where their allocation does, so that a
// sanitizer sees a read past them. A kernel that changes a guard or an input fails its batch.
std::unique_ptr<Device> GuardDevice(std::unique_ptr<Device> inner);

}  // namespace opwelld
