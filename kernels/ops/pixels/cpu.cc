// Each row is resampled as floats into a buffer that stays in the cache, and the epilogue stores
// it.
#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "kernels/cpu/cpu_runner.h"
#include "kernels/cpu/mirror.h"
#include "kernels/epilogue/row_epilogue.h"
#include "kernels/ops/pixels/fixed_point.h"
#include "kernels/ops/pixels/params.h"
#include "kernels/ops/pixels/pixels.h"
#include "kernels/ops/pixels/two_passes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/ops/pixels/cpu.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opwelld::pixels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Along a row, a vector holds channels of one pixel. Its spare lanes are overwritten by the next.
constexpr hn::CappedTag<float, RowEpilogue::kSlack> kPixel;
constexpr int kPixelLanes = hn::MaxLanes(kPixel);

template <class T>
HWY_NOINLINE HWY_FLATTEN void WidenAll(const T* HWY_RESTRICT in, int count,
                                       float* HWY_RESTRICT out) {
  for (int i = 0; i < count; ++i) out[i] = static_cast<float>(Widen(in[i]));
}

template <class T>
HWY_NOINLINE HWY_FLATTEN void RoundAll(int count, float* values) {
  for (int i = 0; i < count; ++i) values[i] = Rounded<T>(values[i]);
}

template <class T>
HWY_NOINLINE void AddScaled(float weight, const T* HWY_RESTRICT in, int count,
                            float* HWY_RESTRICT sums) {
  for (int i = 0; i < count; ++i) sums[i] = fmaf(weight, in[i], sums[i]);
}

// sum + weight * the pixel at `tap`, rounded once.
template <class Vector>
HWY_INLINE Vector AddTap(float weight, const float* tap, Vector sum) {
  if constexpr (HWY_NATIVE_FMA) {
    return hn::MulAdd(hn::Set(kPixel, weight), hn::LoadU(kPixel, tap), sum);
  } else {
    float lanes[kPixelLanes];
    hn::StoreU(sum, kPixel, lanes);
    AddScaled(weight, tap, kPixelLanes, lanes);
    return hn::LoadU(kPixel, lanes);
  }
}

// Interpolates along a row of bytes. Up to four output elements at a time take their source
// elements out of one vector, so only the bytes that are needed are converted.
class ByteStretcher {
 public:
  static constexpr int kBytes = 16;

  static bool Suits(const Work& work) {
    return HWY_TARGET != HWY_SCALAR && work.geometry.source_dtype == DType::kUint8 &&
           work.target.channels <= 4 && work.geometry.across.size * work.target.channels >= kBytes;
  }

  explicit ByteStretcher(const Work& work) {
    const Axis& across = work.geometry.across;
    const int channels = work.target.channels;
    const int last_start = (across.start + across.size) * channels - kBytes;
    groups_.reserve(work.target.width);
    for (int x = 0; x < work.target.width; ++x) {
      const Pair pair(across, x);
      for (int c = 0; c < channels; ++c) {
        const int low = pair.low * channels + c, high = pair.high * channels + c;
        if (groups_.empty() || groups_.back().count == 4 || high >= groups_.back().start + kBytes) {
          groups_.push_back({.start = std::min(pair.low * channels, last_start)});
        }
        Group& group = groups_.back();
        group.lows[group.count] += low - group.start;
        group.highs[group.count] += high - group.start;
        group.shares[group.count++] = pair.share;
      }
    }
  }

  // It may write three floats past the row's end.
  void Stretch([[maybe_unused]] const uint8_t* row, [[maybe_unused]] float* out) const {
#if HWY_TARGET != HWY_SCALAR
    constexpr hn::Full128<uint8_t> kSource;
    constexpr hn::Full128<int32_t> kWhole;
    constexpr hn::Full128<float> kFloats;
    for (const Group& group : groups_) {
      const auto bytes = hn::LoadU(kSource, row + group.start);
      const auto pick = [&](const int32_t* order) HWY_ATTR {
        return hn::ConvertTo(kFloats, hn::TableLookupBytesOr0(bytes, hn::LoadU(kWhole, order)));
      };
      const auto low = pick(group.lows), high = pick(group.highs);
      const int count = group.count;
      hn::StoreU(low + (high - low) * hn::LoadU(kFloats, group.shares), kFloats, out);
      out += count;
    }
#endif
  }

 private:
  // With a byte's index added, this picks that byte and three zeros.
  static constexpr auto kZeros = static_cast<int32_t>(0x80808000);

  struct Group {
    int32_t lows[4] = {kZeros, kZeros, kZeros, kZeros}, highs[4] = {kZeros, kZeros, kZeros, kZeros};
    float shares[4] = {};
    int start = 0, count = 0;
  };

  std::vector<Group> groups_;
};

// The values are between two bytes, and so need no clamping.
HWY_NOINLINE void MixIntoBytes(const Pair down, const float* HWY_RESTRICT top,
                               const float* HWY_RESTRICT bottom, int count,
                               uint8_t* HWY_RESTRICT out) {
  for (int i = 0; i < count; ++i) {
    out[i] = static_cast<uint8_t>(BitCast<uint32_t>(down.Mix(top[i], bottom[i]) + 0x1p23F));
  }
}

