#pragma once

#include "kernels/gpu/module.h"
#include "kernels/gpu/vendor.cuh"

namespace opwelld::gpu {

Error EnqueueCopies(GPU(Stream_t) stream, Direction direction, const Copy* copies, int count);

// Whether the current device can run this module's code.
Error CheckCodeIsLoadable();

}  // namespace opwelld::gpu
