#pragma once

#include <cstdint>

namespace opwelld {

// Copies `count` pixels of `bytes` each, the last one first. The two rows do not overlap.
void MirrorRow(const void* in, int count, int64_t bytes, void* out);

}  // namespace opwelld
