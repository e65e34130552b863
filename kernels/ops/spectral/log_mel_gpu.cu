// Waveform to log-mel features in one kernel. A block takes some frames through a Stockham FFT in
// shared memory, with each pair of samples as one complex number, and then through the mel bands.
#include <cmath>
#include <type_traits>
#include <vector>

#include "kernels/gpu/gpu_runner.cuh"
#include "kernels/ops/gpu_kernels.cuh"
#include "kernels/ops/spectral/passes.h"
#include "kernels/ops/spectral/whisper.h"

namespace opwelld::spectral {
namespace {

using gpu::LoadReadOnly;

// A block's two buffers take 34 KiB in either precision.
template <class Real>
constexpr int kPointsPerBlock = 8192 / sizeof(Real);
template <class Real>
constexpr int kThreadsPerBlock = kPointsPerBlock<Real> / 8;

// A gap after every 16 points spreads the first pass's stores over the banks.
OPWELL_HOST_DEVICE constexpr int Spaced(int index) { return index + index / 16; }

template <class Real>
OPWELL_DEVICE Complex<Real> operator+(Complex<Real> a, Complex<Real> b) {
  return {a.re + b.re, a.im + b.im};
}
template <class Real>
OPWELL_DEVICE Complex<Real> operator-(Complex<Real> a, Complex<Real> b) {
  return {a.re - b.re, a.im - b.im};
}
template <class Real>
OPWELL_DEVICE Complex<Real> operator*(Complex<Real> a, Complex<Real> b) {
  return {std::fma(a.re, b.re, -(a.im * b.im)), std::fma(a.re, b.im, a.im * b.re)};
}
template <class Real>
OPWELL_DEVICE Complex<Real> TimesMinusI(Complex<Real> a) {
  return {a.im, -a.re};
}
template <class Real>
OPWELL_DEVICE Complex<Real> Mix(Real p, Complex<Real> a, Real q, Complex<Real> b) {
  return {std::fma(p, a.re, q * b.re), std::fma(p, a.im, q * b.im)};
}

template <class Real>
OPWELL_DEVICE void Butterfly(Complex<Real> (&v)[4]) {
  const Complex<Real> even_sum = v[0] + v[2], even_difference = v[0] - v[2];
  const Complex<Real> odd_sum = v[1] + v[3], odd_difference = TimesMinusI(v[1] - v[3]);
  v[0] = even_sum + odd_sum;
  v[1] = even_difference + odd_difference;
  v[2] = even_sum - odd_sum;
  v[3] = even_difference - odd_difference;
}

template <class Real>
OPWELL_DEVICE void Butterfly(Complex<Real> (&v)[5]) {
  constexpr Real kCos1 = 0.30901699437494742, kCos2 = -0.80901699437494742;
  constexpr Real kSin1 = 0.95105651629515357, kSin2 = 0.58778525229247313;
  const Complex<Real> outer = v[1] + v[4], inner = v[2] + v[3];
  const Complex<Real> outer_turned = TimesMinusI(v[1] - v[4]),
                      inner_turned = TimesMinusI(v[2] - v[3]);
  const Complex<Real> first = v[0] + Mix(kCos1, outer, kCos2, inner);
  const Complex<Real> second = v[0] + Mix(kCos2, outer, kCos1, inner);
  const Complex<Real> first_turned = Mix(kSin1, outer_turned, kSin2, inner_turned);
  const Complex<Real> second_turned = Mix(kSin2, outer_turned, -kSin1, inner_turned);
  v[0] = v[0] + outer + inner;
  v[1] = first + first_turned;
  v[2] = second + second_turned;
  v[3] = second - second_turned;
  v[4] = first - first_turned;
}

template <class Real>
OPWELL_DEVICE void Butterfly(Complex<Real> (&v)[8]) {
  constexpr Real kRootHalf = 0.70710678118654752;
  Complex<Real> even[4] = {v[0], v[2], v[4], v[6]}, odd[4] = {v[1], v[3], v[5], v[7]};
  Butterfly(even);
  Butterfly(odd);
  odd[1] = {(odd[1].re + odd[1].im) * kRootHalf, (odd[1].im - odd[1].re) * kRootHalf};
  odd[2] = TimesMinusI(odd[2]);
  odd[3] = {(odd[3].im - odd[3].re) * kRootHalf, (odd[3].re + odd[3].im) * -kRootHalf};
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    v[k] = even[k] + odd[k];
    v[k + 4] = even[k] - odd[k];
  }
}

// `Real` is that of the tables and the arithmetic.
template <class Real>
struct Clip {
  const float* signals;
  float* features;
  Tables<Real> tables;
  Framing framing;
  Mel mel;
  int lines;
  // Only for Whisper: the KeyOf its greatest feature, which starts as zero.
  uint32_t* greatest;
};

// Only Whisper's features are in double. They lie band by band, and are scaled as they are stored.
template <class Real>
constexpr bool kIsWhisper = std::is_same_v<Real, double>;

// Keys sort as their values do. NaN has the greatest.
OPWELL_DEVICE uint32_t KeyOf(float value) {
  const uint32_t bits = __float_as_uint(value);
  return IsNan(value) ? ~0U : (bits >> 31 != 0 ? ~bits : bits | 0x80000000U);
}
OPWELL_DEVICE float OfKey(uint32_t key) {
  return __uint_as_float(key >> 31 != 0 ? key & 0x7FFFFFFFU : ~key);
}

// For frames of 2 * kPoints samples.
template <class Real, int kPoints>
struct Block {
  using Point = Complex<Real>;

