// TensorFlow's arithmetic for the kernel in tiles.cuh.
#include <type_traits>
#include <vector>

#include "kernels/gpu/gpu_runner.cuh"
#include "kernels/ops/gpu_kernels.cuh"
#include "kernels/ops/warp/params.h"
#include "kernels/ops/warp/sample.h"
#include "kernels/ops/warp/tiles.cuh"
#include "kernels/ops/warp/with_epilogue.h"

namespace opwelld::warp {
namespace {

// The weights of `c`, times `scale`, which is a power of two. `floor` is BiasedFloor(c).
struct ScaledWeights {
  float low, high;

  OPWELL_DEVICE ScaledWeights(float c, float floor, float scale)
      : low(fmaf(c, -scale, fmaf(floor, scale, (1 - gpu::kFloorBias) * scale))),
        high(fmaf(c, scale, -fmaf(floor, scale, -gpu::kFloorBias * scale))) {}

  OPWELL_DEVICE float Mix(float a, float b) const { return low * a + high * b; }
};

__device__ __attribute__((noinline)) float RemapOutOfLine(float c, int size, FillMode mode) {
  return Remap(c, size, mode);
}

// Moves a range of coordinates to where the fill mode takes most of them.
OPWELL_DEVICE void RemapRange(float& first, float& last, int size, FillMode mode) {
  const auto length = static_cast<float>(size);
  if (mode == FillMode::kReflect) {
    const float from = first, to = last;
    first = fmaxf(-to - 1, fminf(from, 2 * length - 1 - to));
    last = fminf(2 * length - 1 - from, fmaxf(to, -from));
  } else if (mode != FillMode::kNearest) {
    const float shift = length * (first + last < 0 ? -1.0F : (first + last > 2 * length ? 1 : 0));
    first -= shift;
    last -= shift;
  }
  // The pixel after a periodic image's last is its first, which no window has there.
  const float edge = length - (mode == FillMode::kPeriodic ? 1.5F : 1);
  first = fmaxf(fminf(first, edge), 0);
  last = fminf(fmaxf(last, 0), edge);
}

template <class PathOfSampler>
struct Sampler {
  using Path = PathOfSampler;
  using T = typename Path::Element;
  using Image = warp::Image<T>;

  const Image& image;

  OPWELL_DEVICE explicit Sampler(const Image& of) : image(of) {}

  OPWELL_HOST_DEVICE static bool IsAffine(const Image& image) { return !image.projective; }

  OPWELL_HOST_DEVICE static Bounds Corners(const Image& image, int left, int top, int right,
                                           int bottom) {
    const auto affine = [&](int x, int y) { return SourceOf(image.matrix, false, x, y); };
    const auto projective = [&](int x, int y) { return SourceOf(image.matrix, true, x, y); };
    return image.projective ? Bounds::Of<false>(left, top, right, bottom, projective)
                            : Bounds::Of<true>(left, top, right, bottom, affine);
  }

  OPWELL_DEVICE PointKind Cover(Bounds& bounds) const {
    if (image.fill_mode != FillMode::kConstant &&
        !(bounds.left >= 0 && bounds.top >= 0 && bounds.right < image.inner_width &&
          bounds.bottom < image.inner_height)) {
      RemapRange(bounds.left, bounds.right, image.in_width, image.fill_mode);
      RemapRange(bounds.top, bounds.bottom, image.in_height, image.fill_mode);
      return PointKind::kOther;
    }
    return image.projective ? PointKind::kProjective : PointKind::kAffine;
  }

  OPWELL_DEVICE Point AffinePoint(int x, int y) const {
    return SourceOf(image.matrix, false, x, y);
  }

  // Where k is zero, these two give a point that is infinite or NaN, and so is in no window.
  OPWELL_DEVICE Point ProjectivePoint(int x, int y) const {
    return SourceOf(image.matrix, true, x, y);
  }

  OPWELL_DEVICE Source PointOf(int x, int y) const {
    Source source = SourceOf(image, x, y);
    if (image.fill_mode == FillMode::kConstant || source.k == 0) return source;
    if (!(source.u >= 0 && source.u <= image.inner_width)) {
      source.u = RemapOutOfLine(source.u, image.in_width, image.fill_mode);
    }
    if (!(source.v >= 0 && source.v <= image.inner_height)) {
      source.v = RemapOutOfLine(source.v, image.in_height, image.fill_mode);
    }
    return source;
  }

