// The CPU takes sharpness and cutout by the row, and a histogram by the channel.
#include <algorithm>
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

template <class T>
struct SharpenRow : RowPass<Picture<T, Blend>> {
  static constexpr bool kVectorize = true;

  static void Apply(const Picture<T, Blend>& picture, int y) {
    const int start = y * picture.row_length(), end = start + picture.row_length();
    const bool framed = y > 0 && y < picture.height - 1;
    const int inner_start = framed ? start + picture.channels : end;
    const int inner_end = framed ? end - picture.channels : end;
    for (int i = start; i < inner_start; ++i) Sharpen<T>::ApplyTo(picture, i, false);
    for (int i = inner_start; i < inner_end; ++i) Sharpen<T>::ApplyTo(picture, i, true);
    for (int i = inner_end; i < end; ++i) Sharpen<T>::ApplyTo(picture, i, false);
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
