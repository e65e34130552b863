// Waveform to log-mel features in one kernel. A block takes some frames through a Stockham FFT in
// shared memory, with each pair of samples as one complex number, and then through the mel bands.
#include <vector>

#include "kernels/gpu/gpu_runner.cuh"
#include "kernels/ops/gpu_kernels.cuh"
#include "kernels/ops/spectral/passes.h"

namespace opwelld::spectral {
namespace {

using gpu::LoadReadOnly;
using Point = Complex<float>;

constexpr int kThreads = 256;
constexpr int kPointsPerBlock = 2048;

// A gap after every 16 points spreads the first pass's stores over the banks.
OPWELL_HOST_DEVICE constexpr int Spaced(int index) { return index + index / 16; }

OPWELL_DEVICE Point operator+(Point a, Point b) { return {a.re + b.re, a.im + b.im}; }
OPWELL_DEVICE Point operator-(Point a, Point b) { return {a.re - b.re, a.im - b.im}; }
OPWELL_DEVICE Point operator*(Point a, Point b) {
  return {fmaf(a.re, b.re, -(a.im * b.im)), fmaf(a.re, b.im, a.im * b.re)};
}
OPWELL_DEVICE Point TimesMinusI(Point a) { return {a.im, -a.re}; }
OPWELL_DEVICE Point Mix(float p, Point a, float q, Point b) {
  return {fmaf(p, a.re, q * b.re), fmaf(p, a.im, q * b.im)};
}

OPWELL_DEVICE void Butterfly(Point (&v)[4]) {
  const Point even_sum = v[0] + v[2], even_difference = v[0] - v[2];
  const Point odd_sum = v[1] + v[3], odd_difference = TimesMinusI(v[1] - v[3]);
  v[0] = even_sum + odd_sum;
  v[1] = even_difference + odd_difference;
  v[2] = even_sum - odd_sum;
  v[3] = even_difference - odd_difference;
}

OPWELL_DEVICE void Butterfly(Point (&v)[5]) {
  constexpr float kCos1 = 0.309016994F, kCos2 = -0.809016994F;
  constexpr float kSin1 = 0.951056516F, kSin2 = 0.587785252F;
  const Point outer = v[1] + v[4], inner = v[2] + v[3];
  const Point outer_turned = TimesMinusI(v[1] - v[4]), inner_turned = TimesMinusI(v[2] - v[3]);
  const Point first = v[0] + Mix(kCos1, outer, kCos2, inner);
  const Point second = v[0] + Mix(kCos2, outer, kCos1, inner);
  const Point first_turned = Mix(kSin1, outer_turned, kSin2, inner_turned);
  const Point second_turned = Mix(kSin2, outer_turned, -kSin1, inner_turned);
  v[0] = v[0] + outer + inner;
  v[1] = first + first_turned;
  v[2] = second + second_turned;
  v[3] = second - second_turned;
  v[4] = first - first_turned;
}

OPWELL_DEVICE void Butterfly(Point (&v)[8]) {
  constexpr float kRootHalf = 0.707106781F;
  Point even[4] = {v[0], v[2], v[4], v[6]}, odd[4] = {v[1], v[3], v[5], v[7]};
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

struct Clip {
  const float* signals;
  float* features;
  Tables<float> tables;
  Framing framing;
  Mel mel;
  int lines;
};

// For frames of 2 * kPoints samples.
template <int kPoints>
struct Block {
  static constexpr int kFrames = kPointsPerBlock / kPoints;
  // Odd, so that the frames' bins lie in different banks.
  static constexpr int kBinStride = kPoints + 1;

  const Clip& clip;
  int first_line;
  Point *from, *to;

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
      const int start = (line - row * framing.frames) * framing.step;
      const int present = min(framing.used, framing.samples - start);
      const float* samples = clip.signals + row * framing.samples + start;
      const auto windowed = [&](int at) {
        return at < present ? LoadReadOnly(samples + at) * LoadReadOnly(clip.tables.window + at)
                            : 0;
      };
      Point v[8];
#pragma unroll
      for (int r = 0; r < 8; ++r) {
        v[r] = {windowed(2 * (j + r * kSpan)), windowed(2 * (j + r * kSpan) + 1)};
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
      Point v[kRadix];
#pragma unroll
      for (int r = 0; r < kRadix; ++r) {
        v[r] = from[Spaced(base + j + r * kSpan)];
        if (r > 0) v[r] = v[r] * LoadReadOnly(clip.tables.twiddles + r * k * (2 * kSpan / kDone));
      }
      Butterfly(v);
#pragma unroll
      for (int r = 0; r < kRadix; ++r) to[Spaced(base + (j - k) * kRadix + k + r * kDone)] = v[r];
    }
    EndPass();
    if constexpr (sizeof...(kLater) > 0) Join<kDone * kRadix, kLater...>();
  }

  // Bins k and kPoints - k of the real transform come from the same two points. No band has bin 0.
  OPWELL_DEVICE void Measure() {
    constexpr int kPairs = kPoints / 2;
    const bool squared = clip.mel.squared;
    for (int i = threadIdx.x; i < kFrames * kPairs; i += kThreads) {
      const int frame = i / kPairs, k = i % kPairs + 1, base = frame * kPoints;
      float* strengths = &to->re + frame * kBinStride;
      const Point a = from[Spaced(base + k)], b = from[Spaced(base + kPoints - k)];
      const Point even = {(a.re + b.re) / 2, (a.im - b.im) / 2};
      const Point odd =
          Point{(a.im + b.im) / 2, (b.re - a.re) / 2} * LoadReadOnly(clip.tables.twiddles + k);
      strengths[k] = Strength(even + odd, squared);
      if (k < kPairs) {
        strengths[kPoints - k] = Strength(even - odd, squared);
      } else {
        const Point ends = from[Spaced(base)];
        strengths[kPoints] = Strength(Point{ends.re - ends.im, 0}, squared);
      }
    }
    EndPass();
  }

  // Neighbouring threads take one band of different frames, and so loop equally long.
  OPWELL_DEVICE void Store() const {
    const int bands = clip.mel.bands;
    const auto log_offset = static_cast<float>(clip.mel.log_offset);
    for (int i = threadIdx.x; i < kFrames * bands; i += kThreads) {
      const int frame = i % kFrames, band = i / kFrames;
      if (first_line + frame >= clip.lines) continue;
      const float* strengths = &from->re + frame * kBinStride;
      const float sum = BandSum(clip.tables, band, [&](int bin) { return strengths[bin]; });
      gpu::AsGlobal(clip.features)[(first_line + frame) * bands + band] = logf(log_offset + sum);
    }
  }
};

template <int kPoints, int... kRadices>
__global__ void __launch_bounds__(kThreads)
    LogMelKernel(const gpu::Tiled<Clip>* __restrict__ items) {
  __shared__ Point buffers[2][Spaced(kPointsPerBlock)];
  const auto tile = gpu::TileOfBlock(items);
  if (tile.y > 0) return;
  const Clip clip = tile.work;
  Block<kPoints> block{clip, tile.x * Block<kPoints>::kFrames, buffers[0], buffers[1]};
  block.Load();
  block.template Join<8, kRadices...>();
  block.Measure();
  block.Store();
}

template <int kPoints, int... kRadices>
void EnqueueIfOfLength(gpu::Launcher& launcher, const Launch& launch) {
  static_assert((8 * ... * kRadices) == kPoints);
  if (launch.variant != 2 * kPoints) return;
  gpu::GpuRunner runner(launcher);
  std::vector<gpu::Tiled<Clip>> clips = DescribeItems(launch, [&](const Item& item) {
    const Recipe recipe = RecipeOf(item);
    const Clip clip{static_cast<const float*>(item.inputs[0].data),
                    static_cast<float*>(item.outputs[0].data),
                    TablesOf<float>(runner, item, /*fused=*/true),
                    recipe.framing,
                    recipe.mel,
                    recipe.rows.count * recipe.framing.frames};
    return gpu::Cover(clip, {clip.lines}, {Block<kPoints>::kFrames});
  });
  launcher.Run(LogMelKernel<kPoints, kRadices...>, clips, kThreads);
}

}  // namespace

gpu::GpuKernel FusedKernelForGpu() {
  // One for each of kFusedLengths, which is the launch's variant.
  return {kFusedKernelName, [](gpu::Launcher& launcher, const Launch& launch) {
            EnqueueIfOfLength<128, 4, 4>(launcher, launch);
            EnqueueIfOfLength<200, 5, 5>(launcher, launch);
            EnqueueIfOfLength<256, 8, 4>(launcher, launch);
            EnqueueIfOfLength<512, 8, 8>(launcher, launch);
            EnqueueIfOfLength<1024, 8, 4, 4>(launcher, launch);
          }};
}

}  // namespace opwelld::spectral
