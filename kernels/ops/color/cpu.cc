// The CPU takes blending and sharpness by the row, and a histogram by the channel.
#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/cpu/cpu_device.h"
#include "kernels/cpu/cpu_runner.h"
#include "kernels/cpu/narrow.h"
#include "kernels/ops/color/color.h"
#include "kernels/ops/color/passes.h"
#include "kernels/ops/color/sharpness_cpu.h"

namespace opwelld::color {
namespace {

template <class Work>
struct RowPass {
  static int Count(const Work& picture) { return picture.channels > 0 ? picture.height : 0; }
  static int64_t Cost(const Work& picture) { return picture.row_length(); }
};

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
    // Bytes add up exactly in half the width.
    constexpr bool kBytes = std::is_same_v<T, uint8_t>;
    using Total = std::conditional_t<kBytes, uint16_t, Wide<T>>;
    const auto wide = [](T value) -> Total {
      if constexpr (kBytes) return value;
      return Widen(value);
    };
    Total sums[kRun];
    for (int i = 0; i < count; ++i) sums[i] = 4 * wide(centre[i]);
    for (int row = -1; row <= 1; ++row) {
      const T *middle = centre + row * picture.row_length(), *left = middle - picture.channels;
      const T* right = middle + picture.channels;
      for (int i = 0; i < count; ++i)
        sums[i] = sums[i] + wide(left[i]) + wide(middle[i]) + wide(right[i]);
    }
    Wide<T> values[kRun];
    for (int i = 0; i < count; ++i) {
      const Total mean = sums[i] / 13;
      values[i] = kBytes ? mean : Widen(NarrowInLoop<T>(mean));
    }
    BlendRun(picture.params, values, centre, count);
    T* out = static_cast<T*>(picture.out) + start;
    for (int i = 0; i < count; ++i) out[i] = NarrowInLoop<T>(values[i]);
  }
};

template <class T>
struct AdjustSharpnessRow : RowPass<Picture<T, Blend>> {
  static void Apply(const Picture<T, Blend>& picture, int y) { AdjustSharpnessOfRow(picture, y); }
};

template <class T>
struct CountAndMakeTables : MakeTables<T> {
  static int64_t Cost(const Picture<T, Levels>& picture) { return picture.pixels(); }

  static void Apply(const Picture<T, Levels>& picture, int channel) {
    std::fill_n(picture.scratch + channel * picture.params.bins, picture.params.bins, 0);
    const T* in = picture.in + channel;
    const int step = picture.channels;
    int pixel = 0;
    if constexpr (std::is_same_v<T, uint8_t>) {
      // Neighbours are often equal, and would wait for each other's count.
      constexpr int kWays = 4;
      if (picture.pixels() > kWays * kByteLevels) {
        int32_t counts[kWays][kByteLevels] = {};
        for (; pixel <= picture.pixels() - kWays; pixel += kWays) {
          for (int way = 0; way < kWays; ++way) ++counts[way][in[(pixel + way) * step]];
        }
        for (int level = 0; level < kByteLevels; ++level) {
          int32_t& total = picture.scratch[picture.params.SlotOf(channel, level)];
          for (const auto& way : counts) total += way[level];
        }
      }
    }
    for (; pixel < picture.pixels(); ++pixel) {
      ++picture.scratch[picture.params.SlotOf(channel, Levels::Of(in[pixel * step]))];
    }
    MakeTables<T>::Apply(picture, channel);
  }
};

struct EqualizeBytes : Equalize<uint8_t> {
  static void ApplyToRange(const Work& picture, int begin, int end) {
    if (end - begin < kByteLevels) {
      for (int pixel = begin; pixel < end; ++pixel) Apply(picture, pixel);
      return;
    }
    const int step = picture.channels;
    for (int c = 0; c < step; ++c) {
      uint8_t table[kByteLevels];
      for (int level = 0; level < kByteLevels; ++level) table[level] = Of(picture, c, level);
      const uint8_t* in = picture.in + c;
      uint8_t* out = static_cast<uint8_t*>(picture.out) + c;
      OPWELL_UNROLL
      for (int pixel = begin; pixel < end; ++pixel) out[pixel * step] = table[in[pixel * step]];
    }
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
  void operator()(AdjustSharpness<T>, const Pictures& pictures) {
    runner.Run<AdjustSharpnessRow<T>>(pictures);
  }

  template <class T, class Pictures>
  void operator()(Equalize<T>, const Pictures& pictures) {
    runner.Run<CountAndMakeTables<T>>(pictures);
    runner.Run<std::conditional_t<std::is_same_v<T, uint8_t>, EqualizeBytes, Equalize<T>>>(
        pictures);
  }
};

}  // namespace

void RunOnCpu(ThreadPool& pool, const Launch& launch) {
  CpuRunner runner(pool);
  if (!VisitPass(launch, OnCpu{runner})) throw UnknownVariant();
}

}  // namespace opwelld::color
