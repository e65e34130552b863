// Fusing a filter with the per-pixel steps after it.
#pragma once

#include "kernels/core/op.h"

namespace opwelld::filter {

// Lets the plan, whose params start with SeparableParams, absorb epilogues.
void AllowEpilogue(Plan& plan);

}  // namespace opwelld::filter