class RowMaker {
 public:
  explicit RowMaker(const Work& work)
      : work_(work),
        across_(work.geometry.across),
        channels_(work.target.channels),
        length_(work.target.width * channels_),
        window_length_(across_.size * channels_) {
    const Method method = work.geometry.method;
    if (method == Method::kNone) return;
    if (method == Method::kBilinear) {
      for (Line* line : {&top_, &bottom_}) line->values.resize(size_t{kPixelLanes} + length_);
      if (ByteStretcher::Suits(work)) {
        byte_stretcher_.emplace(work);
        return;
      }
    }
    source_.resize(size_t{kPixelLanes} + window_length_);
    if (method >= Method::kBicubic) sums_.resize(source_.size());
    if (method != Method::kBilinear) return;
    for (int x = 0; x < work.target.width; ++x) {
      Pair& pair = pairs_.emplace_back(across_, x);
      pair.low = InWindow(pair.low);
      pair.high = InWindow(pair.high);
    }
  }

  void Make(int y, float* HWY_RESTRICT row) {
    const Geometry& geometry = work_.geometry;
    if (geometry.method == Method::kBilinear) return Interpolate(y, row);
    if (geometry.method >= Method::kBicubic) return Filter(y, row);
    if (across_.size == across_.resized) {
      return Read(geometry.NearestRow(y), geometry.NearestColumn(0), length_, row);
    }
    ReadWindow(geometry.NearestRow(y));
    for (int x = 0; x < work_.target.width; ++x) {
      row = std::copy_n(source_.data() + InWindow(geometry.NearestColumn(x)), channels_, row);
    }
  }

  // For a bilinear resize of bytes.
  void MakeBytes(int y, uint8_t* row) {
    const Pair down = StretchAround(y);
    MixIntoBytes(down, top_.values.data(), bottom_.values.data(), length_, row);
  }

 private:
  // A row of the source, interpolated along its length.
  struct Line {
    int y = -1;
    std::vector<float> values;
  };

  int InWindow(int column) const { return (column - across_.start) * channels_; }

  void Read(int y, int x, int count, float* out) const {
    const DType dtype = work_.geometry.source_dtype;
    RealTypes::Visit(dtype == DType::kBool ? DType::kUint8 : dtype, [&]<class T>(T) {
      WidenAll(static_cast<const T*>(work_.in) + work_.IndexOf(y, x), count, out);
    });
  }

  void ReadWindow(int y) {
    if (std::exchange(source_y_, y) != y) Read(y, across_.start, window_length_, source_.data());
  }

  void Stretch(int y, Line& line) {
    if (std::exchange(line.y, y) == y) return;
    if (byte_stretcher_) {
      const uint8_t* row = static_cast<const uint8_t*>(work_.in) + work_.IndexOf(y, 0);
      return byte_stretcher_->Stretch(row, line.values.data());
    }
    ReadWindow(y);
    const float* HWY_RESTRICT source = source_.data();
    float* HWY_RESTRICT out = line.values.data();
    const int channels = channels_;
    const auto mix = [&](const Pair& pair, int c) HWY_ATTR {
      const auto low = hn::LoadU(kPixel, source + pair.low + c);
      const auto high = hn::LoadU(kPixel, source + pair.high + c);
      hn::StoreU(low + (high - low) * hn::Set(kPixel, pair.share), kPixel, out + c);
    };
    for (const Pair& pair : pairs_) {
      mix(pair, 0);
      for (int c = kPixelLanes; HWY_UNLIKELY(c < channels); c += kPixelLanes) mix(pair, c);
      out += channels;
    }
  }

  Pair StretchAround(int y) {
    const Pair down(work_.geometry.down, y);
    if (bottom_.y == down.low) std::swap(top_, bottom_);
    Stretch(down.low, top_);
    Stretch(down.high, bottom_);
    return down;
  }

  void Interpolate(int y, float* HWY_RESTRICT row) {
    const Pair down = StretchAround(y);
    const float *top = top_.values.data(), *bottom = bottom_.values.data();
    for (int i = 0; i < length_; ++i) row[i] = down.Mix(top[i], bottom[i]);
  }

  void Filter(int y, float* HWY_RESTRICT row) {
    const TapsEntry down = work_.RowEntry(y);
    float* sums = sums_.data();
    std::fill_n(sums, window_length_, 0);
    for (int k = 0; k < down.count(); ++k) {
      const float weight = down.weight(k);
      if (work_.geometry.source_dtype == DType::kUint8) {
        const int first = work_.IndexOf(down.first() + k, across_.start);
        AddScaled(weight, static_cast<const uint8_t*>(work_.in) + first, window_length_, sums);
      } else {
        ReadWindow(down.first() + k);
        AddScaled(weight, source_.data(), window_length_, sums);
      }
    }
    const int channels = channels_, width = work_.target.width, words = work_.across_words;
    TapsEntry across = work_.ColumnEntry(0);
    for (int x = 0; x < width; ++x, across.words += words, row += channels) {
      for (int c = 0; c < channels; c += kPixelLanes) {
        const float* tap = sums + InWindow(across.first()) + c;
        auto sum = hn::Zero(kPixel);
        for (int k = 0; k < across.count(); ++k, tap += channels) {
          sum = AddTap(across.weight(k), tap, sum);
        }
        hn::StoreU(sum, kPixel, row + c);
      }
    }
  }

