// torchvision's arithmetic for the kernel in warp/tiles.cuh.
#include <type_traits>
#include <vector>

#include "kernels/gpu/division.cuh"
#include "kernels/gpu/gpu_runner.cuh"
#include "kernels/ops/gpu_kernels.cuh"
#include "kernels/ops/grid/field.h"
#include "kernels/ops/grid/sample.h"
#include "kernels/ops/warp/tiles.cuh"

namespace opwelld::grid {
namespace {

using warp::Bounds;
using warp::PointKind;

// A thread blurs a strip of one column, and so loads each element once for all of its sums.
struct StripBlur {
  static constexpr int kRows = 8;

  OPWELL_HOST_DEVICE static int Count(const ColumnBlur& blur) {
    return (blur.rows + kRows - 1) / kRows * blur.columns;
  }
  static int64_t Cost(const ColumnBlur& blur) { return kRows * ColumnBlur::Cost(blur); }

  OPWELL_DEVICE static void Apply(const ColumnBlur& blur, int i) {
    const int top = i / blur.columns * kRows, column = i % blur.columns;
    // The reads go back and forth between the first row and the last.
    int phase = (top - blur.radius) % blur.period();
    if (phase < 0) phase += blur.period();
    const int last = (blur.rows - 1) * blur.columns;
    const bool goes_down = phase < blur.rows - 1;
    int at = (goes_down || last == 0 ? phase : blur.period() - phase) * blur.columns;
    int step = last == 0 ? 0 : (goes_down ? blur.columns : -blur.columns);
    const auto next = [&] {
      const float element = gpu::LoadReadOnly(blur.in + column + at);
      at += step;
      if (at == 0 || at == last) step = -step;
      return element;
    };

    float elements[2 * kRows], sums[kRows] = {};
    OPWELL_UNROLL
    for (int j = 0; j < kRows; ++j) elements[kRows + j] = next();
    const float* weights = blur.weights;
    for (int taps = 2 * blur.radius + 1; taps > 0; taps -= kRows, weights += kRows) {
      OPWELL_UNROLL
      for (int j = 0; j < kRows; ++j) {
        elements[j] = elements[kRows + j];
        elements[kRows + j] = next();
      }
      OPWELL_UNROLL
      for (int tap = 0; tap < kRows; ++tap) {
        if (tap >= taps) continue;
        const float weight = gpu::LoadReadOnly(weights + tap);
        OPWELL_UNROLL
        for (int j = 0; j < kRows; ++j) sums[j] += weight * elements[tap + j];
      }
    }

    if (blur.transposes && blur.rows % kRows == 0) {
      auto* out = reinterpret_cast<float4*>(blur.out + column * blur.rows + top);
      for (float& sum : sums) sum *= blur.scale;
      out[0] = {sums[0], sums[1], sums[2], sums[3]};
      out[1] = {sums[4], sums[5], sums[6], sums[7]};
      return;
    }
    OPWELL_UNROLL
    for (int j = 0; j < kRows; ++j) {
      if (top + j < blur.rows) blur.Store(top + j, column, sums[j]);
    }
  }
};

// The two weights along an axis, times `scale`. `floor` is BiasedFloor(c).
struct AxisWeights {
  float of[2];

  OPWELL_DEVICE AxisWeights(float c, float floor, float scale) {
    const float fraction = c - (floor - gpu::kFloorBias);
    of[0] = fmaf(fraction, -scale, scale);
    of[1] = fraction * scale;
  }

  OPWELL_DEVICE void ClearOutside(float floor, uint32_t size) {
    const uint32_t index = warp::Unbiased(floor);
    if (index >= size) of[0] = 0;
    if (index + 1 >= size) of[1] = 0;
  }
};

template <class PathOfSampler>
struct Sampler {
  using Path = PathOfSampler;
  using T = typename Path::Element;
  using Image = grid::Image;
  static constexpr bool kIsNearest = Path::kInterpolation == Interpolation::kNearest;

  const Image& image;
  float fill[4];

  OPWELL_DEVICE explicit Sampler(const Image& of) : image(of) {
    OPWELL_UNROLL
    for (int c = 0; c < (kIsNearest ? 0 : Path::kChannels); ++c) {
      const int index = image.fill_per_channel ? c : 0;
      fill[c] = gpu::LoadReadOnly(static_cast<const float*>(image.fill) + index);
    }
  }

  OPWELL_HOST_DEVICE static bool IsAffine(const Image& image) {
    return image.grid.mapping == Mapping::kAffine;
  }

  OPWELL_HOST_DEVICE static Bounds Corners(const Image& image, int left, int top, int right,
                                           int bottom) {
    if (image.grid.mapping == Mapping::kPerspective) {
      return Bounds::Of<false>(left, top, right, bottom, [&](int x, int y) {
        return SourceOf(image, Mapping::kPerspective, x, y);
      });
    }
    const Bounds plain = Bounds::Of<true>(left, top, right, bottom, [&](int x, int y) {
      return SourceOf(image, Mapping::kAffine, x, y);
    });
    if (image.grid.mapping == Mapping::kAffine) return plain;
    // With its default arguments, an elastic warp moves a pixel by about one.
    constexpr float kReach = 5;
    return {plain.left - kReach, plain.top - kReach, plain.right + kReach, plain.bottom + kReach};
  }