  static constexpr int kThreads = kThreadsPerBlock<Real>;
  static constexpr int kFrames = kPointsPerBlock<Real> / kPoints;
  // Odd, so that the frames' bins lie in different banks.
  static constexpr int kBinStride = kPoints + 1;

  const Clip<Real>& clip;
  int first_line;
  Point *from, *to;

  OPWELL_DEVICE Point Twiddle(int k) const {
    using Pair = std::conditional_t<sizeof(Real) == 4, float2, double2>;
    return BitCast<Point>(LoadReadOnly(reinterpret_cast<const Pair*>(clip.tables.twiddles) + k));
  }

  OPWELL_DEVICE void EndPass() {
    __syncthreads();
    Point* const written = to;
    to = from;
    from = written;
  }

  // The first pass, of radix 8, has no twiddles and reads the windowed samples.
  OPWELL_DEVICE void Load() {
    constexpr int kSpan = kPoints / 8;
    const Framing& framing = clip.framing;
    const int frame = static_cast<int>(threadIdx.x) / kSpan,
              j = static_cast<int>(threadIdx.x) % kSpan;
    if (frame < kFrames) {
      const int line = min(first_line + frame, clip.lines - 1), row = line / framing.frames;
      const int start = (line - row * framing.frames) * framing.step - framing.margin;
      const float* samples = clip.signals + row * framing.samples;
      Point v[8];
      const auto load = [&](auto place_of) {
        const auto windowed = [&](int at) {
          const int place = place_of(start + at);
          return at < framing.used && place < framing.samples
                     ? LoadReadOnly(samples + place) * LoadReadOnly(clip.tables.window + at)
                     : 0;
        };
#pragma unroll
        for (int r = 0; r < 8; ++r) {
          v[r] = {windowed(2 * (j + r * kSpan)), windowed(2 * (j + r * kSpan) + 1)};
        }
      };
      // Only the first and the last few frames pay for the reflection.
      if (framing.margin > 0 && (start < 0 || start + framing.used > framing.extent)) {
        load([&](int place) { return Reflected(place, framing.extent); });
      } else {
        load([](int place) { return place; });
      }
      Butterfly(v);
#pragma unroll
      for (int r = 0; r < 8; ++r) to[Spaced(frame * kPoints + 8 * j + r)] = v[r];
    }
    EndPass();
  }

