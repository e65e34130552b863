// What the family's schemas and plans share.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "kernels/core/schemas.h"
#include "kernels/ops/pixels/resample_builder.h"

namespace opwelld::pixels {

// A height and a width.
using Size = std::array<int64_t, 2>;

inline constexpr int64_t kLongestSide = 1 << 24;

void AddCropOps(OpList& ops);
void AddResizeOps(OpList& ops);
void AddToDType(OpList& ops);

inline std::vector<DType> BoolAndRealDTypes() {
  std::vector<DType> dtypes = DTypesOf<RealTypes>();
  dtypes.insert(dtypes.begin(), DType::kBool);
  return dtypes;
}

// Each plan of the op has a ResampleStep as its Fusible, or none.
inline void AddImageOp(OpList& ops, absl::StatusOr<Plan> (*plan)(const PlanRequest&),
                       OpSchema schema) {
  schema.input_axes = {"height", "width", "channels"};
  schema.dtypes = BoolAndRealDTypes();
  ops.push_back({.schema = std::move(schema), .plan = plan, .fuse = Fuse});
}

inline AttrSchema Choice(std::string name, std::string doc, std::vector<std::string> choices,
                         int by_default = 0) {
  return {std::move(name), std::move(doc), AttrType::kChoice, choices[by_default], choices};
}

inline AttrSchema Switch(std::string name, std::string doc, bool by_default = false) {
  return {std::move(name), std::move(doc), AttrType::kBool, by_default};
}

inline AttrSchema SizeAttr(std::string name, std::string doc) {
  return {.name = std::move(name),
          .doc = std::move(doc),
          .type = AttrType::kInts,
          .length = 2,
          .min = 1,
          .max = kLongestSide};
}

inline opwell::OutputSchema ImagesOutput(std::string doc, std::string shape) {
  return {.name = "images",
          .doc = std::move(doc),
          .shape = std::move(shape),
          .axes = {"height", "width", "channels"}};
}

// A choice that is a dtype's name, or "auto".
inline std::optional<DType> ChosenDType(const Attrs& attrs) {
  return opwell::DTypeFromName(attrs.ChoiceName("dtype"));
}

// `to` starts with a height and a width.
inline Motion Scaling(const Size& from, std::span<const int64_t> to) {
  const auto factor = [&](int i) {
    return static_cast<double>(to[i]) / static_cast<double>(from[i]);
  };
  return {factor(1), 0, 0, 0, factor(0), 0, 0, 0, 1};
}

}  // namespace opwelld::pixels
