#pragma once

#include "kernels/core/op.h"

namespace opwelld {

// The built-in ops, and "probe", which uses every part of the op contract: a parameter, a data
// argument, a host stage, scratch, two outputs, and a failure in each phase.
//
// On uint8 of any shape, values = input * gain + addend, wrapping; total is the input's sum.
// Planning refuses a gain over 100, the host stage a negative one, and the kernel an input of 255.
OpList OpsWithProbe();

}  // namespace opwelld
