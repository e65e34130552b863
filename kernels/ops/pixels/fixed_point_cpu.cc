// Source rows are filtered across into a ring of rows that stays in the cache, and each output row
// is summed from the ring.
#include <algorithm>
#include <cstring>
#include <span>
#include <vector>

#include "kernels/cpu/cpu_runner.h"
#include "kernels/epilogue/row_epilogue.h"
#include "kernels/ops/pixels/fixed_point.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/ops/pixels/fixed_point_cpu.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opwelld::pixels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The bytes after a buffered row that a vector may read or write.
constexpr int kSlack = 16;

class BandResizer {
 public:
  BandResizer(const Work& work, int end)
      : work_(work),
        channels_(work.target.channels),
        length_(work.target.width * channels_),
        left_(work.ColumnEntry(0).first()),
        span_((End(work.ColumnEntry(work.target.width - 1)) - left_) * channels_),
        bottom_(End(work.RowEntry(end - 1))),
        ring_rows_(work.down_words - 2 + kRowsAtOnce),
        sources_(kRowsAtOnce * (size_t{kSlack} + span_)),
        ring_(ring_rows_ * (size_t{kSlack} + length_)),
        taps_(ring_rows_) {}

  // Each call's `y` is greater than the last's.
  void Make(int y, float* HWY_RESTRICT row) {
    const TapsEntry down = work_.RowEntry(y);
    for (next_ = std::max(next_, down.first()); next_ < End(down); next_ += kRowsAtOnce) {
      FilterAcross();
      unchecked_ += int64_t{kRowsAtOnce} * (span_ + length_);
      if (unchecked_ < kCostBetweenChecks) continue;
      unchecked_ = 0;
      StopIfInterrupted();
    }
    for (int k = 0; k < down.count(); ++k) {
      taps_[k] = {Filtered(down.first() + k), FixedWeight(down, k)};
    }
    FilterDown({taps_.data(), static_cast<size_t>(down.count())}, row);
  }

 private:
  struct Tap {
    const uint8_t* row;
    int weight;
  };

  static int End(const TapsEntry& entry) { return entry.first() + entry.count(); }

  uint8_t* Filtered(int y) { return ring_.data() + y % ring_rows_ * (size_t{kSlack} + length_); }

  // Filters kRowsAtOnce rows, from next_ down. A vector reads past a row's end, so it reads a copy.
  void FilterAcross() {
    const uint8_t* in[kRowsAtOnce];
    uint8_t* out[kRowsAtOnce];
    for (int r = 0; r < kRowsAtOnce; ++r) {
      uint8_t* copy = sources_.data() + r * (size_t{kSlack} + span_);
      const int start = work_.IndexOf(std::min(next_ + r, bottom_ - 1), left_);
      std::memcpy(copy, static_cast<const uint8_t*>(work_.in) + start, span_);
      in[r] = copy;
      out[r] = Filtered(next_ + r);
    }
    const int precision = Precisions::Of(work_).of_axis[1];
    const int channels = channels_, left = left_, length = length_, words = work_.across_words;
    TapsEntry across = work_.ColumnEntry(0);
#if HWY_TARGET != HWY_SCALAR
    if (channels <= 4) {
      const hn::Full128<uint8_t> bytes;
      const hn::Full128<int16_t> halves;
      const hn::Full128<int32_t> sums;
      // Puts each channel of two neighbouring pixels side by side, as 16-bit numbers.
      uint8_t order[16];
      for (int i = 0; i < 16; ++i) order[i] = i % 2 == 1 ? 0x80 : i / 4 + i / 2 % 2 * channels;
      const auto pairing = hn::LoadU(bytes, order);
      const auto half = hn::Set(sums, 1 << (precision - 1));
      for (int at = 0; at < length; at += channels, across.words += words) {
        hn::Vec<decltype(sums)> low[kRowsAtOnce], high[kRowsAtOnce];
        for (int r = 0; r < kRowsAtOnce; ++r) low[r] = high[r] = hn::Zero(sums);
        int from = (across.first() - left) * channels;
        for (int k = 0, count = across.count(); k < count; k += 2, from += 2 * channels) {
          const auto weights = hn::BitCast(halves, hn::Set(sums, across.Word(2 + k)));
          for (int r = 0; r < kRowsAtOnce; ++r) {
            const auto pairs = hn::TableLookupBytesOr0(hn::LoadU(bytes, in[r] + from), pairing);
            low[r] = hn::ReorderWidenMulAccumulate(sums, hn::BitCast(halves, pairs), weights,
                                                   low[r], high[r]);
          }
        }
        // The spare lanes are overwritten by the next pixel.
        const hn::Rebind<uint8_t, decltype(sums)> pixel;
        for (int r = 0; r < kRowsAtOnce; ++r) {
          const auto sum = hn::RearrangeToOddPlusEven(low[r], high[r]) + half;
          hn::StoreU(hn::DemoteTo(pixel, hn::ShiftRightSame(sum, precision)), pixel, out[r] + at);
        }
      }
      return;
    }
#endif
    for (int at = 0; at < length; at += channels, across.words += words) {
      for (int r = 0; r < kRowsAtOnce; ++r) {
        for (int c = 0; c < channels; ++c) {
          const uint8_t* tap = in[r] + (across.first() - left) * channels + c;
          int sum = 0;
          for (int k = 0; k < across.count(); ++k)
            sum += FixedWeight(across, k) * tap[k * channels];
          out[r][at + c] = RoundedByte(sum, precision);
        }
      }
    }
  }

