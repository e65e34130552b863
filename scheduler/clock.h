#pragma once

#include <chrono>
#include <functional>

namespace opwelld {

using Time = std::chrono::steady_clock::time_point;
using Duration = std::chrono::steady_clock::duration;
// Thread-safe. Tests supply their own.
using Clock = std::function<Time()>;

}  // namespace opwelld
