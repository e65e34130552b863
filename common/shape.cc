#include "common/shape.h"

#include <algorithm>
#include <array>
#include <iomanip>

#include "common/status.h"

namespace opwell {

absl::StatusOr<int64_t> CheckedBytes(DType dtype, std::span<const int64_t> shape) {
  int64_t bytes = SizeOf(dtype);
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) return Invalid("shape ", ShapeText(shape), " has a negative size");
    empty = empty || size == 0;
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes) ||
        bytes > kMaxTensorBytes) {
      return Invalid("shape ", ShapeText(shape), " of ", dtype, " is over the limit of ",
                     BytesText(kMaxTensorBytes));
    }
  }
  return empty ? 0 : bytes;
}

std::string ShapeText(std::span<const int64_t> shape) {
  constexpr size_t kMostShown = 12;
  std::string text = "[";
  for (size_t axis = 0; axis < std::min(shape.size(), kMostShown); ++axis) {
    text += (axis == 0 ? "" : ", ") + std::to_string(shape[axis]);
  }
  return text + (shape.size() > kMostShown ? ", ...]" : "]");
}

std::string BytesText(int64_t bytes) {
  constexpr std::array kUnits = {"bytes", "KiB", "MiB", "GiB", "TiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= kKiB && unit + 1 < kUnits.size(); ++unit) amount /= kKiB;
  return Text(std::setprecision(4), amount, ' ', kUnits[unit]);
}

}  // namespace opwell
