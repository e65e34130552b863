// Filtering a run of outputs along one axis, in registers, for four lines of inputs at once.
//
// A Line gives the inputs, counted from the first tap of the run's first window.
// Fetch<kCount>(first) starts to load some of them, and Get(fetched, i) returns one of those.
#pragma once

#include "kernels/gpu/vendor.cuh"
#include "kernels/ops/filter/separable.h"

namespace opwelld::filter {

template <class Value>
struct alignas(kSlotBytes) Four {
  Value of[4];
};

template <class Op, class Value>
OPWELL_DEVICE Four<Value> AddTap(float weight, const Four<Value>& input, Four<Value> sums) {
#pragma unroll
  for (int i = 0; i < 4; ++i) sums.of[i] = Op::AddTap(weight, input.of[i], sums.of[i]);
  return sums;
}

template <class Op, class Value>
OPWELL_DEVICE Four<Value> Merge(Four<Value> a, const Four<Value>& b) {
#pragma unroll
  for (int i = 0; i < 4; ++i) a.of[i] = Op::Merge(a.of[i], b.of[i]);
  return a;
}

// For an Op that has no weights.
struct EqualWeights {
  OPWELL_DEVICE float operator[](int /*tap*/) const { return 1; }
};

// Takes the taps in order. Each needs one more input, which replaces the oldest.
template <class Op, class Line, class Weights, class Value>
OPWELL_DEVICE void FilterByTaps(const Line& line, int taps, Weights weights,
                                Four<Value> (&sums)[kRun]) {
  constexpr int kAhead = Line::kAhead;
  const auto first = line.template Fetch<kRun>(0);
  auto next = line.template Fetch<kAhead>(kRun);
  Four<Value> inputs[kRun];
#pragma unroll
  for (int r = 0; r < kRun; ++r) {
    inputs[r] = line.Get(first, r);
    sums[r] = AddTap<Op>(weights[0], inputs[r], {});
  }
#pragma unroll 1
  for (int done = 0; done < Op::kMostUngroupedTaps; done += kRun) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const int tap = done + i + 1;
      if (i + 1 >= Op::kMostUngroupedTaps || tap >= taps) return;
      inputs[i] = line.Get(next, i % kAhead);
      if ((i + 1) % kAhead == 0 && tap + 1 < taps) {
        next = line.template Fetch<kAhead>(tap + kRun);
      }
      const float weight = weights[tap];
#pragma unroll
      for (int r = 0; r < kRun; ++r) {
        sums[r] = AddTap<Op>(weight, inputs[(i + 1 + r) % kRun], sums[r]);
      }
    }
  }
}

template <class Op, class Line>
OPWELL_DEVICE auto TotalOfGroup(const Line& line, int group, float weight) {
  const auto fetched = line.template Fetch<kRun>(kHead + group * kRun);
  Four<typename Op::Value> total{};
#pragma unroll
  for (int i = 0; i < kRun; ++i) total = AddTap<Op>(weight, line.Get(fetched, i), total);
  return total;
}

// Puts the windows together from the parts that separable.h describes. `middle` is the total of the
// groups. The total of the next group goes to `next_total`, unless that is null.
template <class Op, class Line, class Value>
OPWELL_DEVICE void FilterByGroups(const Line& line, int taps, float weight,
                                  const Four<Value>& middle, Four<Value>* next_total,
                                  Four<Value> (&sums)[kRun]) {
  const int shared = SharedTailOf(taps);
  const auto head = line.template Fetch<kHead>(0);
  Four<Value> prefix{};
#pragma unroll 1
  for (int i = taps - shared; i < taps; ++i) {
    prefix = AddTap<Op>(weight, line.Get(line.template Fetch<1>(i), 0), prefix);
  }
  const auto tail = line.template Fetch<kRun>(taps);
  sums[kHead] = middle;
#pragma unroll
  for (int r = kHead - 1; r >= 0; --r) sums[r] = AddTap<Op>(weight, line.Get(head, r), sums[r + 1]);
#pragma unroll
  for (int r = 0; r < kRun; ++r) {
    sums[r] = Merge<Op>(sums[r], prefix);
    if (r == kRun - 1 && next_total == nullptr) break;
    prefix = AddTap<Op>(weight, line.Get(tail, r), prefix);
    if (next_total != nullptr && shared + r + 1 == kRun) *next_total = prefix;
  }
}

}  // namespace opwelld::filter
