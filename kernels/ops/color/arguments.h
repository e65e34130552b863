// Checks of the colour ops' arguments.
#pragma once

#include <limits>
#include <string_view>

#include "kernels/core/op.h"

namespace opwelld::color {

inline constexpr double kLargestFloat = std::numeric_limits<float>::max();

inline absl::Status CheckRange(std::string_view name, double value, double low, double high) {
  if (value >= low && value <= high) return absl::OkStatus();
  if (high < kLargestFloat)
    return Invalid(name, " is ", value, "; it must be from ", low, " to ", high);
  if (low == 0) return Invalid(name, " is ", value, "; it must be finite, and 0 or more");
  return Invalid(name, " is ", value, "; it must be finite");
}

inline absl::Status CheckFactor(std::string_view name, double value) {
  return CheckRange(name, value, 0, kLargestFloat);
}

inline absl::Status CheckFinite(std::string_view name, double value) {
  return CheckRange(name, value, -kLargestFloat, kLargestFloat);
}

inline absl::Status CheckGrayOrRgb(const TensorSpec& image) {
  if (image.dims[2] == 1 || image.dims[2] == 3) return absl::OkStatus();
  return Invalid("the input has ", image.dims[2], " channels; it must have 1 or 3");
}

}  // namespace opwelld::color
