// A vector of pixels at a time. Lanes whose taps all lie in the image are gathered; the others are
// blanked, or done again by the general code.
#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "kernels/cpu/cpu_runner.h"
#include "kernels/epilogue/row_epilogue.h"
#include "kernels/ops/warp/params.h"
#include "kernels/ops/warp/sample.h"
#include "kernels/ops/warp/warp.h"
#include "kernels/ops/warp/with_epilogue.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/ops/warp/cpu.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opwelld::warp::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::CappedTag<float, 16> kFloats;
constexpr hn::RebindToSigned<decltype(kFloats)> kInts;
constexpr int kMaxLanes = 16;
using Floats = hn::Vec<decltype(kFloats)>;
using Ints = hn::Vec<decltype(kInts)>;
using Mask = hn::Mask<decltype(kFloats)>;

HWY_INLINE Floats Splat(float value) { return hn::Set(kFloats, value); }

HWY_INLINE uint32_t BitsOf(Mask mask) {
  uint64_t bits = 0;
  hn::StoreMaskBits(kFloats, mask, reinterpret_cast<uint8_t*>(&bits));
  return static_cast<uint32_t>(bits);
}

// For numbers that an int holds. Highway's conversion spends four more steps on the others.
HWY_INLINE Ints Truncate(Floats value) {
#if HWY_ARCH_X86 && HWY_TARGET == HWY_AVX2
  return Ints{_mm256_cvttps_epi32(value.raw)};
#elif HWY_ARCH_X86 && HWY_TARGET < HWY_AVX2
  return Ints{_mm512_cvttps_epi32(value.raw)};
#else
  return hn::ConvertTo(kInts, value);
#endif
}

// Remap for the first mirror image, which is where most of a reflecting warp's outer pixels lie.
// Other points stay outside, or on the last pixel, and so go to the general code.
HWY_INLINE Floats ReflectOnce(Floats c, int size) {
  const Floats zero = Splat(0), one = Splat(1), length = Splat(static_cast<float>(size));
  const Floats before = hn::Max(hn::Neg(c) - one, zero);
  const Floats after = length + length - c - one;
  return hn::IfThenElse(hn::And(c < zero, c >= hn::Neg(length)), before,
                        hn::IfThenElse(hn::And(c >= length, after >= zero), after, c));
}

// Where a vector of output pixels samples.
struct Points {
  Floats u, v;
  uint32_t inner, blank;
};

template <class T>
HWY_INLINE Points Locate(const Image<T>& image, int x, int y) {
  const Matrix& m = image.matrix;
  const Floats fx = hn::ConvertTo(kFloats, hn::Iota(kInts, 0) + hn::Set(kInts, x));
  const auto fy = static_cast<float>(y);
  Floats u = Splat(m.a0) * fx + Splat(m.a1 * fy) + Splat(m.a2);
  Floats v = Splat(m.b0) * fx + Splat(m.b1 * fy) + Splat(m.b2);
  if (image.projective) {
    const Floats k = Splat(m.c0) * fx + Splat(m.c1 * fy) + Splat(1);
    u = u / k;
    v = v / k;
  }
  if (image.fill_mode == FillMode::kReflect) {
    u = ReflectOnce(u, image.in_width);
    v = ReflectOnce(v, image.in_height);
  }
  const Floats width = Splat(image.inner_width), height = Splat(image.inner_height);
  const Mask inner = hn::And(hn::And(u >= Splat(0), u < width), hn::And(v >= Splat(0), v < height));
  const Mask outside =
      hn::Or(hn::Min(u, v) < Splat(-1), hn::Or(u > width + Splat(1), v > height + Splat(1)));
  const Mask blank = hn::And(outside, hn::Abs(u) + hn::Abs(v) < Splat(0x1p23F));
  // Lanes that are not inner sample the first pixel, harmlessly.
  return {hn::IfThenElseZero(inner, u), hn::IfThenElseZero(inner, v), BitsOf(inner),
          image.blank_outside ? BitsOf(blank) : 0};
}

// One axis's weights for a vector of pixels.
struct VectorWeights {
  Floats low, high;

  HWY_INLINE Floats Mix(Floats a, Floats b) const { return low * a + high * b; }
};

