// The keywords, types and functions that CUDA gives device code. Add to them as kernels need.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "tests/emulator/grid.h"
#include "tests/emulator/memory.h"

#define __host__
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
// One block runs at a time. The tag is what shared_memory.ld gathers these variables by.
#define __shared__ static __attribute__((used, abi_tag("shared")))
#define __builtin_assume(condition) \
  ((condition) ? void() : ::opwelld::emulator::Fault("it is false that " #condition))

template <class T>
struct alignas(2 * sizeof(T)) VectorOf2 {
  T x, y;
};
template <class T>
struct alignas(4 * sizeof(T)) VectorOf4 {
  T x, y, z, w;
};
using int2 = VectorOf2<int>;
using uint2 = VectorOf2<unsigned>;
using float2 = VectorOf2<float>;
using double2 = VectorOf2<double>;
using int4 = VectorOf4<int>;
using uint4 = VectorOf4<unsigned>;
using float4 = VectorOf4<float>;

// Threads together.

inline void __syncthreads(int line = __builtin_LINE()) { opwelld::emulator::MeetBlock(line); }

// Blocks run one at a time.
inline void __threadfence() {}

inline int __syncthreads_or(int predicate, int line = __builtin_LINE()) {
  static bool any = false;
  any = any || predicate != 0;
  __syncthreads(line);
  const bool result = any;
  __syncthreads(line);
  any = false;
  __syncthreads(line);
  return result ? 1 : 0;
}

inline unsigned __ballot_sync(unsigned /*lanes*/, bool predicate, int line = __builtin_LINE()) {
  const opwelld::emulator::LaneValues& all = opwelld::emulator::MeetGroup(predicate, line);
  unsigned ballot = 0;
  for (size_t lane = 0; lane < all.size(); ++lane) ballot |= all[lane] << lane;
  return ballot;
}

template <class T>
T __shfl_sync(unsigned /*lanes*/, T value, unsigned from_lane, int line = __builtin_LINE()) {
  const opwelld::emulator::LaneValues& all =
      opwelld::emulator::MeetGroup(std::bit_cast<uint32_t>(value), line);
  return std::bit_cast<T>(all[from_lane % all.size()]);
}

// Memory.

inline bool __isGlobal(const void* address) {
  return address == nullptr || opwelld::emulator::IsGlobal(address, 0);
}

template <class T>
T __ldg(const T* address) {
  if (!opwelld::emulator::IsGlobal(address, sizeof(T))) {
    opwelld::emulator::Fault("a load is outside device and pinned memory");
  }
  return *address;
}

template <class T, class Change>
T ChangeAtomically(T* address, Change change) {
  opwelld::emulator::PrepareAtomic(address, sizeof(T));
  const T old = *address;
  *address = change(old);
  return old;
}

template <class T>
T atomicAdd(T* address, std::type_identity_t<T> value) {
  static_assert(std::is_same_v<T, int> || std::is_same_v<T, unsigned> ||
                std::is_same_v<T, unsigned long long> || std::is_floating_point_v<T>);
  return ChangeAtomically(address, [&](T old) {
    if constexpr (std::is_same_v<T, int>) return static_cast<int>(0U + old + value);
    return old + value;
  });
}
template <class T>
T atomicMin(T* address, std::type_identity_t<T> value) {
  return ChangeAtomically(address, [&](T old) { return std::min(old, value); });
}
template <class T>
T atomicMax(T* address, std::type_identity_t<T> value) {
  return ChangeAtomically(address, [&](T old) { return std::max(old, value); });
}
template <class T>
T atomicOr(T* address, std::type_identity_t<T> value) {
  return ChangeAtomically(address, [&](T old) { return old | value; });
}
template <class T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return ChangeAtomically(address, [&](T old) { return old == expected ? value : old; });
}

// Integers.

template <class A, class B>
auto min(A a, B b) {
  return std::min<decltype(a + b)>(a, b);
}
template <class A, class B>
auto max(A a, B b) {
  return std::max<decltype(a + b)>(a, b);
}

inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __clz(int bits) { return std::countl_zero(static_cast<unsigned>(bits)); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t{a} * b >> 32; }

inline unsigned __vminu2(unsigned a, unsigned b) {
  return min(a >> 16, b >> 16) << 16 | min(a & 0xFFFF, b & 0xFFFF);
}
inline unsigned __vmaxu2(unsigned a, unsigned b) {
  return max(a >> 16, b >> 16) << 16 | max(a & 0xFFFF, b & 0xFFFF);
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (uint64_t{high} << 32 | low) >> shift % 32;
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return (uint64_t{high} << 32 | low) << shift % 32 >> 32;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  const auto pick = [&](int i) { return (bytes >> 8 * (selector >> 4 * i & 7) & 0xFF) << 8 * i; };
  return pick(0) | pick(1) | pick(2) | pick(3);
}

// Floats.

inline int __float_as_int(float value) { return std::bit_cast<int>(value); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline float __int_as_float(int bits) { return std::bit_cast<float>(bits); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }

inline float __fadd_rz(float a, float b) {
  // Knuth's two-sum gives the rounding's error exactly.
  const float sum = a + b, part_of_b = sum - a, error = (a - (sum - part_of_b)) + (b - part_of_b);
  const bool rounded_outward = sum > 0 ? error < 0 : error > 0;
  return rounded_outward ? __uint_as_float(__float_as_uint(sum) - 1) : sum;
}

enum class __half : uint16_t {};
inline __half __ushort_as_half(uint16_t bits) { return static_cast<__half>(bits); }
inline uint16_t __half_as_ushort(__half value) { return static_cast<uint16_t>(value); }

inline float __half2float(__half value) {
  const int bits = __half_as_ushort(value), exponent = bits >> 10 & 31, fraction = bits & 1023;
  if (exponent == 31 && fraction != 0) return __uint_as_float(0x7FFFFFFF);
  const float size = exponent == 31  ? INFINITY
                     : exponent == 0 ? std::ldexp(static_cast<float>(fraction), -24)
                                     : std::ldexp(1024.0F + fraction, exponent - 25);
  return bits >> 15 != 0 ? -size : size;
}

inline __half __float2half_rn(float value) {
  if (std::isnan(value)) return __ushort_as_half(0x7FFF);
  const float size = std::min(std::abs(value), 0x1p16F);
  const int exponent = size < 0x1p-14F ? -14 : std::ilogb(size);
  // The leading one, if there is one, adds to the exponent's field.
  const auto digits = static_cast<int>(std::nearbyint(std::ldexp(size, 10 - exponent)));
  return __ushort_as_half((std::signbit(value) ? 0x8000 : 0) + ((exponent + 14) << 10) + digits);
}
