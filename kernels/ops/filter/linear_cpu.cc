// A row at a time: down the columns into a buffer, and then along that.
#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "kernels/cpu/narrow.h"
#include "kernels/ops/filter/filter.h"
#include "kernels/ops/filter/linear.h"
#include "kernels/ops/filter/rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/ops/filter/linear_cpu.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opwelld::filter::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// out[i] is the sum of weights[tap] * rows[tap][i]. A row that is null is all `constant`.
template <class T, class Real>
struct Taps {
  std::span<const T* const> rows;
  const Real* weights;
  Real constant;
  // Rows whose elements count twice, or nulls.
  std::array<const T*, 2> doubled = {};

  HWY_NOINLINE void Sum(int length, Real* HWY_RESTRICT out) const {
    const auto is_doubled = [&](const T* row) { return row == doubled[0] || row == doubled[1]; };
    const bool doubles = doubled[0] != nullptr && std::ranges::any_of(rows, is_doubled);
    if (!doubles && SumInRegisters(length, out)) return;
    std::fill_n(out, length, 0);
    for (size_t tap = 0; tap < rows.size(); ++tap) {
      if (length > kCostBetweenChecks) StopIfInterrupted();
      const Real weight = weights[tap], value = constant;
      if (const T* HWY_RESTRICT row = rows[tap]) {
        const Real factor = is_doubled(row) ? 2 : 1;
        for (int i = 0; i < length; ++i)
          out[i] = MultiplyAdd<Real>(weight, Widen(row[i]) * factor, out[i]);
      } else {
        for (int i = 0; i < length; ++i) out[i] = MultiplyAdd(weight, value, out[i]);
      }
    }
  }

 private:
  // False if it cannot.
  HWY_INLINE bool SumInRegisters(int length, Real* HWY_RESTRICT out) const {
    if constexpr (HWY_NATIVE_FMA && (std::is_same_v<T, uint8_t> || std::is_same_v<T, Real>)) {
      constexpr hn::ScalableTag<Real> kReals;
      constexpr int kLanes = hn::MaxLanes(kReals), kVectors = 8, kBlock = kLanes * kVectors;
      if (length < kBlock) return false;
      for (int next = 0; next < length; next += kBlock) {
        if (HWY_UNLIKELY((next + kBlock) % kCostBetweenChecks == 0)) StopIfInterrupted();
        // The last block overlaps the one before it.
        const int first = std::min(next, length - kBlock);
        hn::Vec<decltype(kReals)> sums[kVectors];
        OPWELL_UNROLL
        for (auto& sum : sums) sum = hn::Zero(kReals);
        for (size_t tap = 0; tap < rows.size(); ++tap) {
          const auto weight = hn::Set(kReals, weights[tap]);
          if (const T* row = rows[tap]; HWY_LIKELY(row != nullptr)) {
            OPWELL_UNROLL
            for (int i = 0; i < kVectors; ++i) {
              sums[i] = hn::MulAdd(weight, LoadWide(kReals, row + first + i * kLanes), sums[i]);
            }
          } else {
            OPWELL_UNROLL
            for (auto& sum : sums) sum = hn::MulAdd(weight, hn::Set(kReals, constant), sum);
          }
        }
        OPWELL_UNROLL
        for (int i = 0; i < kVectors; ++i) hn::StoreU(sums[i], kReals, out + first + i * kLanes);
      }
      return true;
    }
    return false;
  }

  template <class Tag>
  HWY_INLINE static auto LoadWide(Tag reals, const T* from) {
    if constexpr (std::is_same_v<T, Real>) {
      return hn::LoadU(reals, from);
    } else {
      const auto bytes = hn::LoadU(hn::Rebind<uint8_t, Tag>(), from);
      return hn::ConvertTo(reals, hn::PromoteTo(hn::RebindToSigned<Tag>(), bytes));
    }
  }
};

