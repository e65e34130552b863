#pragma once

#include <cstdint>

#include "kernels/ops/color/passes.h"

namespace opwelld::color {

// AdjustSharpness for one row of an image.
void AdjustSharpnessOfRow(const Picture<uint8_t, Blend>& picture, int y);
void AdjustSharpnessOfRow(const Picture<float, Blend>& picture, int y);

}  // namespace opwelld::color
