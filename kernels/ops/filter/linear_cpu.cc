// A row at a time: down the columns into a buffer, and then along that.
#include <algorithm>
#include <span>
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

  HWY_NOINLINE void Sum(int length, Real* HWY_RESTRICT out) const {
    if (SumInRegisters(length, out)) return;
    std::fill_n(out, length, 0);
    for (size_t tap = 0; tap < rows.size(); ++tap) {
      if (length > kCostBetweenChecks) StopIfInterrupted();
      const Real weight = weights[tap], value = constant;
      if (const T* HWY_RESTRICT row = rows[tap]) {
        for (int i = 0; i < length; ++i) out[i] = MultiplyAdd<Real>(weight, Widen(row[i]), out[i]);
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
      for (int i = 0; i < length; ++i) out[i] = NarrowInLoop<T>(sums[i] + image.byte_offset);
      return;
    }
  }
  for (int i = 0; i < length; ++i) out[i] = image.Finish(sums[i]);
}

template <class T>
void FilterRows(const LinearImage<T> image, int begin, int end) {
  using Real = Sum<T>;
  const Window& window = image.window;
  const int length = window.row_length();
  std::vector<Real> padded(length + size_t{1} * (window.across.taps - 1) * window.channels),
      sums(length);
  std::vector<const T*> rows(window.down.taps);
  std::vector<const Real*> shifts(window.across.taps);
  for (int tap = 0; tap < window.across.taps; ++tap) {
    shifts[tap] = padded.data() + tap * window.channels;
  }
  const Taps<T, Real> down{rows, image.weights, image.constant};
  const Taps<Real, Real> across{shifts, image.weights_across(), 0};
  for (int y = begin; y < end; ++y) {
    for (int tap = 0; tap < window.down.taps; ++tap) {
      const int source = window.down.Source(y - window.down.before + tap);
      rows[tap] = source < 0 ? nullptr : image.in + source * length;
    }
    down.Sum(length, padded.data() + window.across.before * window.channels);
    PadRow(window, image.constant_column, padded.data());
    across.Sum(length, sums.data());
    FinishRow(image, sums.data(), image.out + y * length);
  }
}

}  // namespace

void FilterBand(const Item& item, Variant variant, int begin, int end) {
  RealTypes::Visit(static_cast<DType>(variant.dtype),
                   [&]<class T>(T) { FilterRows(LinearImageOf<T>(item), begin, end); });
}

}  // namespace opwelld::filter::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opwelld::filter {

HWY_EXPORT(FilterBand);

void RunLinearOnCpu(ThreadPool& pool, const Launch& launch) {
  const auto variant = BitCast<Variant>(launch.variant);
  if (variant.gradient == 0) {
    return ForEachBand(pool, launch, false, [&](const Item& item, int begin, int end) {
      HWY_DYNAMIC_DISPATCH(FilterBand)(item, variant, begin, end);
    });
  }
  FloatTypes::Visit(static_cast<DType>(variant.dtype), [&]<class T>(T) {
    ApplyToEachElement<AdjointDown>(pool, launch, LinearImageOf<T>);
    ApplyToEachElement<AdjointAcross>(pool, launch, LinearImageOf<T>);
  });
}

}  // namespace opwelld::filter
#endif
