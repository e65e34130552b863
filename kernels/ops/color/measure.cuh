// Measuring an image for a colour program, in slices.
#pragma once

#include <cstddef>

#include "kernels/ops/color/program.h"
#include "kernels/ops/color/slices.cuh"
#include "kernels/ops/color/tuned_gpu.cuh"

namespace opwelld::color {

struct MeasuredWork : Sliced {
  int pixels;
  Measure measure;
  // A grey image that stays grey is taken three pixels at a time, as if they were one in RGB.
  bool is_folded;

  OPWELL_DEVICE Statistics& statistics() const {
    return *gpu::AsGlobal(reinterpret_cast<Statistics*>(totals.words));
  }

  // For an input or output that is RGB or folded.
  OPWELL_DEVICE int elements() const { return is_folded ? pixels : 3 * pixels; }
};

// What one thread has seen, except for a histogram.
template <class T>
struct Tally {
  using Math = Arithmetic<T>;

  // A summand is split, so that the sums of a group fit 32 bits.
  int32_t high_sum = 0, low_sum = 0;
  bool has_nan = false;
  uint32_t greatest[3] = {}, least[3] = {~0U, ~0U, ~0U};

  OPWELL_DEVICE void AddToSum(float value) {
    const int32_t summand = Math::Summand(value);
    low_sum += summand & 0xFFFF;
    if constexpr (!Math::kBytes) {
      high_sum += summand >> 16;
      has_nan = has_nan || IsNan(value);
    }
  }

  OPWELL_DEVICE void AddToRange(float value, int c) {
    greatest[c] = max(greatest[c], Math::Key(value));
    least[c] = min(least[c], Math::Key(value));
  }

  OPWELL_DEVICE void MergeSum(Statistics& image) const {
    int64_t sum = gpu::GroupSum(low_sum);
    if constexpr (!Math::kBytes)
      sum += int64_t{static_cast<int32_t>(gpu::GroupSum(high_sum))} * 0x10000;
    if (threadIdx.x % kGroupLanes == 0)
      atomicAdd(&image.sum, static_cast<decltype(image.sum)>(sum));
    if (has_nan) atomicOr(&image.has_nan, 1U);
  }

