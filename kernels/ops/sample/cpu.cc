#include <algorithm>
#include <cstring>
#include <type_traits>

#include "kernels/cpu/cpu_runner.h"
#include "kernels/ops/sample/passes.h"
#include "kernels/ops/sample/sample.h"

namespace opwelld::sample {
namespace {

template <class T>
struct Sample : PointPass<T> {
  using Real = Wide<T>;

  static void Apply(const Sampler<T>& s, int point) {
    const Cell<Real> cell = s.Locate(point);
    T* out = s.values + point * s.channels;
    s.ForEachChannel(cell, [&](int c, Real tl, Real tr, Real bl, Real br) {
      out[c] = Narrow<T>(cell.down.Mix(cell.across.Mix(tl, tr), cell.across.Mix(bl, br)));
    });
  }
};

// The quick way for float32 images of a few channels. A run of points is located first. Then those
// inside the image mix all their channels at once.
struct SampleFloats : Sample<float> {
  static constexpr bool kVectorize = true;

  static void ApplyToRange(const Sampler<float>& s, int begin, int end) {
    // A vector reaches into the next points' results, so the last ones must go the general way.
    const int quick_end = Suits(s) ? end - (kLanes - 1) / s.channels : begin;
    while (begin < quick_end) {
      // A flow's runs keep to one row.
      const int most = s.kind == Points::kFlow ? s.width - begin % s.width : kRun;
      const int count = std::min({kRun, most, quick_end - begin});
      SampleRun(s, begin, count);
      begin += count;
    }
    for (; begin < end; ++begin) Apply(s, begin);
  }

 private:
  static constexpr int kLanes = 4, kRun = 256;
  using Pixel [[gnu::vector_size(kLanes * sizeof(float))]] = float;

  static bool Suits(const Sampler<float>& s) {
    return s.point_dtype == DType::kFloat32 && s.channels > 0 && s.channels <= kLanes &&
           std::max(s.height, s.width) < 1 << 23 &&
           (s.kind != Points::kFlow || s.flow_column_step == 1);
  }

  static void FindPoints(const Sampler<float>& s, int first, int count, float* ys, float* xs) {
    const auto* pairs = static_cast<const float*>(s.points);
    if (s.kind == Points::kFlow) {
      const int y = first / s.width, x = first % s.width;
      pairs += 2 * (y * s.flow_row_step + x);
      for (int i = 0; i < count; ++i) {
        ys[i] = static_cast<float>(y) - pairs[2 * i];
        xs[i] = static_cast<float>(x + i) - pairs[2 * i + 1];
      }
      return;
    }
    if (s.row_slot() == 1) std::swap(ys, xs);
    pairs += 2 * first;
    for (int i = 0; i < count; ++i) ys[i] = pairs[2 * i], xs[i] = pairs[2 * i + 1];
  }

  static void SampleRun(const Sampler<float>& s, int first, int count) {
    float down[kRun], across[kRun];
    FindPoints(s, first, count, down, across);
    const int below = s.width * s.channels;
    const int last_corner = (s.height - 1) * below - s.channels - kLanes;
    const auto bottom = static_cast<float>(s.height - 1), right = static_cast<float>(s.width - 1);
    // Of the top left tap; negative if the point is not plainly inside.
    int corners[kRun];
    for (int i = 0; i < count; ++i) {
      const bool inside =
          (down[i] >= 0) & (down[i] < bottom) & (across[i] >= 0) & (across[i] < right);
      const auto y = static_cast<int>(inside ? down[i] : 0),
                 x = static_cast<int>(inside ? across[i] : 0);
      const int corner = y * below + x * s.channels;
      corners[i] = (inside & (corner <= last_corner)) ? corner : -1;
      down[i] -= static_cast<float>(y);
      across[i] -= static_cast<float>(x);
    }
    for (int i = 0; i < count; ++i) {
      if (corners[i] < 0) [[unlikely]] {
        Apply(s, first + i);
        continue;
      }
      const float* top = s.image + corners[i];
      const Pixel mixed =
          Mix(Mix(Load(top), Load(top + s.channels), across[i]),
              Mix(Load(top + below), Load(top + below + s.channels), across[i]), down[i]);
      std::memcpy(s.values + (first + i) * s.channels, &mixed, sizeof(mixed));
    }
  }

  static Pixel Load(const float* channels) {
    Pixel pixel;
    std::memcpy(&pixel, channels, sizeof(pixel));
    return pixel;
  }

  // Span::Mix, for a fraction below 1.
  static Pixel Mix(Pixel a, Pixel b, float fraction) {
    const Pixel share = {fraction, fraction, fraction, fraction};
    return share == 0 ? a : share * (b - a) + a;
  }
};

}  // namespace

void SampleOnCpu(ThreadPool& pool, const Launch& launch, DType dtype, Points kind,
                 PointsAre where) {
  FloatTypes::Visit(dtype, [&]<class T>(T) {
    using Pass = std::conditional_t<std::is_same_v<T, float>, SampleFloats, Sample<T>>;
    CpuRunner(pool).Run<Pass>(DescribeItems(launch, [&](const Item& item) {
      return SamplerOf<T>(item.inputs[0], PointsOf(item, where), item.outputs[0], kind);
    }));
  });
}

void RunOnCpu(ThreadPool& pool, const Launch& launch) {
  const auto variant = BitCast<Variant>(launch.variant);
  if (variant.task != Task::kSample) return RunGradient(CpuRunner(pool), launch);
  SampleOnCpu(pool, launch, static_cast<DType>(variant.dtype), variant.points,
              PointsAre::kSecondInput);
}

}  // namespace opwelld::sample
