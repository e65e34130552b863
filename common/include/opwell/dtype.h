#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace opwell {

// Element types. The numbers are those of the wire and of the GPU module interface.
enum class DType : int32_t {
  kBool = 1,
  kUint8,
  kInt8,
  kUint16,
  kInt16,
  kUint32,
  kInt32,
  kUint64,
  kInt64,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
};

namespace internal {

struct DTypeTraits {
  const char* name;
  int size;
};

inline constexpr std::array<DTypeTraits, 15> kDTypeTraits = {{
    {"bool", 1},
    {"uint8", 1},
    {"int8", 1},
    {"uint16", 2},
    {"int16", 2},
    {"uint32", 4},
    {"int32", 4},
    {"uint64", 8},
    {"int64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
    {"complex64", 8},
    {"complex128", 16},
}};

}  // namespace internal

// NumPy's name for the type.
constexpr const char* NameOf(DType dtype) {
  return internal::kDTypeTraits[static_cast<int>(dtype) - 1].name;
}

// Bytes in one element.
constexpr int SizeOf(DType dtype) {
  return internal::kDTypeTraits[static_cast<int>(dtype) - 1].size;
}

constexpr std::optional<DType> DTypeFromNumber(int number) {
  if (number < 1 || number > static_cast<int>(internal::kDTypeTraits.size())) return std::nullopt;
  return static_cast<DType>(number);
}

constexpr std::optional<DType> DTypeFromName(std::string_view name) {
  for (int number = 1; DTypeFromNumber(number); ++number) {
    if (name == NameOf(static_cast<DType>(number))) return static_cast<DType>(number);
  }
  return std::nullopt;
}

}  // namespace opwell