// What a vector of output pixels reads.
struct Sources {
  VectorWeights x, y;
  // Of the top left tap, or the nearest, in elements.
  HWY_ALIGN int32_t offsets[kMaxLanes];
  uint32_t inner, blank;
};

template <Interpolation kInterpolation>
HWY_INLINE void FindSources(const Points& points, int below, int channels, Sources& sources) {
  constexpr bool kNearest = kInterpolation == Interpolation::kNearest;
  const auto whole = [](Floats c)
                         HWY_ATTR { return Truncate(kNearest ? c + Splat(kJustUnderHalf) : c); };
  const Ints column = whole(points.u), row = whole(points.v);
  hn::Store(row * hn::Set(kInts, below) + column * hn::Set(kInts, channels), kInts,
            sources.offsets);
  if constexpr (!kNearest) {
    const Floats left = hn::ConvertTo(kFloats, column), top = hn::ConvertTo(kFloats, row);
    sources.x = {left + Splat(1) - points.u, points.u - left};
    sources.y = {top + Splat(1) - points.v, points.v - top};
  }
}

// The four bytes at each offset.
HWY_INLINE Ints GatherWords(const void* base, Ints byte_offsets) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return hn::GatherOffset(kInts, static_cast<const int32_t*>(base), byte_offsets);
#else
  // Highway's own emulation wants aligned offsets on some targets.
  HWY_ALIGN int32_t lanes[kMaxLanes];
  hn::Store(byte_offsets, kInts, lanes);
  for (size_t i = 0; i < hn::Lanes(kInts); ++i) {
    std::memcpy(&lanes[i], static_cast<const char*>(base) + lanes[i], sizeof(int32_t));
  }
  return hn::Load(kInts, lanes);
#endif
}

HWY_INLINE Floats ByteOf(Ints words, int byte) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  // An index with its top bit set gives zero.
  const Ints place = hn::ShiftLeft<2>(hn::Iota(kInts, 0) & hn::Set(kInts, 3));
  return hn::ConvertTo(kFloats,
                       hn::TableLookupBytesOr0(words, place | hn::Set(kInts, ~0xFF | byte)));
#else
  return hn::ConvertTo(kFloats, hn::ShiftRightSame(words, 8 * byte) & hn::Set(kInts, 0xFF));
#endif
}

// The eight bytes at each offset. By plain loads, since most processors' gathers are slower.
struct WordPairs {
  Ints first, second;

  HWY_INLINE WordPairs(const uint8_t* base, const int32_t* byte_offsets) {
    const auto pair = [&](int lane) {
      int64_t bits = 0;
      std::memcpy(&bits, base + static_cast<uint32_t>(byte_offsets[lane]), sizeof(bits));
      return bits;
    };
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    // The pairs of two lanes, then of the two that are `gap` further on.
    const auto four = [&](int lane, int gap) {
      const auto all = [&](int offset) { return _mm256_set1_epi64x(pair(lane + offset)); };
      return _mm256_blend_epi32(_mm256_blend_epi32(all(0), all(1), 0x0C),
                                _mm256_blend_epi32(all(gap), all(gap + 1), 0xC0), 0xF0);
    };
#if HWY_TARGET == HWY_AVX2
    const __m256 low = _mm256_castsi256_ps(four(0, 4)), high = _mm256_castsi256_ps(four(2, 4));
    first = Ints{_mm256_castps_si256(_mm256_shuffle_ps(low, high, 0x88))};
    second = Ints{_mm256_castps_si256(_mm256_shuffle_ps(low, high, 0xDD))};
#else
    const auto eight = [&](int lane) {
      return Ints{_mm512_inserti64x4(_mm512_castsi256_si512(four(lane, 2)), four(lane + 4, 2), 1)};
    };
    const Ints low = eight(0), high = eight(8);
    first = hn::ConcatEven(kInts, high, low);
    second = hn::ConcatOdd(kInts, high, low);
#endif
#else
    HWY_ALIGN int32_t words[2][kMaxLanes];
    for (int lane = 0; lane < static_cast<int>(hn::Lanes(kInts)); ++lane) {
      const auto both = BitCast<std::array<int32_t, 2> >(pair(lane));
      words[0][lane] = both[0];
      words[1][lane] = both[1];
    }
    first = hn::Load(kInts, words[0]);
    second = hn::Load(kInts, words[1]);
#endif
  }

