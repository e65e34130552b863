// Device memory that other processes can map. See GpuModule for these functions.
#pragma once

#include <cstdint>

#include "kernels/gpu/module.h"

namespace opwelld::gpu {

// Writes 16 bytes, unless the driver cannot tell.
void ReadUuid(int device, char* uuid);

const char* ShareableGranularity(int device, int64_t* bytes);
const char* AllocateShareable(int device, int64_t bytes, GpuShareable* shareable);
void FreeShareable(int device, const GpuShareable* shareable);

}  // namespace opwelld::gpu
