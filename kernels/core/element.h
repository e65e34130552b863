// Element types and conversions for CPU and GPU kernels alike.
#pragma once

#include <cstdint>
#include <type_traits>

#include "opwell/dtype.h"

#if defined(__HIP__)
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>
#elif defined(__CUDACC__)
#include <cuda_fp16.h>
#endif

#if defined(__CUDACC__) || defined(__HIPCC__)
#define OPWELL_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define OPWELL_HOST_DEVICE inline
#endif

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define OPWELL_ON_GPU 1
#define OPWELL_UNROLL _Pragma("unroll")
#else
#define OPWELL_ON_GPU 0
#if defined(__CUDACC__)
#define OPWELL_UNROLL
#else
#define OPWELL_UNROLL _Pragma("GCC unroll 16")
#endif
#endif

namespace opwelld {

// Storage only: arithmetic happens in float.
struct Float16 {
  uint16_t bits;
};
struct Bfloat16 {
  uint16_t bits;
};

template <class To, class From>
OPWELL_HOST_DEVICE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof(To));
  return to;
}

// The position of a set bit; `bits` is not zero.
OPWELL_HOST_DEVICE int HighestBit(uint32_t bits) {
#if OPWELL_ON_GPU
  return 31 - __clz(static_cast<int>(bits));
#else
  return 31 - __builtin_clz(bits);
#endif
}

OPWELL_HOST_DEVICE int LowestBit(uint32_t bits) { return HighestBit(bits & (0 - bits)); }

template <class Real>
OPWELL_HOST_DEVICE bool IsNan(Real value) {
  return value != value;  // NOLINT(misc-redundant-expression): one spelling for every compiler.
}

OPWELL_HOST_DEVICE float ToFloat(Float16 value) {
#if OPWELL_ON_GPU
  return __half2float(__ushort_as_half(value.bits));
#else
  const uint32_t sign = (value.bits & 0x8000U) << 16;
  const uint32_t magnitude = (value.bits & 0x7FFFU) << 13;
  if (magnitude >= 0x7C00U << 13) return BitCast<float>(sign | 0x7F800000U | magnitude);
  // The product moves the exponent's bias, and normalises subnormals.
  return BitCast<float>(sign | BitCast<uint32_t>(BitCast<float>(magnitude) * 0x1p112F));
#endif
}

OPWELL_HOST_DEVICE float ToFloat(Bfloat16 value) {
  return BitCast<float>(static_cast<uint32_t>(value.bits) << 16);
}

// Rounds to nearest, ties to even.
OPWELL_HOST_DEVICE Float16 ToFloat16(float value) {
#if OPWELL_ON_GPU
  return {__half_as_ushort(__float2half_rn(value))};
#else
  const uint32_t sign = (BitCast<uint32_t>(value) >> 16) & 0x8000U;
  const uint32_t magnitude = BitCast<uint32_t>(value) & 0x7FFFFFFFU;
  uint32_t bits = 0;
  if (magnitude >= BitCast<uint32_t>(0x1p16F)) {
    bits = magnitude > 0x7F800000U ? 0x7E00U : 0x7C00U;
  } else if (magnitude < BitCast<uint32_t>(0x1p-14F)) {
    // Floats near one half are spaced as half's subnormals are, so the sum does the rounding.
    bits = BitCast<uint32_t>(BitCast<float>(magnitude) + 0.5F) - BitCast<uint32_t>(0.5F);
  } else {
    bits = (magnitude - (112U << 23) + 0xFFFU + ((magnitude >> 13) & 1U)) >> 13;
  }
  return {static_cast<uint16_t>(sign | bits)};
#endif
}

// Rounds to nearest, ties to even.
OPWELL_HOST_DEVICE Bfloat16 ToBfloat16(float value) {
  const auto bits = BitCast<uint32_t>(value);
  if (IsNan(value)) return {0x7FC0};
  return {static_cast<uint16_t>((bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16)};
}

// The type in which arithmetic on T happens.
template <class T>
using Wide = std::conditional_t<sizeof(T) <= 2 || std::is_same_v<T, float>, float, double>;

// One type stands for all of its size in code that only copies elements.
template <class T>
using SameSize =
    std::conditional_t<sizeof(T) <= 2, std::conditional_t<sizeof(T) == 1, uint8_t, Float16>,
                       std::conditional_t<sizeof(T) == 4, float, double>>;

template <class T>
OPWELL_HOST_DEVICE Wide<T> Widen(T value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<Wide<T>>(value);
  } else {
    return ToFloat(value);
  }
}

// Floats round to nearest. Integers truncate and saturate, and NaN becomes zero.
template <class T, class Real>
OPWELL_HOST_DEVICE T Narrow(Real value) {
  if constexpr (std::is_same_v<T, Float16>) {
    return ToFloat16(static_cast<float>(value));
  } else if constexpr (std::is_same_v<T, Bfloat16>) {
    return ToBfloat16(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(value);
  } else {
    constexpr T kMax = static_cast<T>(~uint64_t{0} >> (64 - 8 * sizeof(T) + std::is_signed_v<T>));
    constexpr T kMin = std::is_signed_v<T> ? -kMax - 1 : 0;
    if (value >= static_cast<Real>(kMax)) return kMax;
    if (value <= static_cast<Real>(kMin)) return kMin;
    return IsNan(value) ? T{0} : static_cast<T>(value);
  }
}

template <class T>
constexpr opwell::DType DTypeOf() {
  using opwell::DType;
  if constexpr (std::is_same_v<T, uint8_t>) return DType::kUint8;
  if constexpr (std::is_same_v<T, int8_t>) return DType::kInt8;
  if constexpr (std::is_same_v<T, uint16_t>) return DType::kUint16;
  if constexpr (std::is_same_v<T, int16_t>) return DType::kInt16;
  if constexpr (std::is_same_v<T, uint32_t>) return DType::kUint32;
  if constexpr (std::is_same_v<T, int32_t>) return DType::kInt32;
  if constexpr (std::is_same_v<T, uint64_t>) return DType::kUint64;
  if constexpr (std::is_same_v<T, int64_t>) return DType::kInt64;
  if constexpr (std::is_same_v<T, Float16>) return DType::kFloat16;
  if constexpr (std::is_same_v<T, Bfloat16>) return DType::kBfloat16;
  if constexpr (std::is_same_v<T, float>) return DType::kFloat32;
  if constexpr (std::is_same_v<T, double>) return DType::kFloat64;
}

// The element types that an op accepts: one list for its schema and for every device's dispatch.
template <class... Ts>
struct ElementTypes {
  static constexpr opwell::DType kDTypes[] = {DTypeOf<Ts>()...};

  static constexpr bool Has(opwell::DType dtype) { return ((dtype == DTypeOf<Ts>()) || ...); }

  // Calls `visit` with a value of the type that `dtype` names, if the list has it.
  template <class Visitor>
  static void Visit(opwell::DType dtype, Visitor&& visit) {
    ((dtype == DTypeOf<Ts>() ? visit(Ts{}) : void()), ...);
  }
};

using FloatTypes = ElementTypes<Float16, Bfloat16, float, double>;
using RealTypes = ElementTypes<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, uint64_t,
                               int64_t, Float16, Bfloat16, float, double>;

}  // namespace opwelld