  const Work& work_;
  const Axis across_;
  const int channels_, length_, window_length_;
  // Their places count elements of the window.
  std::vector<Pair> pairs_;
  std::optional<ByteStretcher> byte_stretcher_;
  std::vector<float> source_, sums_;
  int source_y_ = -1;
  Line top_, bottom_;
};

}  // namespace

void ComputeRows(const Work& work, int begin, int end) {
  const EpilogueTarget& target = work.target;
  const bool rounds = work.geometry.method != Method::kNone && target.dtype != DType::kFloat32;
  RowMaker maker(work);
  if (work.geometry.method == Method::kBilinear && work.geometry.source_dtype == DType::kUint8 &&
      StoresPlainBytes(target) && !target.flips_columns && !target.channels_first) {
    auto* out = static_cast<uint8_t*>(target.out);
    for (int y = begin; y < end; ++y) maker.MakeBytes(y, out + target.RowStart(y));
    return;
  }
  RowEpilogue epilogue(target);
  for (int y = begin; y < end; ++y) {
    maker.Make(y, epilogue.row());
    if (rounds) {
      VisitEpilogueType(target.dtype, [&]<class T>(T) {
        RoundAll<T>(target.width * target.channels, epilogue.row());
      });
    }
    epilogue.Store(y);
  }
}

}  // namespace opwelld::pixels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opwelld::pixels {
namespace {

HWY_EXPORT(ComputeRows);

// kBytes is a pixel's size, or zero if only the image knows it.
template <int kBytes>
void CopyRows(const Work& work, int begin, int end) {
  const EpilogueTarget& target = work.target;
  const Axis& across = work.geometry.across;
  const int64_t element = SizeOf(target.dtype),
                bytes = kBytes != 0 ? kBytes : element * target.channels;
  const bool in_one_run = across.size == across.resized;
  std::vector<int> columns(in_one_run ? 0 : target.width);
  for (int x = 0; x < std::ssize(columns); ++x) {
    columns[x] = work.geometry.NearestColumn(target.flips_columns ? target.width - 1 - x : x);
  }
  for (int y = begin; y < end; ++y) {
    const char* in =
        static_cast<const char*>(work.in) + work.IndexOf(work.geometry.NearestRow(y), 0) * element;
    char* out = static_cast<char*>(target.out) + target.RowStart(y) * element;
    if (in_one_run && target.flips_columns) {
      MirrorRow(in + work.geometry.NearestColumn(0) * bytes, target.width, bytes, out);
    } else if (in_one_run) {
      std::memcpy(out, in + work.geometry.NearestColumn(0) * bytes, target.width * bytes);
    }
    for (const int column : columns) {
      std::memcpy(out, in + column * bytes, bytes);
      out += bytes;
    }
  }
}

// The same for a channels-first output. T has the size of an element.
template <class T>
void CopyRowsToPlanes(const Work& work, int begin, int end) {
  const EpilogueTarget& target = work.target;
  std::vector<int> columns(target.width);
  for (int x = 0; x < target.width; ++x) {
    const int column = target.flips_columns ? target.width - 1 - x : x;
    columns[x] = work.IndexOf(0, work.geometry.NearestColumn(column));
  }
  for (int y = begin; y < end; ++y) {
    const T* in = static_cast<const T*>(work.in) + work.IndexOf(work.geometry.NearestRow(y), 0);
    for (int c = 0; c < target.channels; ++c) {
      T* out = static_cast<T*>(target.out) + target.RowStart(y) + c * target.channel_stride();
      for (const int column : columns) *out++ = in[column + c];
    }
  }
}

void RunRows(const Variant& variant, const Work& work, int begin, int end) {
  if (variant.mode != Mode::kCopy) return HWY_DYNAMIC_DISPATCH(ComputeRows)(work, begin, end);
  if (work.target.channels_first) {
    return VisitElementSize(variant.dtype,
                            [&]<class T>(T) { CopyRowsToPlanes<T>(work, begin, end); });
  }
  const int64_t bytes = int64_t{SizeOf(work.target.dtype)} * work.target.channels;
  (bytes == 3 ? CopyRows<3> : (bytes == 1 ? CopyRows<1> : CopyRows<0>))(work, begin, end);
}

}  // namespace

void RunOnCpu(ThreadPool& pool, const Launch& launch) {
  const auto variant = BitCast<Variant>(launch.variant);
  CpuRunner runner(pool);
  const std::vector<Work> works =
      DescribeItems(launch, [&](const Item& item) { return WorkOf(runner, item); });
  if (variant.mode == Mode::kTwoPasses) return ResizeInTwoPasses(runner, variant, works);
  if (variant.mode == Mode::kFixedPoint) return ResizeInFixedPoint(pool, works);
  if (variant.mode == Mode::kTaps) MakeFloatTaps(runner, variant, works);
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
#endif
