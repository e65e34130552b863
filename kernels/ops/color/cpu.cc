// The CPU takes blending, sharpness and cutout by the row, and a histogram by the channel.
#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/cpu/cpu_runner.h"
#include "kernels/ops/color/color.h"
#include "kernels/ops/color/passes.h"

namespace opwelld::color {
namespace {

template <class Work>
struct RowPass {
  static int Count(const Work& picture) { return picture.channels > 0 ? picture.height : 0; }
  static int64_t Cost(const Work& picture) { return picture.row_length(); }
};

// Narrow, without a branch for bytes.
template <class T>
T NarrowInLoop(Wide<T> value) {
  if constexpr (!std::is_same_v<T, uint8_t>) {
    return Narrow<T>(value);
  } else {
    value = value > 0 ? value : 0;
    return static_cast<T>(static_cast<int>(value < 255 ? value : 255));
  }
}

// The loops below are in runs, through a buffer, since that is the form that GCC vectorises.
constexpr int kRun = 512;

// Blend::Of, with its choices made once. The result replaces `a`.
template <class Real, class T>
void BlendRun(const Blend& blend, Real* __restrict a, const T* __restrict b, int count) {
  const auto share = static_cast<Real>(blend.factor);
  if (share == 0) return;
  if (share == 1) {
    for (int i = 0; i < count; ++i) a[i] = static_cast<Real>(Widen(b[i]));
    return;
  }
  for (int i = 0; i < count; ++i) a[i] += share * (static_cast<Real>(Widen(b[i])) - a[i]);
  if (!blend.quantize) return;
  if (share < 0 || share > 1) {
    for (int i = 0; i < count; ++i) a[i] = a[i] < 0 ? 0 : (a[i] > 255 ? 255 : a[i]);
  }
  for (int i = 0; i < count; ++i) a[i] = std::rint(a[i]);
}

template <class T>
struct BlendRow : RowPass<Picture<T, Blend>> {
  static constexpr bool kVectorize = true;

  static void Apply(const Picture<T, Blend>& picture, int y) {
    const int end = (y + 1) * picture.row_length();
    for (int start = y * picture.row_length(); start < end; start += kRun) {
      const int count = std::min(kRun, end - start);
      float values[kRun];
      for (int i = 0; i < count; ++i) values[i] = Widen(picture.in[start + i]);
      BlendRun(picture.params, values, picture.second + start, count);
      std::copy_n(values, count, static_cast<float*>(picture.out) + start);
    }
  }
};

template <class T>
struct SharpenRow : RowPass<Picture<T, Blend>> {
  static constexpr bool kVectorize = true;

  static void Apply(const Picture<T, Blend>& picture, int y) {
    const int start = y * picture.row_length(), end = start + picture.row_length();
    const bool framed = y > 0 && y < picture.height - 1;
    const int inner_start = framed ? start + picture.channels : end;
    const int inner_end = framed ? end - picture.channels : end;
    for (int i = start; i < inner_start; ++i) Sharpen<T>::ApplyTo(picture, i, false);
    for (int i = inner_start; i < inner_end; i += kRun) {
      InnerRun(picture, i, std::min(kRun, inner_end - i));
    }
    for (int i = inner_end; i < end; ++i) Sharpen<T>::ApplyTo(picture, i, false);
  }

  static void InnerRun(const Picture<T, Blend>& picture, int start, int count) {
    const T* centre = picture.in + start;
    Wide<T> sums[kRun];
    for (int i = 0; i < count; ++i) sums[i] = 4 * Widen(centre[i]);
    for (int row = -1; row <= 1; ++row) {
      const T *middle = centre + row * picture.row_length(), *left = middle - picture.channels;
      const T* right = middle + picture.channels;
      for (int i = 0; i < count; ++i)
        sums[i] = sums[i] + Widen(left[i]) + Widen(middle[i]) + Widen(right[i]);
    }
    for (int i = 0; i < count; ++i) sums[i] = Widen(NarrowInLoop<T>(sums[i] / 13));
    BlendRun(picture.params, sums, centre, count);
    T* out = static_cast<T*>(picture.out) + start;
    for (int i = 0; i < count; ++i) out[i] = NarrowInLoop<T>(sums[i]);
  }
};

template <class T>
struct CutOutRow : RowPass<Picture<T, Box>> {
  static void Apply(const Picture<T, Box>& picture, int y) {
    const Box& box = picture.params;
    T* row = static_cast<T*>(picture.out) + y * picture.row_length();
    std::copy_n(picture.in + y * picture.row_length(), picture.row_length(), row);
    if (y < box.top || y >= box.bottom) return;
    for (int x = box.left; x < box.right; ++x) {
      for (int c = 0; c < picture.channels; ++c) {
        row[x * picture.channels + c] = picture.second[box.fill_per_channel ? c : 0];
      }
    }
  }
};

template <class T>
struct CountAndMakeTables : MakeTables<T> {
  static int64_t Cost(const Picture<T, Levels>& picture) { return picture.pixels(); }

  static void Apply(const Picture<T, Levels>& picture, int channel) {
    std::fill_n(picture.scratch + channel * picture.params.bins, picture.params.bins, 0);
    for (int pixel = 0; pixel < picture.pixels(); ++pixel) {
      const int32_t level = Levels::Of(picture.in[pixel * picture.channels + channel]);
      ++picture.scratch[picture.params.SlotOf(channel, level)];
    }
    MakeTables<T>::Apply(picture, channel);
  }
};

struct OnCpu {
  CpuRunner& runner;

  template <class Pass, class Pictures>
  void operator()(Pass, const Pictures& pictures) {
    runner.Run<Pass>(pictures);
  }

  template <class T, class Pictures>
  requires std::is_same_v < Wide<T>,
  float > void operator()(BlendImages<T>, const Pictures& pictures) {
    runner.Run<BlendRow<T>>(pictures);
  }

  template <class T, class Pictures>
  void operator()(Sharpen<T>, const Pictures& pictures) {
    runner.Run<SharpenRow<T>>(pictures);
  }

  template <class T, class Pictures>
  void operator()(CutOut<T>, const Pictures& pictures) {
    runner.Run<CutOutRow<T>>(pictures);
  }

  template <class T, class Pictures>
  void operator()(Equalize<T>, const Pictures& pictures) {
    runner.Run<CountAndMakeTables<T>>(pictures);
    runner.Run<Equalize<T>>(pictures);
  }
};

}  // namespace

void RunOnCpu(ThreadPool& pool, const Launch& launch) {
  CpuRunner runner(pool);
  VisitPass(runner, launch, OnCpu{runner});
}

}  // namespace opwelld::color
