// Fusing a separable filter with the per-pixel steps after it.
#pragma once

#include "kernels/core/op.h"

namespace opwelld::filter {

// Lets the plan, whose params start with SeparableParams, absorb epilogues if its kernel can.
void AllowEpilogue(Plan& plan);

}  // namespace opwelld::filter
