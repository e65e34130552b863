#pragma once

#include <span>

#include "kernels/core/launch.h"

namespace opwelld {

// Sets Item::stack for the items of one launch.
void FindStacks(std::span<Item> items);

}  // namespace opwelld
