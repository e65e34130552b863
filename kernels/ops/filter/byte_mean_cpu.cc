// The mean of bytes. Its sums are exact in any order, so they can slide, and be small integers.
#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "kernels/ops/filter/filter.h"
#include "kernels/ops/filter/linear.h"
#include "kernels/ops/filter/rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/ops/filter/byte_mean_cpu.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opwelld::filter::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Up to this area, a sum fits 15 bits, and Finish's nudge is less than what one level adds to it.
constexpr int kLargestSmallArea = 121;
// Buffers have room for a vector to start at any of their elements.
constexpr int kSlack = HWY_MAX_BYTES;

constexpr int kRowsAhead = 2;

// The hardware finds the rest of a long row by itself.
HWY_INLINE void Prefetch(const uint8_t* row, int length) {
  constexpr int kLineBytes = 64, kMostBytes = 1024;
  for (int i = 0; i < std::min(length, kMostBytes); i += kLineBytes) __builtin_prefetch(row + i);
}

template <class Count>
HWY_NOINLINE void SlideDown(const uint8_t* HWY_RESTRICT entering,
                            const uint8_t* HWY_RESTRICT leaving, int length,
                            Count* HWY_RESTRICT sums) {
  for (int i = 0; i < length; ++i) sums[i] += entering[i] - leaving[i];
}

// Adds the taps in registers, and divides by a multiplication.
HWY_NOINLINE void FinishSmallRow(const Window& window, const uint16_t* HWY_RESTRICT columns,
                                 uint8_t* HWY_RESTRICT out) {
  constexpr hn::ScalableTag<uint16_t> kCounts;
  constexpr hn::Rebind<uint8_t, decltype(kCounts)> kBytes;
  constexpr int kLanes = hn::MaxLanes(kCounts), kVectors = 4, kBlock = kLanes * kVectors;
  const int length = window.row_length(), taps = window.across.taps, channels = window.channels;
  const auto area = static_cast<uint32_t>(taps * window.down.taps);
  const int shift = HighestBit(area - 1);
  const auto reciprocal = hn::Set(kCounts, ((1U << (16 + shift)) + area - 1) / area);
  for (int next = 0; next < length; next += kBlock) {
    // The last block overlaps the one before it.
    const int first = std::max(std::min(next, length - kBlock), 0);
    hn::Vec<decltype(kCounts)> sums[kVectors];
    const uint16_t* from = columns + first;
    OPWELL_UNROLL
    for (int i = 0; i < kVectors; ++i) sums[i] = hn::LoadU(kCounts, from + i * kLanes);
    for (int tap = 1; tap < taps; ++tap) {
      from += channels;
      OPWELL_UNROLL
      for (int i = 0; i < kVectors; ++i) sums[i] += hn::LoadU(kCounts, from + i * kLanes);
    }
    uint8_t short_row[kBlock];
    uint8_t* to = length < kBlock ? short_row : out + first;
    OPWELL_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      const auto means = hn::ShiftRightSame(hn::MulHigh(sums[i], reciprocal), shift);
      const auto as_signed = hn::BitCast(hn::RebindToSigned<decltype(kCounts)>(), means);
      hn::StoreU(hn::DemoteTo(kBytes, as_signed), kBytes, to + i * kLanes);
    }
    if (length < kBlock) std::copy_n(short_row, length, out);
  }
}

// Replaces `sums` with their running totals, from zero, in each channel. A total may wrap around.
template <int kChannels>
HWY_NOINLINE void Accumulate(const uint32_t* HWY_RESTRICT sums, int pixels, int stride,
                             uint32_t* HWY_RESTRICT totals) {
  uint32_t running[kChannels] = {};
  for (int x = 0; x < pixels; ++x, sums += stride) {
    totals += stride;
    OPWELL_UNROLL
    for (int c = 0; c < kChannels; ++c) totals[c] = running[c] += sums[c];
  }
}