  OPWELL_DEVICE PointKind Cover(Bounds& /*bounds*/) const {
    if (image.grid.mapping == Mapping::kElastic) return PointKind::kOther;
    return IsAffine(image) ? PointKind::kAffine : PointKind::kProjective;
  }

  // A NaN or a huge point is in no window, and a tiny quotient is lost in the subtraction of 1.
  OPWELL_DEVICE Point ProjectivePoint(int x, int y) const {
    return SourceOf<gpu::Divisor>(image, Mapping::kPerspective, x, y);
  }

  OPWELL_DEVICE Point AffinePoint(int x, int y) const {
    return SourceOf(image, Mapping::kAffine, x, y);
  }

  OPWELL_DEVICE Point PointOf(int x, int y) const {
    return SourceOf(image, image.grid.mapping, x, y);
  }

  template <class Window, class P, int kCount>
  OPWELL_DEVICE bool FromWindow(const Window& window, const Point (&points)[kCount],
                                P (&made)[kCount]) const {
    if constexpr (kIsNearest) {
      static_assert(kRoundingBias == gpu::kFloorBias);
      OPWELL_UNROLL
      for (int i = 0; i < kCount; ++i) {
        made[i] = window.At(points[i].u + kRoundingBias, points[i].v + kRoundingBias);
      }
    } else if (kCount > 1 && !image.has_fill) {
      OPWELL_UNROLL
      for (int i = 0; i < kCount; ++i) made[i] = Interpolate<false, P>(window, points[i]);
    } else {
      OPWELL_UNROLL
      for (int i = 0; i < kCount; ++i) made[i] = Interpolate<true, P>(window, points[i]);
    }
    return true;
  }

  // Without a fill, the window's zeros do as well as weights of zero.
  template <bool kMayFill, class P, class Window>
  OPWELL_DEVICE P Interpolate(const Window& window, Point point) const {
    const float column = gpu::BiasedFloor(point.u), row = gpu::BiasedFloor(point.v);
    float taps[Path::kChannels][4];
    window.ReadCell(column, row, taps);
    // With this scale, the product of a weight and a byte's TapValue does not underflow.
    constexpr bool kBytes = std::is_same_v<T, uint8_t>;
    constexpr float kScale = kBytes ? 0x1p126F : 1, kRest = kBytes ? 0x1p23F : 1;
    AxisWeights x(point.u, column, 1), y(point.v, row, kScale);
    if constexpr (kMayFill) {
      x.ClearOutside(column, image.in_width);
      y.ClearOutside(row, image.in_height);
    }
    const float weights[4] = {y.of[0] * x.of[0], y.of[0] * x.of[1], y.of[1] * x.of[0],
                              y.of[1] * x.of[1]};
    const float coverage = CoverageOf(weights) * (1 / kScale);
    P pixel;
    OPWELL_UNROLL
    for (int c = 0; c < Path::kChannels; ++c) {
      const float sum = WeightedSum(weights, taps[c]);
      const bool fills = kMayFill && image.has_fill;
      const float value = fills ? OverFill(sum * kRest, coverage, fill[c]) : sum;
      if constexpr (kBytes) {
        // It lies among the taps and the fill, and so needs no clamp.
        pixel.channels[c] = __float_as_uint(fmaf(value, fills ? 1 : kRest, kRoundingBias));
      } else {
        pixel.channels[c] = Narrow<T>(value);
      }
    }
    return pixel;
  }

  OPWELL_DEVICE void FromImage(Point point, T* channels) const {
    SamplePixel<Path>(image, point, channels);
  }
};

template <class Path, class T = typename Path::Element>
warp::Background BackgroundOf(const Params& params) {
  using warp::Background;
  if constexpr (Path::kInterpolation == Interpolation::kNearest) {
    return {Background::WordOf(reinterpret_cast<const T*>(&params + 1)), params.fill_per_channel,
            true};
  } else {
    const bool fill_is_zero = !params.fill_per_channel &&
                              Background::WordOf(reinterpret_cast<const float*>(&params + 1)) == 0;
    return {0, false, fill_is_zero};
  }
}

struct Enqueuer {
  gpu::Launcher& launcher;
  gpu::GpuRunner& runner;
  const Launch& launch;

  template <class Path, class T = typename Path::Element>
  void operator()(Path) const {
    // bfloat16 images are too rare here to be worth the time that tiled kernels take to compile.
    if constexpr (Path::kChannels == 0 || std::is_same_v<T, Bfloat16>) {
      using Pass = warp::PixelPass<Sampler<warp::Path<T, Path::kInterpolation, 0>>>;
      runner.Run<Pass>(DescribeItems(launch, [&](const Item& item) {
        return Pass{ImageOf(runner, item), static_cast<T*>(item.outputs[0].data)};
      }));
    } else {
      warp::EnqueueTiles<Sampler<Path>>(launcher, runner, launch, [&](const Item& item) {
        return warp::Warp<Image>{ImageOf(runner, item), BackgroundOf<Path>(ParamsOf(item)),
                                 EpilogueOf(item)};
      });
    }
  }
};

}  // namespace

gpu::GpuKernel KernelForGpu() {
  return {kKernelName, [](gpu::Launcher& launcher, const Launch& launch) {
            gpu::GpuRunner runner(launcher);
            MakeDisplacements<StripBlur>(runner, launch);
            VisitPath(launch, Enqueuer{launcher, runner, launch});
          }};
}

}  // namespace opwelld::grid
