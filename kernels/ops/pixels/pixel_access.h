// For code that makes one pixel at a time: reading a source of any dtype, and storing the result.
#pragma once

#include <type_traits>

#include "kernels/ops/pixels/params.h"

namespace opwelld::pixels {

// Stands for a source whose dtype is looked up as it is read.
struct AnyType {};

template <class T>
OPWELL_HOST_DEVICE float Load(const Work& work, int index) {
  const auto as = [&](auto type) {
    return static_cast<float>(Widen(static_cast<const decltype(type)*>(work.in)[index]));
  };
  if constexpr (!std::is_same_v<T, AnyType>) {
    return as(T{});
  } else {
    switch (work.geometry.source_dtype) {
      case DType::kInt8:
        return as(int8_t{});
      case DType::kUint16:
        return as(uint16_t{});
      case DType::kInt16:
        return as(int16_t{});
      case DType::kUint32:
        return as(uint32_t{});
      case DType::kInt32:
        return as(int32_t{});
      case DType::kUint64:
        return as(uint64_t{});
      case DType::kInt64:
        return as(int64_t{});
      case DType::kFloat16:
        return as(Float16{});
      case DType::kBfloat16:
        return as(Bfloat16{});
      case DType::kFloat32:
        return as(float{});
      case DType::kFloat64:
        return as(double{});
      default:
        return as(uint8_t{});
    }
  }
}

// Calls visit(T{}) with the source type of a launch.
template <class Visitor>
void VisitSource(const Variant& variant, Visitor visit) {
  if (variant.dtype == static_cast<uint16_t>(DType::kUint8)) return visit(uint8_t{});
  if (variant.dtype == static_cast<uint16_t>(DType::kFloat32)) return visit(float{});
  visit(AnyType{});
}

// Calls visit(T{}) with the unsigned type of 1, 2, 4 or 8 bytes.
template <class Visitor>
OPWELL_HOST_DEVICE void VisitElementSize(int bytes, Visitor visit) {
  if (bytes == 1) return visit(uint8_t{});
  if (bytes == 2) return visit(uint16_t{});
  if (bytes == 4) return visit(uint32_t{});
  visit(uint64_t{});
}

// Rounds to the resize's dtype, and then applies the epilogue.
template <int kCount>
OPWELL_HOST_DEVICE void StoreResized(const EpilogueTarget& target, int y, int x, int first,
                                     float (&values)[kCount]) {
  VisitEpilogueType(target.dtype, [&](auto type) {
    for (int c = 0; c < kCount; ++c) values[c] = Rounded<decltype(type)>(values[c]);
  });
  target.Store(y, x, first, values);
}

}  // namespace opwelld::pixels
