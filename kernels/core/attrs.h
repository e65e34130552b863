#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "opwell/schema.h"

namespace opwelld {

using opwell::AttrMap;
using opwell::AttrSchema;
using opwell::AttrType;
using opwell::AttrValue;

// A step's attributes, checked against its schema and with defaults filled in. Asking for a name
// or a type that the schema lacks is a bug in the op.
class Attrs {
 public:
  // `schemas` must outlive the result.
  static absl::StatusOr<Attrs> Check(std::span<const AttrSchema> schemas, const AttrMap& given);

  bool Bool(std::string_view name) const { return std::get<bool>(Find(name)); }
  int64_t Int(std::string_view name) const { return std::get<int64_t>(Find(name)); }
  double Float(std::string_view name) const { return std::get<double>(Find(name)); }
  std::span<const int64_t> Ints(std::string_view name) const {
    return std::get<std::vector<int64_t>>(Find(name));
  }
  // `Enum` lists the choices in the schema's order.
  template <class Enum>
  Enum Choice(std::string_view name) const {
    return static_cast<Enum>(Int(name));
  }
  const std::string& ChoiceName(std::string_view name) const;

 private:
  const AttrValue& Find(std::string_view name) const;

  std::span<const AttrSchema> schemas_;
  std::vector<AttrValue> values_;
};

}  // namespace opwelld