  // Joins transforms of kDone points into those of kDone * kRadix.
  template <int kDone, int kRadix, int... kLater>
  OPWELL_DEVICE void Join() {
    constexpr int kSpan = kPoints / kRadix;
    for (int i = threadIdx.x; i < kFrames * kSpan; i += kThreads) {
      const int base = i / kSpan * kPoints, j = i % kSpan, k = j % kDone;
      Point v[kRadix], twiddles[kRadix];
      v[0] = from[Spaced(base + j)];
#pragma unroll
      for (int r = 1; r < kRadix; ++r) {
        // A product is cheaper than a scattered load, and double has the digits to spare.
        twiddles[r] = sizeof(Real) == 8 && r > 1 ? twiddles[r / 2] * twiddles[r - r / 2]
                                                 : Twiddle(r * k * (2 * kSpan / kDone));
        v[r] = from[Spaced(base + j + r * kSpan)] * twiddles[r];
      }
      Butterfly(v);
#pragma unroll
      for (int r = 0; r < kRadix; ++r) to[Spaced(base + (j - k) * kRadix + k + r * kDone)] = v[r];
    }
    EndPass();
    if constexpr (sizeof...(kLater) > 0) Join<kDone * kRadix, kLater...>();
  }

  // Bins k and kPoints - k of the real transform come from the same two points.
  OPWELL_DEVICE void Measure() {
    constexpr int kPairs = kPoints / 2;
    const bool squared = clip.mel.squared;
    for (int i = threadIdx.x; i < kFrames * kPairs; i += kThreads) {
      const int frame = i / kPairs, k = i % kPairs + 1, base = frame * kPoints;
      Real* strengths = &to->re + frame * kBinStride;
      const Point a = from[Spaced(base + k)], b = from[Spaced(base + kPoints - k)];
      const Point even = {(a.re + b.re) / 2, (a.im - b.im) / 2};
      const Point odd = Point{(a.im + b.im) / 2, (b.re - a.re) / 2} * Twiddle(k);
      strengths[k] = Strength(even + odd, squared);
      if (k < kPairs) {
        strengths[kPoints - k] = Strength(even - odd, squared);
      } else {
        const Point ends = from[Spaced(base)];
        strengths[0] = Strength(Point{ends.re + ends.im, 0}, squared);
        strengths[kPoints] = Strength(Point{ends.re - ends.im, 0}, squared);
      }
    }
    EndPass();
  }

  // Neighbouring threads take one band of different frames, and so loop equally long.
  OPWELL_DEVICE void Store() const {
    const int bands = clip.mel.bands;
    float* features = gpu::AsGlobal(clip.features);
    uint32_t greatest = 0;
    for (int i = threadIdx.x; i < kFrames * bands; i += kThreads) {
      const int frame = i % kFrames, band = i / kFrames;
      if (first_line + frame >= clip.lines) continue;
      const Real* strengths = &from->re + frame * kBinStride;
      const Real sum = BandSum(clip.tables, band, [&](int bin) { return strengths[bin]; });
      const float feature = LogOf(clip.mel, static_cast<float>(sum));
      if constexpr (kIsWhisper<Real>) {
        features[band * kWhisperFrames + first_line + frame] = ScaledFeature(feature);
        greatest = max(greatest, KeyOf(feature));
      } else {
        features[(first_line + frame) * bands + band] = feature;
      }
    }
    if constexpr (kIsWhisper<Real>) {
      const int lane = static_cast<int>(threadIdx.x) % gpu::kGroupLanes;
#pragma unroll
      for (int reach = 1; reach < gpu::kGroupLanes; reach *= 2) {
        const uint32_t other = gpu::GroupShuffle(static_cast<int>(greatest), lane ^ reach);
        greatest = max(greatest, other);
      }
      if (lane == 0) atomicMax(gpu::AsGlobal(clip.greatest), greatest);
    }
  }
};

template <class Real, int kPoints, int... kRadices>
__global__ void __launch_bounds__(kThreadsPerBlock<Real>)
    LogMelKernel(const gpu::Tiled<Clip<Real>>* __restrict__ items) {
  __shared__ Complex<Real> buffers[2][Spaced(kPointsPerBlock<Real>)];
  const auto tile = gpu::TileOfBlock(items);
  if (tile.y > 0) return;
  const Clip<Real> clip = tile.work;
  Block<Real, kPoints> block{clip, tile.x * Block<Real, kPoints>::kFrames, buffers[0], buffers[1]};
  block.Load();
  block.template Join<8, kRadices...>();
  block.Measure();
  block.Store();
}

template <class Real, int kPoints, int... kRadices>
void EnqueueIfOfLength(gpu::Launcher& launcher, const Launch& launch) {
  static_assert((8 * ... * kRadices) == kPoints);
  if (launch.variant != 2 * kPoints) return;
  gpu::GpuRunner runner(launcher);
  std::vector<gpu::Tiled<Clip<Real>>> clips = DescribeItems(launch, [&](const Item& item) {
    const Recipe recipe = RecipeOf(item);
    const Clip<Real> clip{static_cast<const float*>(item.inputs[0].data),
                          static_cast<float*>(item.outputs[0].data),
                          TablesOf<Real>(runner, item, /*fused=*/true),
                          recipe.framing,
                          recipe.mel,
                          recipe.rows.count * recipe.framing.frames,
                          static_cast<uint32_t*>(item.scratch)};
    return gpu::Cover(clip, {clip.lines}, {Block<Real, kPoints>::kFrames});
  });
  launcher.Run(LogMelKernel<Real, kPoints, kRadices...>, clips, kThreadsPerBlock<Real>);
}

struct WhisperClip {
  float* features;
  uint32_t* greatest;
  int frames, bands;
};

struct ClearGreatest {
  OPWELL_HOST_DEVICE static int Count(const WhisperClip& /*clip*/) { return 1; }
  OPWELL_DEVICE static void Apply(const WhisperClip& clip, int /*i*/) { *clip.greatest = 0; }
};

// Raises a few frames of a band to the floor, and fills those that follow the clip.
struct RaiseToFloor {
  static constexpr int kFrames = 4;
  static_assert(kWhisperFrames % kFrames == 0);

