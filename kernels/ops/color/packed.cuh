// Wide loads and stores, and quick conversions of bytes, for the family's GPU kernels.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/core/element.h"
#include "kernels/gpu/vendor.cuh"

namespace opwelld::color {

inline constexpr int kChunkBytes = 16;

// Elements that move in one access. Where they are not aligned, or fewer are `available`, they move
// one by one.
template <class T, int kCount = kChunkBytes / sizeof(T)>
struct Packed {
  static constexpr int kElements = kCount, kBytes = kCount * sizeof(T), kPerWord = 4 / sizeof(T);
  using Bits = std::conditional_t<sizeof(T) == 1, uint8_t,
                                  std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>>;
  using Access =
      std::conditional_t<kBytes == 4, uint32_t, std::conditional_t<kBytes == 8, uint2, uint4>>;

  uint32_t words[kBytes / 4];

  OPWELL_DEVICE static bool IsWhole(const T* at, int available) {
    return available >= kCount && reinterpret_cast<uintptr_t>(at) % kBytes == 0;
  }

  OPWELL_DEVICE static Packed Load(const T* from, int available) {
    if (IsWhole(from, available)) {
      return BitCast<Packed>(gpu::LoadReadOnly(reinterpret_cast<const Access*>(from)));
    }
    Packed packed = {};
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (i < available) packed.Put(i, gpu::LoadReadOnly(from + i));
    }
    return packed;
  }

  OPWELL_DEVICE void Store(T* to, int available) const {
    if (IsWhole(to, available)) {
      *reinterpret_cast<Access*>(to) = BitCast<Access>(*this);
      return;
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (i < available) to[i] = (*this)[i];
    }
  }

  OPWELL_DEVICE T operator[](int i) const {
    return BitCast<T>(static_cast<Bits>(words[i / kPerWord] >> 8 * sizeof(T) * (i % kPerWord)));
  }

  // The element must still be zero.
  OPWELL_DEVICE void Put(int i, T value) {
    words[i / kPerWord] |= uint32_t{BitCast<Bits>(value)} << 8 * sizeof(T) * (i % kPerWord);
  }
};

using Chunk = Packed<uint8_t>;

// Of the low bytes of four numbers.
OPWELL_DEVICE uint32_t Pack(const uint32_t* four) {
  return gpu::PickBytes<0x5410>(gpu::PickBytes<0x40>(four[0], four[1]),
                                gpu::PickBytes<0x40>(four[2], four[3]));
}

// In the mantissa of 2^23, a small number converts much more quickly than by the instruction.
inline constexpr uint32_t kBias = 0x4B000000;
OPWELL_DEVICE float Unbiased(uint32_t biased) { return __uint_as_float(biased) - 0x1p23F; }

OPWELL_DEVICE float FloatOfByte(uint32_t word, int byte) {
  if (byte == 0) return Unbiased(gpu::PickBytes<0x7540>(word, kBias));
  if (byte == 1) return Unbiased(gpu::PickBytes<0x7541>(word, kBias));
  if (byte == 2) return Unbiased(gpu::PickBytes<0x7542>(word, kBias));
  return Unbiased(gpu::PickBytes<0x7543>(word, kBias));
}

}  // namespace opwelld::color
