#pragma once

#include <limits>
#include <type_traits>

#include "kernels/core/element.h"

namespace opwelld {

// Narrow, in a form that GCC vectorises for small unsigned integers too.
template <class T>
inline T NarrowInLoop(Wide<T> value) {
  if constexpr (std::is_unsigned_v<T> && sizeof(T) <= 2) {
    constexpr float kMax = std::numeric_limits<T>::max();
    value = value > 0 ? value : 0;
    return static_cast<T>(static_cast<int>(value < kMax ? value : kMax));
  } else {
    return Narrow<T>(value);
  }
}

}  // namespace opwelld