  OPWELL_HOST_DEVICE static int Count(const WhisperClip& clip) {
    return clip.bands * kWhisperFrames / kFrames;
  }

  OPWELL_DEVICE static void Apply(const WhisperClip& clip, int index) {
    const float least = ScaledFeature(OfKey(LoadReadOnly(clip.greatest)) - kWhisperRange);
    float* features = gpu::AsGlobal(clip.features) + index * kFrames;
    const int known = clip.frames - index * kFrames % kWhisperFrames;
    float values[kFrames];
#pragma unroll
    for (int i = 0; i < kFrames; ++i) values[i] = i < known ? features[i] : ScaledFeature(kSilence);
#pragma unroll
    for (int i = 0; i < kFrames; ++i) {
      if (i >= known || !(values[i] > least)) features[i] = values[i] > least ? values[i] : least;
    }
  }
};

void EnqueueWhisper(gpu::Launcher& launcher, const Launch& launch) {
  const std::vector<WhisperClip> clips = DescribeItems(launch, [](const Item& item) {
    const Recipe recipe = RecipeOf(item);
    return WhisperClip{static_cast<float*>(item.outputs[0].data),
                       static_cast<uint32_t*>(item.scratch), recipe.framing.frames,
                       recipe.mel.bands};
  });
  gpu::GpuRunner runner(launcher);
  runner.Run<ClearGreatest>(clips);
  EnqueueIfOfLength<double, 200, 5, 5>(launcher, launch);
  runner.Run<RaiseToFloor>(clips);
}

}  // namespace

gpu::GpuKernel FusedKernelForGpu() {
  // One for each of kFusedLengths, which is the launch's variant.
  return {kFusedKernelName, [](gpu::Launcher& launcher, const Launch& launch) {
            EnqueueIfOfLength<float, 128, 4, 4>(launcher, launch);
            EnqueueIfOfLength<float, 200, 5, 5>(launcher, launch);
            EnqueueIfOfLength<float, 256, 8, 4>(launcher, launch);
            EnqueueIfOfLength<float, 512, 8, 8>(launcher, launch);
            EnqueueIfOfLength<float, 1024, 8, 4, 4>(launcher, launch);
          }};
}

gpu::GpuKernel WhisperKernelForGpu() { return {kWhisperKernelName, EnqueueWhisper}; }

}  // namespace opwelld::spectral
