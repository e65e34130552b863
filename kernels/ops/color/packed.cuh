// Wide loads and stores, and quick conversions of bytes, for the family's GPU kernels.
//
// A place in an array is an index `at` and the array's `size`, in elements. It may lie partly or
// wholly outside the array, where nothing is stored and what is loaded means nothing.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/core/element.h"
#include "kernels/gpu/vendor.cuh"

namespace opwelld::color {

inline constexpr int kChunkBytes = 16;

template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 1, uint8_t,
                                  std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>>;

// How many elements an array starts after an address that is aligned for kCount of them.
template <int kCount, class T>
OPWELL_DEVICE int SkewOf(const T* array) {
  return static_cast<int>(reinterpret_cast<uintptr_t>(array) / sizeof(T) % kCount);
}

// The aligned words that hold an array, counted from the one that holds element `at`.
class Words {
 public:
  template <class T>
  OPWELL_DEVICE Words(const T* array, int at, int size) {
    constexpr int kBytes = sizeof(T);
    const auto* bytes = reinterpret_cast<const uint8_t*>(array);
    const int skew = kBytes < 4 ? SkewOf<4>(bytes) : 0, byte = skew + at * kBytes;
    words_ = reinterpret_cast<const uint32_t*>(bytes - skew) + (byte >> 2);
    first_ = byte >> 2;
    count_ = (skew + size * kBytes + 3) >> 2;
    shift_ = kBytes < 4 ? 8 * (byte & 3) : 0;
  }

  // The caller may know that the array has the word.
  OPWELL_DEVICE uint32_t At(int i, bool is_inside = false) const {
    return is_inside || first_ + i < count_ ? gpu::LoadReadOnly(words_ + i) : 0;
  }

  // The bits before the element in its word.
  OPWELL_DEVICE uint32_t shift() const { return shift_; }

 private:
  const uint32_t* words_;
  uint32_t first_, count_, shift_;
};

// Elements that move in one access where they are aligned.
template <class T, int kCount = kChunkBytes / sizeof(T)>
struct Packed {
  static constexpr int kElements = kCount, kBytes = kCount * sizeof(T), kPerWord = 4 / sizeof(T);
  using Access =
      std::conditional_t<kBytes == 4, uint32_t, std::conditional_t<kBytes == 8, uint2, uint4>>;

  uint32_t words[kBytes / 4];

  OPWELL_DEVICE static bool IsWhole(const T* array, int at, int size) {
    return at >= 0 && at + kCount <= size && SkewOf<kCount>(array + at) == 0;
  }

  // The caller may know that the place `is_whole`.
  OPWELL_DEVICE void Store(T* array, int at, int size, bool is_whole = false) const {
    if (is_whole || IsWhole(array, at, size)) {
      *reinterpret_cast<Access*>(array + at) = BitCast<Access>(*this);
      return;
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (static_cast<uint32_t>(at + i) < static_cast<uint32_t>(size)) array[at + i] = (*this)[i];
    }
  }

  OPWELL_DEVICE T operator[](int i) const {
    return BitCast<T>(
        static_cast<BitsOf<T>>(words[i / kPerWord] >> 8 * sizeof(T) * (i % kPerWord)));
  }

  // The element must still be zero.
  OPWELL_DEVICE void Put(int i, T value) {
    words[i / kPerWord] |= uint32_t{BitCast<BitsOf<T>>(value)} << 8 * sizeof(T) * (i % kPerWord);
  }
};

using Chunk = Packed<uint8_t>;

// A load of any alignment. Only Get waits for it, so a thread can have several in flight.
template <class T, int kCount = kChunkBytes / sizeof(T)>
class Loading {
 public:
  using Result = Packed<T, kCount>;

  Loading() = default;

  OPWELL_DEVICE Loading(const T* array, int at, int size) {
    if (Result::IsWhole(array, at, size)) {
      using Access = typename Result::Access;
      whole_ = BitCast<Result>(gpu::LoadReadOnly(reinterpret_cast<const Access*>(array + at)));
      return;
    }
    const Words words(array, at, size);
#pragma unroll
    for (int i = 0; i < kWords; ++i) whole_.words[i] = words.At(i);
    shift_ = words.shift();
    if (shift_ != 0) rest_ = words.At(kWords);
  }

  OPWELL_DEVICE Result Get() const {
    Result result;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      const uint32_t next = i + 1 < kWords ? whole_.words[(i + 1) % kWords] : rest_;
      result.words[i] = __funnelshift_r(whole_.words[i], next, shift_);
    }
    return result;
  }

 private:
  static constexpr int kWords = Result::kBytes / 4;

  Result whole_ = {};
  uint32_t rest_ = 0, shift_ = 0;
};

// A bit for each byte of a chunk, set for those from `begin` to before `end`.
OPWELL_DEVICE uint32_t BitsBetween(int begin, int end) {
  const auto below = [](int byte) { return (1U << min(max(byte, 0), kChunkBytes)) - 1; };
  return below(end) & ~below(begin);
}

// Takes each byte by its bit.
OPWELL_DEVICE Chunk Choose(uint32_t bits, const Chunk& if_set, Chunk otherwise) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    // The first product moves each of four bits to a byte of its own.
    const uint32_t mask = ((bits >> 4 * i & 0xF) * 0x204081 & 0x1010101) * 0xFF;
    otherwise.words[i] = (otherwise.words[i] & ~mask) | (if_set.words[i] & mask);
  }
  return otherwise;
}

// To a byte's range. NaN becomes zero.
OPWELL_DEVICE float Saturate(float value) { return fminf(fmaxf(value, 0), 255); }

// Of the low bytes of four numbers.
OPWELL_DEVICE uint32_t Pack(const uint32_t* four) {
  return gpu::PickBytes<0x5410>(gpu::PickBytes<0x40>(four[0], four[1]),
                                gpu::PickBytes<0x40>(four[2], four[3]));
}

// `base`, with one of a word's bytes as its low byte.
OPWELL_DEVICE uint32_t WithByte(uint32_t base, uint32_t word, int byte) {
  if (byte == 0) return gpu::PickBytes<0x7650>(word, base);
  if (byte == 1) return gpu::PickBytes<0x7651>(word, base);
  if (byte == 2) return gpu::PickBytes<0x7652>(word, base);
  return gpu::PickBytes<0x7653>(word, base);
}

// In the mantissa of 2^23, a small number converts much more quickly than by the instruction.
inline constexpr uint32_t kBias = 0x4B000000;
OPWELL_DEVICE float Unbiased(uint32_t biased) { return __uint_as_float(biased) - 0x1p23F; }

OPWELL_DEVICE float FloatOfByte(uint32_t word, int byte) {
  return Unbiased(WithByte(kBias, word, byte));
}

template <class T, int kCount>
OPWELL_DEVICE float FloatOf(const Packed<T, kCount>& packed, int i) {
  if constexpr (std::is_same_v<T, uint8_t>) {
    return FloatOfByte(packed.words[i / 4], i % 4);
  } else {
    return Widen(packed[i]);
  }
}

}  // namespace opwelld::color