  HWY_INLINE Floats Byte(int index) const { return ByteOf(index < 4 ? first : second, index % 4); }
};

// Stores the first kChannels bytes of each of `count` lanes.
template <int kChannels>
HWY_INLINE void StorePixels(Ints words, uint8_t* out, int count) {
#if HWY_ARCH_X86 && HWY_TARGET < HWY_AVX2
  if constexpr (kChannels == 3) {
    const __m512i in_quarters =
        _mm512_shuffle_epi8(words.raw, _mm512_set4_epi32(0, 0x0E0D0C0A, 0x09080605, 0x04020100));
    const __m512i order = _mm512_setr_epi32(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0);
    return _mm512_mask_storeu_epi8(out, (uint64_t{1} << 3 * count) - 1,
                                   _mm512_permutexvar_epi32(order, in_quarters));
  }
#endif
  HWY_ALIGN int32_t pixels[kMaxLanes];
  hn::Store(words, kInts, pixels);
  // A three-byte pixel goes as a whole word, whose last byte the next pixel overwrites.
  constexpr int kStore = kChannels == 1 ? 1 : 4;
  for (int i = 0; i < count - 1; ++i, out += kChannels) std::memcpy(out, &pixels[i], kStore);
  std::memcpy(out, &pixels[count - 1], kChannels);
}

// No word reaches past the bottom right tap, which may be the image's last byte.
template <int kChannels>
HWY_INLINE void MixBytes(const uint8_t* in, int below, const Sources& sources, uint8_t* out,
                         int count) {
  const VectorWeights &x = sources.x, &y = sources.y;
  Ints mixed = hn::Zero(kInts);
  if constexpr (kChannels == 1) {
    const Ints taps = hn::Load(kInts, sources.offsets);
    const Ints top = GatherWords(in, taps), bottom = GatherWords(in + below - 2, taps);
    mixed = Truncate(
        y.Mix(x.Mix(ByteOf(top, 0), ByteOf(top, 1)), x.Mix(ByteOf(bottom, 2), ByteOf(bottom, 3))));
  } else {
    constexpr int kSpare = 8 - 2 * kChannels;
    const WordPairs top(in, sources.offsets), bottom(in + below - kSpare, sources.offsets);
    HWY_UNROLL(4)
    for (int c = 0; c < kChannels; ++c) {
      const Floats value =
          y.Mix(x.Mix(top.Byte(c), top.Byte(kChannels + c)),
                x.Mix(bottom.Byte(kSpare + c), bottom.Byte(kSpare + kChannels + c)));
      mixed = mixed | hn::ShiftLeftSame(Truncate(value), 8 * c);
    }
  }
  StorePixels<kChannels>(mixed, out, count);
}

// The element at each byte offset. A 16-bit one comes in a word with the element after it, or if
// kLast with the one before it.
template <class T, bool kLast>
HWY_INLINE Floats GatherFloats(const T* base, Ints byte_offsets) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::BitCast(kFloats, GatherWords(base, byte_offsets));
  } else {
    const Ints high = kLast ? GatherWords(base - 1, byte_offsets) & hn::Set(kInts, ~0xFFFF)
                            : hn::ShiftLeft<16>(GatherWords(base, byte_offsets));
    if constexpr (std::is_same_v<T, Bfloat16>) return hn::BitCast(kFloats, high);
    const Ints magnitude = hn::ShiftRight<3>(high & hn::Set(kInts, INT32_MAX));
    const Floats value = hn::BitCast(kFloats, magnitude) * Splat(0x1p112F);
    // Infinity becomes NaN too, which sends the pixel to the general code.
    return hn::IfThenElse(value < Splat(0x1p16F), hn::CopySign(value, hn::BitCast(kFloats, high)),
                          hn::NaN(kFloats));
  }
}