  template <class Window, class P, int kCount>
  OPWELL_DEVICE bool FromWindow(const Window& window, const Point (&points)[kCount],
                                P (&made)[kCount]) const {
    bool is_done = true;
    OPWELL_UNROLL
    for (int i = 0; i < kCount; ++i) is_done &= Sample(window, points[i], made[i]);
    return is_done;
  }

  template <class Window, class P>
  OPWELL_DEVICE bool Sample(const Window& window, Point point, P& pixel) const {
    if constexpr (Path::kInterpolation == Interpolation::kNearest) {
      // This rounds some negative ties the other way, but both of their pixels are background.
      pixel = window.At(gpu::BiasedFloor(point.u + kJustUnderHalf),
                        gpu::BiasedFloor(point.v + kJustUnderHalf));
      return true;
    } else {
      const float column = gpu::BiasedFloor(point.u), row = gpu::BiasedFloor(point.v);
      float taps[Path::kChannels][4];
      window.ReadCell(column, row, taps);
      // Between them, the scales undo that of a byte's TapValue. A product that underflows is too
      // small to change the truncated result.
      constexpr bool kBytes = std::is_same_v<T, uint8_t>;
      const ScaledWeights x(point.u, column, kBytes ? 0x1p75F : 1);
      const ScaledWeights y(point.v, row, kBytes ? 0x1p74F : 1);
      bool numbers = true;
      OPWELL_UNROLL
      for (int c = 0; c < Path::kChannels; ++c) {
        const float value = y.Mix(x.Mix(taps[c][0], taps[c][1]), x.Mix(taps[c][2], taps[c][3]));
        if constexpr (kBytes) {
          pixel.channels[c] = gpu::TruncateIntoLowByte(value);
        } else {
          numbers &= !IsNan(value);
          pixel.channels[c] = Narrow<T>(value);
        }
      }
      return numbers;
    }
  }

  OPWELL_DEVICE void FromImage(Source source, T* channels) const {
    SampleRemapped<T, Path::kInterpolation, Path::kChannels>(image, source, channels);
  }
};

struct Enqueuer {
  gpu::Launcher& launcher;
  const Launch& launch;
  bool has_epilogue;

  template <class Path, class T = typename Path::Element>
  void operator()(Path) const {
    gpu::GpuRunner runner(launcher);
    const auto stage_fill = [&](Image<T>& image) {
      const int64_t bytes = (image.fill_per_channel ? image.channels : 1) * int64_t{sizeof(T)};
      image.fill = static_cast<const T*>(runner.Stage(image.fill, bytes));
    };
    if constexpr (Path::kChannels == 0) {
      runner.Run<PixelPass<Sampler<Path>>>(DescribeItems(launch, [&](const Item& item) {
        Image<T> image = ImageOf<T>(item);
        stage_fill(image);
        return PixelPass<Sampler<Path>>{image, image.out};
      }));
    } else {
      EnqueueTiles<Sampler<Path>>(launcher, runner, launch, [&](const Item& item) {
        Image<T> image = has_epilogue ? ImageBeforeEpilogue<T>(item) : ImageOf<T>(item);
        const Background background{
            Background::WordOf(image.fill), image.fill_per_channel,
            Path::kInterpolation == Interpolation::kNearest || image.blank_outside};
        stage_fill(image);
        return Warp<Image<T>>{image, background, has_epilogue ? &EpilogueOf(item) : nullptr};
      });
    }
  }
};

}  // namespace

gpu::GpuKernel EpilogueKernelForGpu() {
  return {kEpilogueKernelName, [](gpu::Launcher& launcher, const Launch& launch) {
            VisitEpiloguePath(launch, Enqueuer{launcher, launch, true});
          }};
}

gpu::GpuKernel KernelForGpu() {
  return {kKernelName, [](gpu::Launcher& launcher, const Launch& launch) {
            VisitPath(launch, Enqueuer{launcher, launch, false});
          }};
}

}  // namespace opwelld::warp