  OPWELL_DEVICE void MergeRange(bool is_folded, Statistics& image) const {
#pragma unroll
    for (int c = 0; c < 3; ++c) {
      const uint32_t high = gpu::GroupMax(greatest[c]);
      const uint32_t complement = gpu::GroupMax(~least[c]);
      if (threadIdx.x % kGroupLanes != 0) continue;
      atomicMax(&image.greatest[is_folded ? 0 : c], high);
      atomicMax(&image.greatest_complement[is_folded ? 0 : c], complement);
    }
  }
};

template <class T>
OPWELL_DEVICE void AddStrip(const MeasuredWork& work, int first_pixel, const Strip<T>& strip,
                            Tally<T>& tally, Statistics& statistics) {
  using Math = Arithmetic<T>;
  constexpr int kPerWord = Strip<T>::kPerWord;
  const bool is_folded = work.is_folded;
  // These count from the image's start or from the strip's, so that they fit an int.
  const int before = min(first_pixel, 0), after = first_pixel - before;
  const int size =
      is_folded ? work.pixels - 3 * after : 3 * min(work.pixels - after, Strip<T>::kPixels);
  const auto each_element = [&](auto add) {
    strip.ForEachElement(Order::kPixels, 3 * before, size, add);
  };
  if (work.measure == Measure::kHistogram) {
    int32_t* const counts[] = {statistics.counts[0], statistics.counts[is_folded ? 0 : 1],
                               statistics.counts[is_folded ? 0 : 2]};
    each_element([&](const auto& triple, int i) {
      const int level = Math::kBytes ? WithByte(0, triple[i / kPerWord], i % kPerWord)
                                     : Math::Level(strip.ValueOf(triple, i));
      atomicAdd(counts[i % 3] + level, 1);
    });
  } else if (work.measure == Measure::kRange) {
    each_element(
        [&](const auto& triple, int i) { tally.AddToRange(strip.ValueOf(triple, i), i % 3); });
  } else if (work.measure == Measure::kMeanOfRed) {
    each_element([&](const auto& triple, int i) {
      if (is_folded || i % 3 == 0) tally.AddToSum(strip.ValueOf(triple, i));
    });
  } else {
    each_element([&](const auto& triple, int i) {
      if (i % 3 != 0) return;
      tally.AddToSum(Math::Gray(
          {strip.ValueOf(triple, i), strip.ValueOf(triple, i + 1), strip.ValueOf(triple, i + 2)}));
    });
  }
}

// Leaves a slice's statistics in shared memory. load(first pixel, strip) gives what is measured, in
// Order::kPixels.
template <class T, class Load>
OPWELL_DEVICE void MeasureSlice(const MeasuredWork& work, int slice, Statistics& statistics,
                                Load load) {
  auto* words = reinterpret_cast<uint32_t*>(&statistics);
  const uint32_t bytes =
      work.measure == Measure::kHistogram ? sizeof(Statistics) : offsetof(Statistics, counts);
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < bytes / 4; i += blockDim.x) words[i] = 0;
  __syncthreads();
  Tally<T> tally;
  work.ForEachStrip<T>(slice, /*is_measuring=*/true, [&](int first) {
    Strip<T> strip;
    load(first, strip);
    AddStrip(work, first, strip, tally, statistics);
  });
  if (work.measure == Measure::kRange) {
    tally.MergeRange(work.is_folded, statistics);
  } else if (work.measure != Measure::kHistogram) {
    tally.MergeSum(statistics);
  }
  __syncthreads();
}

// Returns false for a thread that surely added nothing.
OPWELL_DEVICE bool AddStatistics(Measure measure, const Statistics& slice, Statistics& image) {
  const int thread = threadIdx.x;
  if (measure == Measure::kHistogram) {
    for (int i = thread; i < 3 * kByteLevels; i += blockDim.x) {
      const int32_t count = slice.counts[i / kByteLevels][i % kByteLevels];
      if (count != 0) atomicAdd(&image.counts[i / kByteLevels][i % kByteLevels], count);
    }
    return true;
  }
  if (measure == Measure::kRange && thread < 3) {
    atomicMax(&image.greatest[thread], slice.greatest[thread]);
    atomicMax(&image.greatest_complement[thread], slice.greatest_complement[thread]);
  } else if (measure != Measure::kRange && thread == 0) {
    atomicAdd(&image.sum, slice.sum);
    if (slice.has_nan != 0) atomicOr(&image.has_nan, 1U);
  }
  return thread < 3;
}

// The whole block calls it. `own` is what the block itself has measured.
template <class T>
OPWELL_DEVICE void ReadStatistics(const MeasuredWork& work, const Statistics& own,
                                  Measured& measured) {
  if (work.measure == Measure::kNothing) return;
  const Statistics& statistics = work.schedule == Schedule::kWhole ? own : work.statistics();
  if (work.measure == Measure::kHistogram) {
    for (int c = threadIdx.x / kGroupLanes; c < 3; c += blockDim.x / kGroupLanes) {
      work.AwaitTotals();
      MakeByteTable(statistics.counts[work.is_folded ? 0 : c], work.pixels, measured.equalized[c]);
    }
  } else if (const int c = threadIdx.x; c < kGroupLanes) {
    work.AwaitTotals();
    if (work.measure == Measure::kRange && c < 3) {
      Arithmetic<T>::ReadRange(statistics, work.is_folded ? 0 : c, measured.low[c],
                               measured.divisor[c]);
    } else if (work.measure != Measure::kRange && c == 0) {
      measured.mean = Arithmetic<T>::Mean(statistics, work.pixels);
    }
  }
  __syncthreads();
}

}  // namespace opwelld::color