  void FilterDown(std::span<const Tap> taps, float* HWY_RESTRICT row) const {
    constexpr hn::ScalableTag<int32_t> kSums;
    constexpr hn::Rebind<uint8_t, decltype(kSums)> kBytes;
    constexpr hn::Rebind<float, decltype(kSums)> kFloats;
    constexpr int kLanes = hn::MaxLanes(kSums), kVectors = 4;
    const int precision = Precisions::Of(work_).of_axis[0], length = length_;
    int at = 0;
    for (; at + kVectors * kLanes <= length; at += kVectors * kLanes) {
      hn::Vec<decltype(kSums)> sums[kVectors];
      for (auto& sum : sums) sum = hn::Set(kSums, 1 << (precision - 1));
      for (const Tap& tap : taps) {
        for (int v = 0; v < kVectors; ++v) {
          const auto values = hn::PromoteTo(kSums, hn::LoadU(kBytes, tap.row + at + v * kLanes));
          sums[v] = sums[v] + values * hn::Set(kSums, tap.weight);
        }
      }
      for (int v = 0; v < kVectors; ++v) {
        const auto whole = hn::ShiftRightSame(sums[v], precision);
        const auto clamped = hn::Min(hn::Max(whole, hn::Zero(kSums)), hn::Set(kSums, 255));
        hn::StoreU(hn::ConvertTo(kFloats, clamped), kFloats, row + at + v * kLanes);
      }
    }
    for (; at < length; ++at) {
      int sum = 0;
      for (const Tap& tap : taps) sum += tap.weight * tap.row[at];
      row[at] = static_cast<float>(RoundedByte(sum, precision));
    }
  }

  const Work& work_;
  const int channels_, length_;
  // The first source column that is read, the bytes of a row from there, and the band's end row.
  const int left_, span_, bottom_;
  const int ring_rows_;
  std::vector<uint8_t> sources_, ring_;
  std::vector<Tap> taps_;
  // The first source row that has not been filtered.
  int next_ = 0;
  // The work since the last check for an interrupt.
  int64_t unchecked_ = 0;
};

}  // namespace

void ResizeRows(const Work& work, int begin, int end) {
  BandResizer resizer(work, end);
  RowEpilogue epilogue(work.target);
  for (int y = begin; y < end; ++y) {
    resizer.Make(y, epilogue.row());
    epilogue.Store(y);
  }
}

}  // namespace opwelld::pixels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opwelld::pixels {

HWY_EXPORT(ResizeRows);

void ResizeInFixedPoint(ThreadPool& pool, const std::vector<Work>& works) {
  CpuRunner runner(pool);
  MakeFixedPointTaps(runner, works);
  pool.ForEachBand(
      static_cast<int>(works.size()),
      [&](int item) {
        // Each band filters the rows at its edges again, so a low cost keeps the bands tall.
        const EpilogueTarget& target = works[item].target;
        return ThreadPool::Rows{target.channels == 0 ? 0 : target.height,
                                int64_t{target.width} * target.channels};
      },
      [&](int item, int begin, int end) {
        HWY_DYNAMIC_DISPATCH(ResizeRows)(works[item], begin, end);
      });
}

int64_t FixedPointCpuBytes(const Geometry& geometry, const Epilogue& epilogue) {
  // A row's slack, and its Tap.
  constexpr int64_t kMorePerRow = 32;
  const int64_t channels = epilogue.channels;
  return kRowsAtOnce * (geometry.across.size * channels + kMorePerRow) +
         (geometry.EntryWords(geometry.down) + kRowsAtOnce) *
             (epilogue.width * channels + kMorePerRow);
}

}  // namespace opwelld::pixels
#endif