template <class T>
HWY_NOINLINE void FinishRow(const LinearImage<T> image, const Sum<T>* HWY_RESTRICT sums,
                            T* HWY_RESTRICT out) {
  const int length = image.window.row_length();
  if constexpr (std::is_same_v<T, uint8_t>) {
    if (!image.boolean) {
      for (int i = 0; i < length; ++i)
        out[i] = NarrowInLoop<T>(MultiplyAdd(sums[i], image.scale, image.byte_offset));
      return;
    }
  }
  for (int i = 0; i < length; ++i) out[i] = image.Finish(sums[i]);
}

// The steps that depend on the image's type. The rest is compiled only for each type of sum.
template <class Real>
class ImageRows {
 public:
  // The pass down the columns for row `y`, a tap at a time.
  virtual void SumTaps(int y, Real* out) = 0;
  // Adds a mean's tap to `sums`. `position` counts from the first tap of the first window.
  virtual void AddTap(int position, const Real* sums, Real* out) const = 0;
  virtual void Store(int y, const Real* sums) = 0;

 protected:
  ~ImageRows() = default;
};

template <class T>
class TypedRows final : public ImageRows<Sum<T>> {
 public:
  using Real = Sum<T>;

  explicit TypedRows(const Item& item) : image_(LinearImageOf<T>(item)), writer_(item) {}

  void SumTaps(int y, Real* out) override {
    const Axis& down = image_.window.down;
    const int length = image_.window.row_length();
    const T* rows[kLargestWindow];
    for (int tap = 0; tap < down.taps; ++tap) {
      const int source = down.Source(y - down.before + tap);
      rows[tap] = source < 0 ? nullptr : image_.in + source * length;
    }
    Taps<T, Real> taps{std::span(rows, down.taps), image_.weights, image_.constant};
    if (image_.weighs_edges) taps.doubled = {image_.in, image_.in + (down.size - 1) * length};
    taps.Sum(length, out);
  }

  void AddTap(int position, const Real* HWY_RESTRICT sums, Real* HWY_RESTRICT out) const override {
    const Axis& down = image_.window.down;
    const int length = image_.window.row_length(), y = down.Source(position - down.before);
    if (length > kCostBetweenChecks) StopIfInterrupted();
    const Real weight = image_.weights[0], constant = image_.constant;
    if (y < 0) {
      for (int i = 0; i < length; ++i) out[i] = MultiplyAdd(weight, constant, sums[i]);
      return;
    }
    const T* HWY_RESTRICT row = image_.in + y * length;
    const Real factor = image_.weighs_edges && down.IsEdge(y) ? 2 : 1;
    for (int i = 0; i < length; ++i)
      out[i] = MultiplyAdd<Real>(weight, Widen(row[i]) * factor, sums[i]);
  }

  void Store(int y, const Real* sums) override {
    FinishRow(image_, sums, writer_.Row(y));
    writer_.Store(y);
  }

 private:
  LinearImage<T> image_;
  RowWriter<T> writer_;
};

// A mean's pass down the columns, in the parts that separable.h describes.
template <class Real>
class GroupedColumns {
 public:
  // `begin` is the start of a run.
  GroupedColumns(const ImageRows<Real>& image, const Window& window, int begin)
      : image_(image),
        length_(window.row_length()),
        taps_(window.down.taps),
        groups_(GroupsIn(taps_)),
        rows_(size_t{1} * (kRun + 2 + groups_) * length_) {
    for (int group = begin / kRun; group < begin / kRun + groups_; ++group) {
      std::fill_n(prefix_, length_, 0);
      for (int i = 0; i < kRun; ++i) ExtendPrefix(group * kRun + kHead + i);
      std::copy_n(prefix_, length_, Total(group));
    }
  }