// Returns a bit for each lane in which a NaN came out.
template <class T>
HWY_INLINE uint32_t MixFloats(const T* in, int below, int channels, const Sources& sources, T* out,
                              int count) {
  const VectorWeights &x = sources.x, &y = sources.y;
  const Ints at = hn::ShiftLeft<sizeof(T) / 2>(hn::Load(kInts, sources.offsets));
  uint32_t not_numbers = 0;
  for (int c = 0; c < channels; ++c, ++in) {
    const Floats value =
        y.Mix(x.Mix(GatherFloats<T, false>(in, at), GatherFloats<T, true>(in + channels, at)),
              x.Mix(GatherFloats<T, false>(in + below, at),
                    GatherFloats<T, true>(in + below + channels, at)));
    not_numbers |= BitsOf(hn::IsNaN(value));
    HWY_ALIGN float values[kMaxLanes];
    hn::Store(value, kFloats, values);
    for (int i = 0; i < count; ++i) out[i * channels + c] = Narrow<T>(values[i]);
  }
  return not_numbers;
}

// Writes `count` pixels, rightly where they are inner. Returns a bit for each one that is right.
template <class Path, class T = typename Path::Element>
HWY_INLINE uint32_t SampleInner(const T* in, int below, int channels, const Sources& sources,
                                T* out, int count) {
  if constexpr (Path::kInterpolation == Interpolation::kNearest) {
    for (int i = 0; i < count; ++i, out += channels) {
      std::memcpy(out, in + sources.offsets[i], channels * sizeof(T));
    }
    return sources.inner;
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    MixBytes<Path::kChannels>(in, below, sources, out, count);
    return sources.inner;
  } else {
    return sources.inner & ~MixFloats(in, below, channels, sources, out, count);
  }
}

// A turned row cuts across the input's, which the hardware's prefetcher does not follow.
template <class T>
class Prefetcher {
 public:
  explicit Prefetcher(const Image<T>& image)
      : image_(image), down_(Ahead(image.matrix.b1)), across_(Ahead(image.matrix.a1)) {}

  HWY_INLINE void Fetch(const Points& points) const {
    const int row =
        std::clamp(static_cast<int>(hn::GetLane(points.v)) + down_, 0, image_.in_height - 1);
    const int column =
        std::clamp(static_cast<int>(hn::GetLane(points.u)) + across_, 0, image_.in_width - 1);
    __builtin_prefetch(image_.in + (row * image_.in_width + column) * image_.channels);
  }

 private:
  static int Ahead(float step_of_a_row) {
    return std::abs(step_of_a_row) < 64 ? static_cast<int>(8 * step_of_a_row) : 0;
  }

  const Image<T>& image_;
  int down_, across_;
};

// Memory is read far faster in order, so an input that the cache holds is fetched first, if `rows`
// of the output are likely to read most of it.
template <class T>
void PrefetchIfSmall(const Image<T>& image, int rows) {
  constexpr int64_t kCachedBytes = 512 << 10, kLineBytes = 64;
  const int64_t pixels = int64_t{image.in_height} * image.in_width;
  const int64_t bytes = pixels * image.channels * int64_t{sizeof(T)};
  if (bytes > kCachedBytes || pixels > int64_t{2} * rows * image.out_width) return;
  for (int64_t at = 0; at < bytes; at += kLineBytes) {
    __builtin_prefetch(reinterpret_cast<const char*>(image.in) + at, 0, 2);
    // GCC drops a loop that only prefetches.
    asm volatile("");
  }
}

// The vectors that are located before any is read. In one loop, each would wait for its own long
// chain from coordinates to addresses to pixels.
constexpr int kVectorsInRun = 16;

