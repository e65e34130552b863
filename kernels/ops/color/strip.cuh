// A run of RGB pixels in the registers of a group of threads, with no shared memory or barrier.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/ops/color/packed.cuh"

namespace opwelld::color {

using gpu::kGroupLanes;

OPWELL_DEVICE int LaneOfThread() {
  uint32_t thread = threadIdx.x;
#if defined(__CUDACC__)
  // Otherwise nvcc works out all that follows from the lane before a loop, and has to spill it.
  asm volatile("" : "+r"(thread));
#endif
  return static_cast<int>(thread % kGroupLanes);
}

// Which of 96 consecutive words a lane holds.
enum class Order {
  // Three neighbours, and so whole pixels.
  kPixels,
  // One in every 32, so that the group stores whole cache lines.
  kMemory
};

template <class T>
struct Strip {
  static constexpr bool kBytes = std::is_same_v<T, uint8_t>;
  // A lane holds this many triples of words. A triple has as many pixels as a word has elements.
  static constexpr int kTriples = 4, kPerWord = 4 / sizeof(T);
  static constexpr int kPixels = kTriples * kGroupLanes * kPerWord, kElements = 3 * kPixels;

  static constexpr int kMostLead = kPerWord - 1;

  using Triple = uint32_t[3];

  Triple words[kTriples];

  // How many pixels before an image its first strip starts, so that its stores to `out` are
  // aligned.
  OPWELL_DEVICE static int LeadFor(const void* out, int element_bytes, bool is_planar) {
    const auto address = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(out));
    const int skew = static_cast<int>((address >> element_bytes / 2) % kPerWord);
    return is_planar ? skew : (kPerWord - skew) % kPerWord;
  }

  // Where a word lies, in words after the lane's first.
  OPWELL_DEVICE static constexpr int Offset(Order order, int triple, int word) {
    return 3 * kGroupLanes * triple + (order == Order::kPixels ? word : kGroupLanes * word);
  }

  // The lane's first element, in a strip that starts at element `start`.
  OPWELL_DEVICE static int FirstOfLane(Order order, int start) {
    return start + (order == Order::kPixels ? 3 : 1) * kPerWord * LaneOfThread();
  }

  template <Order kOrder>
  OPWELL_DEVICE void Load(const T* array, int start, int size) {
    const Words source(array, FirstOfLane(kOrder, start), size);
    const auto load = [&](bool is_inside) {
      ForEachWord([&](int t, int j) { words[t][j] = source.At(Offset(kOrder, t, j), is_inside); });
      if (source.shift() == 0) return;
      ForEachWord([&](int t, int j) {
        const uint32_t next = kOrder == Order::kPixels && j < 2
                                  ? words[t][(j + 1) % 3]
                                  : source.At(Offset(kOrder, t, j) + 1, is_inside);
        words[t][j] = __funnelshift_r(words[t][j], next, source.shift());
      });
    };
    start >= 0 && start + kElements <= size ? load(true) : load(false);
  }

  OPWELL_DEVICE float Value(int triple, int i) const { return ValueOf(words[triple], i); }

  // Element i of a triple.
  OPWELL_DEVICE static float ValueOf(const Triple& triple, int i) {
    return FloatOf(Packed<T, kPerWord>{{triple[i / kPerWord]}}, i % kPerWord);
  }

  // Sets a triple's elements to value_of(i). Bytes are truncated, and must be in range.
  template <class Make>
  OPWELL_DEVICE void Set(int triple, Make value_of) {
    uint32_t bits[3 * kPerWord];
#pragma unroll
    for (int i = 0; i < 3 * kPerWord; ++i) {
      const float value = value_of(i);
      bits[i] = kBytes ? gpu::TruncateIntoLowByte(value) : BitCast<BitsOf<T>>(Narrow<T>(value));
    }
#pragma unroll
    for (int j = 0; j < 3; ++j) {
      if constexpr (kPerWord == 4) {
        words[triple][j] = Pack(bits + 4 * j);
      } else if constexpr (kPerWord == 2) {
        words[triple][j] = gpu::PickBytes<0x5410>(bits[2 * j], bits[2 * j + 1]);
      } else {
        words[triple][j] = bits[j];
      }
    }
  }

  // From Order::kPixels.
  OPWELL_DEVICE void ToMemoryOrder() {
    const int lane = LaneOfThread(), third = lane % 3;
#pragma unroll
    for (auto& triple : words) {
      // Word j of a lane goes to lane 3 * lane + j, modulo 32, where 11 is the inverse of 3.
      uint32_t got[3];
#pragma unroll
      for (int j = 0; j < 3; ++j) {
        got[j] = gpu::GroupShuffle(static_cast<int>(triple[j]), (lane - j) * 11 & 31);
      }
#pragma unroll
      for (int j = 0; j < 3; ++j) {
        triple[j] = third == 0   ? got[2 * j % 3]
                    : third == 1 ? got[(2 * j + 1) % 3]
                                 : got[(2 * j + 2) % 3];
      }
    }
  }

  // From Order::kMemory. convert(word, j) gives the Packed outputs of word j of a triple. The strip
  // must start where LeadFor says.
  template <class Out, class Convert>
  OPWELL_DEVICE void Store(Out* array, int start, int size, Convert convert) const {
    const int first = FirstOfLane(Order::kMemory, start);
    ForEachTriple(
        start >= 0 && start + kElements <= size, [&](const Triple& triple, int t, bool is_whole) {
#pragma unroll
          for (int j = 0; j < 3; ++j) {
            convert(triple[j], j)
                .Store(array, first + Offset(Order::kMemory, t, j) * kPerWord, size, is_whole);
          }
        });
  }

  OPWELL_DEVICE void Store(T* array, int start, int size) const {
    Store(array, start, size, [](uint32_t word, int) { return Packed<T, kPerWord>{{word}}; });
  }

  // Calls visit(triple, element) for the lane's elements that lie in the array.
  template <class Visit>
  OPWELL_DEVICE void ForEachElement(Order order, int start, int size, Visit visit) const {
    const uint32_t first = FirstOfLane(order, start);
    ForEachTriple(
        start >= 0 && start + kElements <= size, [&](const Triple& triple, int t, bool is_whole) {
#pragma unroll
          for (int i = 0; i < 3 * kPerWord; ++i) {
            const uint32_t at = first + Offset(order, t, i / kPerWord) * kPerWord + i % kPerWord;
            if (is_whole || at < static_cast<uint32_t>(size)) visit(triple, i);
          }
        });
  }

  // Calls visit(triple, its index, is_whole). The longer code for an array's ends is not unrolled.
  template <class Visit>
  OPWELL_DEVICE void ForEachTriple(bool is_whole, Visit visit) const {
    if (is_whole) {
#pragma unroll
      for (int t = 0; t < kTriples; ++t) visit(words[t], t, true);
      return;
    }
    Strip rest = *this;
#pragma unroll 1
    for (int t = 0; t < kTriples; ++t) {
      visit(rest.words[0], t, false);
      ForEachWord([&](int to, int j) {
        rest.words[to][j] = rest.words[to + 1 < kTriples ? to + 1 : to][j];
      });
    }
  }

  // Calls visit(triple, word).
  template <class Visit>
  OPWELL_DEVICE static void ForEachWord(Visit visit) {
#pragma unroll
    for (int i = 0; i < 3 * kTriples; ++i) visit(i / 3, i % 3);
  }
};

}  // namespace opwelld::color
