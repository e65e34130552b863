// A row at a time: it is made as floats in a buffer that stays in the cache, and then finished.
#include <algorithm>
#include <cstring>
#include <vector>

#include "kernels/cpu/cpu_runner.h"
#include "kernels/ops/pixels/pixels.h"
#include "kernels/ops/pixels/recipe.h"
#include "kernels/ops/pixels/row_finisher.h"

namespace opwelld::pixels {
namespace {

// kBytes is a pixel's size, or zero if only the image knows it.
template <int kBytes>
void CopyRows(const Work& work, int begin, int end) {
  const Target& target = work.target;
  const Axis& across = work.geometry.across;
  const int64_t element = SizeOf(target.dtype),
                bytes = kBytes != 0 ? kBytes : element * target.channels;
  const bool in_one_run = across.size == across.resized && !target.flips_columns;
  std::vector<int> columns(in_one_run ? 0 : target.width);
  for (int x = 0; x < std::ssize(columns); ++x) {
    columns[x] = across.Nearest(target.flips_columns ? target.width - 1 - x : x);
  }
  for (int y = begin; y < end; ++y) {
    const char* in = static_cast<const char*>(work.in) +
                     work.IndexOf(work.geometry.down.Nearest(y), 0) * element;
    char* out = static_cast<char*>(target.out) + target.RowStart(y) * element;
    if (in_one_run) std::memcpy(out, in + across.Nearest(0) * bytes, target.width * bytes);
    for (const int column : columns) {
      std::memcpy(out, in + column * bytes, bytes);
      out += bytes;
    }
  }
}

// kChannels is zero if only the image knows it.
template <class T, int kChannels>
class RowMaker {
 public:
  explicit RowMaker(const Work& work) : work_(work) {
    const Geometry& geometry = work.geometry;
    if (geometry.method == Method::kBilinear) {
      for (int x = 0; x < work.target.width; ++x) pairs_.emplace_back(geometry.across, x);
    } else if (geometry.method >= Method::kBicubic) {
      sums_.resize(size_t{1} * geometry.across.size * channels());
    }
  }

  void Make(int y, float* __restrict row) {
    if (!pairs_.empty()) return Interpolate(y, row);
    if (!sums_.empty()) return Filter(y, row);
    const Work work = work_;
    const Axis& across = work.geometry.across;
    const int start = work.IndexOf(work.geometry.down.Nearest(y), 0);
    if (across.size == across.resized) {
      const int first = start + across.Nearest(0) * channels();
      for (int i = 0; i < work.target.width * channels(); ++i) row[i] = Load<T>(work, first + i);
      return;
    }
    for (int x = 0; x < work.target.width; ++x) {
      const int first = start + across.Nearest(x) * channels();
      for (int c = 0; c < channels(); ++c) *row++ = Load<T>(work, first + c);
    }
  }

 private:
  int channels() const { return kChannels != 0 ? kChannels : work_.target.channels; }

  void Interpolate(int y, float* __restrict row) const {
    const Work work = work_;
    const Pair down(work.geometry.down, y);
    const int top = work.IndexOf(down.low, 0), bottom = work.IndexOf(down.high, 0);
    for (const Pair across : pairs_) {
      const int left = across.low * channels(), right = across.high * channels();
      for (int c = 0; c < channels(); ++c) {
        *row++ = down.Mix(
            across.Mix(Load<T>(work, top + left + c), Load<T>(work, top + right + c)),
            across.Mix(Load<T>(work, bottom + left + c), Load<T>(work, bottom + right + c)));
      }
    }
  }

  void Filter(int y, float* __restrict row) {
    const Work work = work_;
    const int32_t* down = work.RowEntry(y);
    const int start = work.geometry.across.start, length = static_cast<int>(sums_.size());
    float* __restrict sums = sums_.data();
    std::fill_n(sums, length, 0);
    for (int k = 0; k < down[1]; ++k) {
      const auto weight = BitCast<float>(down[2 + k]);
      const int first = work.IndexOf(down[0] + k, start);
      for (int i = 0; i < length; ++i) sums[i] += weight * Load<T>(work, first + i);
    }
    constexpr int kTogether = kChannels != 0 ? kChannels : 1;
    for (int x = 0; x < work.target.width; ++x) {
      const int32_t* across = work.ColumnEntry(x);
      for (int first = 0; first < channels(); first += kTogether) {
        const float* taps = sums + (across[0] - start) * channels() + first;
        float values[kTogether] = {};
        for (int k = 0; k < across[1]; ++k) {
          for (int c = 0; c < kTogether; ++c) {
            values[c] += BitCast<float>(across[2 + k]) * taps[k * channels() + c];
          }
        }
        row = std::copy_n(values, kTogether, row);
      }
    }
  }

  const Work& work_;
  std::vector<Pair> pairs_;
  std::vector<float> sums_;
};

template <class T, int kChannels>
void ComputeRows(const Work& work, int begin, int end) {
  const Target& target = work.target;
  const bool rounds = work.geometry.method != Method::kNone && target.dtype != DType::kFloat32;
  RowMaker<T, kChannels> maker(work);
  RowFinisher finisher(target);
  for (int y = begin; y < end; ++y) {
    float* row = finisher.row();
    maker.Make(y, row);
    if (rounds) {
      VisitFinished(target.dtype, [row, length = target.width * target.channels]<class U>(U) {
        for (int i = 0; i < length; ++i) row[i] = Rounded<U>(row[i]);
      });
    }
    finisher.Store(y);
  }
}

void RunRows(const Variant& variant, const Work& work, int begin, int end) {
  const int channels = work.target.channels;
  if (variant.mode == Mode::kCopy) {
    const int64_t bytes = int64_t{SizeOf(work.target.dtype)} * channels;
    return (bytes == 3 ? CopyRows<3> : (bytes == 1 ? CopyRows<1> : CopyRows<0>))(work, begin, end);
  }
  VisitSource(variant, [&]<class T>(T) {
    if constexpr (!std::is_same_v<T, AnyType>) {
      if (channels == 3) return ComputeRows<T, 3>(work, begin, end);
    }
    ComputeRows<T, 0>(work, begin, end);
  });
}

}  // namespace

void RunOnCpu(ThreadPool& pool, const Launch& launch) {
  const auto variant = BitCast<Variant>(launch.variant);
  CpuRunner runner(pool);
  const std::vector<Work> works = WorksOf(runner, launch);
  if (variant.mode == Mode::kTaps) runner.Run<MakeTaps>(works);
  pool.ForEachBand(
      launch.count,
      [&](int item) {
        const Work& work = works[item];
        const int64_t taps = int64_t{work.down_words} * work.geometry.across.size / 4;
        return ThreadPool::Rows{work.target.height,
                                (work.target.width + taps) * work.target.channels};
      },
      [&](int item, int begin, int end) { RunRows(variant, works[item], begin, end); });
}

}  // namespace opwelld::pixels