// Writes up to kVectorsInRun vectors of row y, from column `first` on.
template <class Path, class T = typename Path::Element>
HWY_INLINE void SampleRun(const Image<T>& image, const Prefetcher<T>& prefetcher, int first, int y,
                          T* pixels) {
  constexpr bool kHasVectorCode =
      Path::kInterpolation == Interpolation::kNearest ||
      (kIsTuned<T> && (Path::kChannels != 0 || !std::is_same_v<T, uint8_t>));
  const int channels = Path::kChannels != 0 ? Path::kChannels : image.channels;
  const int lanes = static_cast<int>(hn::Lanes(kFloats)), below = image.in_width * channels;
  const int width = std::min(kVectorsInRun * lanes, image.out_width - first);

  Sources run[kVectorsInRun];
  Sources* sources = run;
  for (int x = 0; x < width; x += lanes, ++sources) {
    const Points points = Locate(image, first + x, y);
    sources->inner = kHasVectorCode ? points.inner : 0;
    sources->blank = points.blank;
    if (sources->inner == 0) continue;
    prefetcher.Fetch(points);
    FindSources<Path::kInterpolation>(points, below, channels, *sources);
  }

  sources = run;
  for (int x = 0; x < width; x += lanes, ++sources) {
    const int count = std::min(lanes, width - x);
    T* out = pixels + x * channels;
    uint32_t left = (1U << count) - 1;
    if ((left & ~sources->blank) == 0) {
      std::fill_n(out, count * channels, T{});
      continue;
    }
    if constexpr (kHasVectorCode) {
      if (sources->inner != 0)
        left &= ~SampleInner<Path>(image.in, below, channels, *sources, out, count);
    }
    for (; left != 0; left &= left - 1) {
      const int lane = __builtin_ctz(left);
      T* pixel = out + lane * channels;
      if ((sources->blank >> lane & 1) != 0) {
        std::fill_n(pixel, channels, T{});
      } else {
        SamplePixel<T, Path::kInterpolation, Path::kChannels>(image, first + x + lane, y, pixel);
      }
    }
  }
}

// Row `begin` goes to `rows`.
template <class Path, class T = typename Path::Element>
void SampleRows(const Image<T> image, int begin, int end, T* rows) {
  const Prefetcher<T> prefetcher(image);
  const int run_width = kVectorsInRun * static_cast<int>(hn::Lanes(kFloats));
  for (int y = begin; y < end; ++y, rows += image.out_width * image.channels) {
    for (int x = 0; x < image.out_width; x += run_width) {
      SampleRun<Path>(image, prefetcher, x, y, rows + x * image.channels);
    }
  }
}

}  // namespace

void SampleBand(const Launch& launch, int item, int begin, int end) {
  VisitPath(launch, [&]<class Path>(Path) {
    const auto image = ImageOf<typename Path::Element>(launch.items[item]);
    PrefetchIfSmall(image, end - begin);
    SampleRows<Path>(image, begin, end, image.out + begin * image.out_width * image.channels);
  });
}

void SampleBandWithEpilogue(const Launch& launch, int item, const EpilogueTarget& target, int begin,
                            int end) {
  RowEpilogue epilogue(target);
  VisitEpiloguePath(launch, [&]<class Path>(Path) {
    using T = typename Path::Element;
    const Image<T> image = ImageBeforeEpilogue<T>(launch.items[item]);
    PrefetchIfSmall(image, end - begin);
    std::vector<T> row(size_t{3} * image.out_width);
    for (int y = begin; y < end; ++y) {
      SampleRows<Path>(image, y, y + 1, row.data());
      std::copy(row.begin(), row.end(), epilogue.row());
      epilogue.Store(y);
    }
  });
}

}  // namespace opwelld::warp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opwelld::warp {

HWY_EXPORT(SampleBand);
HWY_EXPORT(SampleBandWithEpilogue);

void RunOnCpu(ThreadPool& pool, const Launch& launch) {
  pool.ForEachBand(
      launch.count,
      [&](int item) {
        const int64_t* dims = launch.items[item].outputs[0].spec->dims;
        return ThreadPool::Rows{static_cast<int>(dims[0]), dims[1] * dims[2]};
      },
      [&](int item, int begin, int end) {
        HWY_DYNAMIC_DISPATCH(SampleBand)(launch, item, begin, end);
      });
}

void RunWithEpilogueOnCpu(ThreadPool& pool, const Launch& launch) {
  CpuRunner runner(pool);
  pool.ForEachBand(
      launch.count,
      [&](int item) {
        const Epilogue& epilogue = EpilogueOf(launch.items[item]);
        return ThreadPool::Rows{epilogue.height, epilogue.width};
      },
      [&](int index, int begin, int end) {
        const Item& item = launch.items[index];
        const EpilogueTarget target = TargetOf(runner, EpilogueOf(item), item);
        HWY_DYNAMIC_DISPATCH(SampleBandWithEpilogue)(launch, index, target, begin, end);
      });
}

}  // namespace opwelld::warp
#endif