  // Must be called for each row in turn.
  void Sum(int y, Real* out) {
    const int r = y % kRun, run = y / kRun;
    const int tail = (run + groups_) * kRun + kHead;
    if (r == 0) {
      std::fill_n(Suffix(kHead), length_, 0);
      for (int i = 0; i < groups_; ++i) Add(Suffix(kHead), Total(run + i), Suffix(kHead));
      for (int i = kHead - 1; i >= 0; --i) image_.AddTap(y + i, Suffix(i + 1), Suffix(i));
      std::fill_n(prefix_, length_, 0);
      prefix_end_ = tail;
    }
    const auto extend_prefix = [&](int end) {
      while (prefix_end_ < end) {
        ExtendPrefix(prefix_end_++);
        if (prefix_end_ == tail + kRun) std::copy_n(prefix_, length_, Total(run + groups_));
      }
    };
    extend_prefix(y + taps_);
    Add(Suffix(r), prefix_, out);
    if (r == kRun - 1) extend_prefix(tail + kRun);
  }

 private:
  Real* Suffix(int r) { return rows_.data() + size_t{1} * r * length_; }
  Real* Total(int group) { return Suffix(kRun + 2 + group % groups_); }

  HWY_NOINLINE void Add(const Real* a, const Real* b, Real* out) const {
    for (int i = 0, length = length_; i < length; ++i) out[i] = a[i] + b[i];
  }

  void ExtendPrefix(int position) {
    image_.AddTap(position, prefix_, spare_);
    std::swap(prefix_, spare_);
  }

  const ImageRows<Real>& image_;
  int length_, taps_, groups_;
  // The suffixes of the head, each with the middle; two for the tail's prefix; and the groups'
  // totals.
  std::vector<Real> rows_;
  Real *prefix_ = Suffix(kRun), *spare_ = Suffix(kRun + 1);
  int prefix_end_ = 0;
};

// A mean's pass along a padded row, in those parts. Both rows have room for a whole last run.
template <class Real>
HWY_NOINLINE void SumGroupsAcross(const Window& window, const Real* HWY_RESTRICT padded,
                                  Real* HWY_RESTRICT totals, Real* HWY_RESTRICT out) {
  const int64_t stride = window.channels;
  const int taps = window.across.taps, groups = GroupsIn(taps);
  const int runs = (window.across.size + kRun - 1) / kRun;
  for (int channel = 0; channel < stride; ++channel, ++padded, ++out) {
    for (int group = 0; group < runs + groups - 1; ++group) {
      const Real* first = padded + (group * kRun + kHead) * stride;
      Real total = 0;
      OPWELL_UNROLL
      for (int i = 0; i < kRun; ++i) total += first[i * stride];
      totals[group] = total;
    }
    for (int run = 0; run < runs; ++run) {
      const Real* head = padded + run * kRun * stride;
      Real suffixes[kRun], middle = 0, prefix = 0;
      for (int group = 0; group < groups; ++group) middle += totals[run + group];
      suffixes[kHead] = middle;
      OPWELL_UNROLL
      for (int r = kHead - 1; r >= 0; --r) suffixes[r] = suffixes[r + 1] + head[r * stride];
      for (int i = taps - SharedTailOf(taps); i < taps; ++i) prefix += head[i * stride];
      OPWELL_UNROLL
      for (int r = 0; r < kRun; ++r) {
        out[(run * kRun + r) * stride] = suffixes[r] + prefix;
        if (r < kHead) prefix += head[(taps + r) * stride];
      }
    }
  }
}

// Multiplies the first and last pixels by `at_edges`, and the others by `inside`.
template <class Real>
HWY_NOINLINE void WeighRow(const Window& window, Real at_edges, Real inside, Real* row) {
  const int channels = window.channels, last = window.row_length() - channels;
  for (int c = 0; c < channels; ++c) {
    row[c] *= at_edges;
    if (last > 0) row[last + c] *= at_edges;
  }
  for (int i = channels; inside != 1 && i < last; ++i) row[i] *= inside;
}

