#pragma once

#include "kernels/core/op.h"

namespace opwelld {

OpList BuiltinOps();

}  // namespace opwelld