// Each window is the difference of two running totals.
HWY_NOINLINE HWY_FLATTEN void FinishLargeRow(const LinearImage<uint8_t> image,
                                             const uint32_t* columns, uint32_t* HWY_RESTRICT totals,
                                             uint8_t* HWY_RESTRICT out) {
  const Window& window = image.window;
  const int channels = window.channels, pixels = window.across.size + window.across.taps - 1;
  if (channels == 1) {
    Accumulate<1>(columns, pixels, 1, totals);
  } else {
    // With 2 or 3 channels, the spare lanes are overwritten by the next pixel. With more, the last
    // four overlap those before them.
    for (int c = 0; c < channels; c += 4) {
      const int first = std::max(std::min(c, channels - 4), 0);
      Accumulate<4>(columns + first, pixels, channels, totals + first);
    }
  }
  const uint32_t* ends = totals + window.across.taps * channels;
  // The weight is a power of two, so it makes no difference where it is applied.
  const float scale = image.weights[0] * image.scale;
  for (int i = 0, length = window.row_length(); i < length; ++i) {
    const auto sum = static_cast<float>(static_cast<int>(ends[i] - totals[i]));
    out[i] = static_cast<uint8_t>(static_cast<int>(MultiplyAdd(sum, scale, image.byte_offset)));
  }
}

template <class Count>
void FilterRows(const Item& item, int begin, int end) {
  const LinearImage<uint8_t> image = LinearImageOf<uint8_t>(item);
  const Window& window = image.window;
  const Axis& down = window.down;
  const int length = window.row_length();
  const size_t padded_length = length + size_t{1} * window.across.taps * window.channels;
  std::vector<Count> padded(padded_length + 4 * kSlack);
  std::vector<uint32_t> totals(sizeof(Count) == 4 ? padded_length + kSlack : 0);
  Count* columns = padded.data() + window.across.before * window.channels;
  const auto constant = static_cast<uint8_t>(image.constant);
  const std::vector<uint8_t> constants(length, constant);
  const auto row_at = [&](int position) {
    const int source = position < begin ? -1 : down.Source(position - down.before);
    return source < 0 ? constants.data() : image.in + source * length;
  };

  // The window starts above the band, as if every row there were the constant.
  const auto constant_column = static_cast<Count>(constant * down.taps);
  std::fill_n(columns, length, constant_column);
  RowWriter<uint8_t> writer(item);
  for (int y = begin - down.taps + 1; y < end; ++y) {
    if (length > kCostBetweenChecks) StopIfInterrupted();
    SlideDown(row_at(y + down.taps - 1), row_at(y - 1), length, columns);
    if (y < begin) continue;
    // The arithmetic is so light that the loops would mostly wait for memory.
    if (y + kRowsAhead < end) {
      Prefetch(row_at(y + kRowsAhead + down.taps - 1), length);
      Prefetch(writer.Row(y + kRowsAhead), length);
    }
    PadRow(window, constant_column, padded.data());
    if constexpr (sizeof(Count) == 2) {
      FinishSmallRow(window, padded.data(), writer.Row(y));
    } else {
      FinishLargeRow(image, padded.data(), totals.data(), writer.Row(y));
    }
    writer.Store(y);
  }
}

}  // namespace

void ByteMeanBand(const Item& item, int begin, int end) {
  const Window& window = WindowOf(item);
  const int area = window.down.taps * window.across.taps;
  if (area > 1 && area <= kLargestSmallArea) return FilterRows<uint16_t>(item, begin, end);
  FilterRows<uint32_t>(item, begin, end);
}

}  // namespace opwelld::filter::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opwelld::filter {

HWY_EXPORT(ByteMeanBand);

void FindByteMeans(const Item& item, int begin, int end) {
  HWY_DYNAMIC_DISPATCH(ByteMeanBand)(item, begin, end);
}

}  // namespace opwelld::filter
#endif