template <class Real>
HWY_NOINLINE void FilterRows(const LinearParams& params, ImageRows<Real>& image, int begin,
                             int end) {
  const Window& window = params.window;
  const int length = window.row_length();
  const bool groups_across = params.is_mean && window.across.taps > kMostUngroupedMeanTaps;
  const size_t room = length + size_t{1} * (groups_across ? kRun : 0) * window.channels;
  std::vector<Real> padded(room + size_t{1} * (window.across.taps - 1) * window.channels);
  std::vector<Real> sums(room);
  std::vector<Real> totals(groups_across ? (window.across.size + window.across.taps) / kRun + 1
                                         : 0);
  std::optional<GroupedColumns<Real>> grouped;
  if (params.is_mean && window.down.taps > kMostUngroupedMeanTaps)
    grouped.emplace(image, window, begin);
  std::vector<const Real*> shifts(window.across.taps);
  for (int tap = 0; tap < window.across.taps; ++tap) {
    shifts[tap] = padded.data() + tap * window.channels;
  }
  const auto* weights = reinterpret_cast<const Real*>(&params + 1);
  const Taps<Real, Real> across{shifts, weights + window.down.taps, 0};
  Real* columns = padded.data() + window.across.before * window.channels;
  for (int y = begin; y < end; ++y) {
    if (grouped) {
      grouped->Sum(y, columns);
    } else {
      image.SumTaps(y, columns);
    }
    if (params.weighs_edges) {
      const Real factor = window.down.IsEdge(y) ? 0.5 : 1;
      WeighRow(window, 2 * factor, factor, columns);
    }
    PadRow(window, static_cast<Real>(params.constant_column), padded.data());
    if (groups_across) {
      SumGroupsAcross(window, padded.data(), totals.data(), sums.data());
    } else {
      across.Sum(length, sums.data());
    }
    if (params.weighs_edges) WeighRow<Real>(window, 0.5, 1, sums.data());
    image.Store(y, sums.data());
  }
}

}  // namespace

void FilterBand(const Item& item, Variant variant, int begin, int end) {
  RealTypes::Visit(static_cast<DType>(variant.dtype), [&]<class T>(T) {
    TypedRows<T> image(item);
    FilterRows<Sum<T>>(*static_cast<const LinearParams*>(item.params), image, begin, end);
  });
}

}  // namespace opwelld::filter::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opwelld::filter {

namespace {

HWY_EXPORT(FilterBand);

const LinearParams& ParamsOf(const Item& item) {
  return *static_cast<const LinearParams*>(item.params);
}

void RunForward(ThreadPool& pool, const Launch& launch, Variant variant) {
  const auto filter = [&](const Item& item, int begin, int end) {
    const LinearParams& params = ParamsOf(item);
    if (params.is_mean && params.pads_with_bytes && item.inputs[0].spec->dtype == DType::kUint8) {
      return FindByteMeans(item, begin, end);
    }
    HWY_DYNAMIC_DISPATCH(FilterBand)(item, variant, begin, end);
  };
  if (std::ranges::none_of(std::span(launch.items, launch.count), &LinearParams::is_mean,
                           ParamsOf)) {
    return ForEachBand(pool, launch, false, filter);
  }
  // A mean's band is whole runs, and starts by reading a window of rows.
  const auto unit_of = [](const Item& item) {
    return ParamsOf(item).is_mean ? (WindowOf(item).down.taps + kRun - 1) / kRun * kRun : 1;
  };
  ForEachBandOfUnits(pool, launch, unit_of, filter);
}

}  // namespace

void RunLinearOnCpu(ThreadPool& pool, const Launch& launch) {
  const auto variant = BitCast<Variant>(launch.variant);
  if (variant.gradient == 0) return RunForward(pool, launch, variant);
  FloatTypes::Visit(static_cast<DType>(variant.dtype), [&]<class T>(T) {
    ApplyToEachElement<AdjointDown>(pool, launch, LinearImageOf<T>);
    ApplyToEachElement<AdjointAcross>(pool, launch, LinearImageOf<T>);
  });
}

}  // namespace opwelld::filter
#endif
