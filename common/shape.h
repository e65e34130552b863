#pragma once

#include <cstdint>
#include <span>
#include <string>

#include <absl/status/statusor.h>

#include "opwell/dtype.h"

namespace opwell {

// Far beyond any memory, yet sums of many such sizes cannot overflow.
inline constexpr int64_t kMaxTensorBytes = int64_t{1} << 40;

// The one place where a shape from outside becomes a size. The limit also binds a shape with a
// zero in it, as though that were a one, so no partial product of an accepted shape overflows.
absl::StatusOr<int64_t> CheckedBytes(DType dtype, std::span<const int64_t> shape);

// "[2, 3]"
std::string ShapeText(std::span<const int64_t> shape);

// "1.5 MiB"
std::string BytesText(int64_t bytes);

constexpr int64_t DivideRoundingUp(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr int64_t RoundUp(int64_t value, int64_t multiple) {
  return DivideRoundingUp(value, multiple) * multiple;
}

inline constexpr int64_t kKiB = 1024;
inline constexpr int64_t kMiB = 1024 * kKiB;
inline constexpr int64_t kGiB = 1024 * kMiB;

}  // namespace opwell
