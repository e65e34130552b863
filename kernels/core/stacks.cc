#include "kernels/core/stacks.h"

#include <algorithm>
#include <cstring>

namespace opwelld {
namespace {

bool HaveOneSpec(const TensorView& a, const TensorView& b) {
  return a.spec == b.spec || (a.spec->dtype == b.spec->dtype && a.spec->rank == b.spec->rank &&
                              std::ranges::equal(a.spec->dims, b.spec->dims));
}

bool AreAlike(const Item& a, const Item& b) {
  return a.params_bytes == b.params_bytes &&
         (a.params == b.params || a.params_bytes == 0 ||
          std::memcmp(a.params, b.params, a.params_bytes) == 0) &&
         std::equal(a.inputs, a.inputs + a.input_count, b.inputs, b.inputs + b.input_count,
                    HaveOneSpec) &&
         std::equal(a.outputs, a.outputs + a.output_count, b.outputs, b.outputs + b.output_count,
                    HaveOneSpec);
}

// For three items that are alike.
bool AreEvenlySpaced(const Item& a, const Item& b, const Item& c) {
  const auto is_even = [](const void* first, const void* second, const void* third) {
    return Distance(first, second) == Distance(second, third);
  };
  for (int i = 0; i < a.input_count; ++i) {
    if (!is_even(a.inputs[i].data, b.inputs[i].data, c.inputs[i].data)) return false;
  }
  for (int i = 0; i < a.output_count; ++i) {
    if (!is_even(a.outputs[i].data, b.outputs[i].data, c.outputs[i].data)) return false;
  }
  return a.scratch_bytes == 0 || is_even(a.scratch, b.scratch, c.scratch);
}

}  // namespace

void FindStacks(std::span<Item> items) {
  for (size_t first = 0, end = 0; first < items.size(); first = end) {
    for (end = first + 1; end < items.size() && AreAlike(items[first], items[end]); ++end) {
      if (end > first + 1 && !AreEvenlySpaced(items[end - 2], items[end - 1], items[end])) break;
    }
    for (size_t i = first; i < end; ++i) items[i].stack = static_cast<int32_t>(end - i);
  }
}

}  // namespace opwelld
