// The filters of PyTorch's CPU resize, which torchvision calls. It places the taps in double
// precision for uint8 images, and in single precision for float32 ones.
#pragma once

#include <cmath>
#include <vector>

#include "kernels/ops/pixels/params.h"

namespace opwelld::pixels {

// sin(pi x) / (pi x) for x from 0 to 3. A series gives every device the same bits.
OPWELL_HOST_DEVICE double Sinc(double x) {
  constexpr double kPi = 3.141592653589793;
  if (x == 0) return 1;
  const int half_turns = static_cast<int>(floor(x + 0.5));
  const double angle = kPi * (x - half_turns), square = angle * angle;
  double series = 1;
  OPWELL_UNROLL
  for (int n = 22; n > 0; n -= 2) series = 1 - series * square * (1.0 / (n * (n + 1)));
  return (half_turns % 2 == 0 ? angle : -angle) * series / (kPi * x);
}

// The taps of one pixel of a resized axis. `first` counts from the start of the axis' window.
template <class Real>
class TorchTaps {
 public:
  int first, count;

  // `i` counts from the start of the whole resized axis, and `room` is the most taps that fit.
  OPWELL_HOST_DEVICE TorchTaps(const Geometry& geometry, const Axis& axis, int i, int room)
      : lobes_(geometry.Lobes()), widens_(geometry.Widens()), last_(axis.size - 1) {
    if (axis.size == axis.resized) {
      // The axis is copied.
      first = whole_ = i, count = lobes_ = 1, widens_ = false;
      return;
    }
    const Real scale = static_cast<Real>(axis.size) / static_cast<Real>(axis.resized);
    const Real middle = static_cast<Real>(i) + Real{0.5};
    int end = 0;
    if (widens_) {
      const Real widening = scale > 1 ? scale : 1, radius = static_cast<Real>(lobes_) * widening;
      at_ = scale * middle;
      step_ = 1 / widening;
      first = Clamped(static_cast<double>(at_ - radius) + 0.5, last_);
      end = Clamped(static_cast<double>(at_ + radius) + 0.5, axis.size);
    } else {
      Real at = MultiplyAdd(scale, middle, Real{-0.5});
      if (lobes_ == 1 && at < 0) at = 0;
      whole_ = Clamped(floorf(static_cast<float>(at)) + 1.0, axis.size) - 1;
      at -= static_cast<Real>(whole_);
      at_ = at < 0 ? 0 : (at < 1 ? at : 1);
      first = Clamped(whole_ + 1 - lobes_, last_);
      end = Clamped(whole_ + 1 + lobes_, axis.size);
    }
    count = end <= first ? 1 : (end - first < room ? end - first : room);
    for (int k = 0; k < (widens_ ? count : 2 * lobes_); ++k) {
      const Real weight = widens_ ? Widened(k) : Plain(k);
      total_ += weight;
      if (weight > largest_) largest_ = weight;
    }
  }

  OPWELL_HOST_DEVICE Real Weight(int k) const {
    if (widens_) return total_ != 0 ? Widened(k) / total_ : 0;
    // A tap outside the image adds its weight to the nearest pixel's.
    Real weight = 0;
    for (int tap = 0; tap < 2 * lobes_; ++tap) {
      if (Clamped(whole_ + 1 - lobes_ + tap, last_) == first + k) weight += Plain(tap);
    }
    return weight;
  }

  // It decides how many bits of fraction a fixed-point weight can have.
  OPWELL_HOST_DEVICE Real LargestWeight() const {
    if (widens_) return total_ != 0 ? largest_ / total_ : 0;
    Real largest = largest_;
    for (int k = 0; k < count && count < 2 * lobes_; ++k) {
      if (const Real merged = Weight(k); merged > largest) largest = merged;
    }
    return largest;
  }

 private:
  OPWELL_HOST_DEVICE static float MultiplyAdd(float a, float b, float c) { return fmaf(a, b, c); }
  OPWELL_HOST_DEVICE static double MultiplyAdd(double a, double b, double c) {
    return fma(a, b, c);
  }

  // Truncates into the range from 0 to `most`.
  OPWELL_HOST_DEVICE static int Clamped(double value, int most) {
    return value <= 0 ? 0 : (value < most ? static_cast<int>(value) : most);
  }

  OPWELL_HOST_DEVICE Real Filter(Real x) const {
    if (x < 0) x = -x;
    if (x >= static_cast<Real>(lobes_)) return 0;
    if (lobes_ == 1) return 1 - x;
    if (lobes_ == 3) return static_cast<Real>(Sinc(x) * Sinc(static_cast<double>(x) / 3));
    // Keys' cubic: Pillow's with antialiasing, and OpenCV's without.
    const Real a = widens_ ? Real{-0.5} : Real{-0.75};
    return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : ((a * x - 5 * a) * x + 8 * a) * x - 4 * a;
  }

  OPWELL_HOST_DEVICE Real Widened(int k) const {
    return Filter((static_cast<Real>(first + k) - at_ + Real{0.5}) * step_);
  }
  OPWELL_HOST_DEVICE Real Plain(int tap) const {
    return Filter(static_cast<Real>(tap + 1 - lobes_) - at_);
  }

  int lobes_;
  bool widens_;
  int last_;
  // A widened filter is centred on at_. A plain one is centred at_ past the pixel whole_.
  int whole_ = 0;
  Real at_ = 0, step_ = 1, total_ = 0, largest_ = 0;
};

// Entry `i` of those that MakeTaps counts, and what is needed to fill it.
struct EntrySlot {
  bool is_row;
  Axis axis;
  int index, room;
  TapsEntry entry;

  OPWELL_HOST_DEVICE EntrySlot(const Work& work, int i)
      : is_row(i < work.target.height),
        axis(work.geometry.across),
        index(is_row ? i : i - work.target.height),
        room((is_row ? work.down_words : work.across_words) - 2),
        entry(is_row ? work.RowEntry(index) : work.ColumnEntry(index)) {
    if (is_row) axis = work.geometry.down;
  }

  // Returns the taps, after storing their place and their count.
  template <class Real>
  OPWELL_HOST_DEVICE TorchTaps<Real> Place(const Geometry& geometry) const {
    const TorchTaps<Real> taps(geometry, axis, index + axis.offset, room);
    entry.Word(0) = axis.start + taps.first;
    entry.Word(1) = taps.count;
    return taps;
  }
};

struct MakeTorchTaps : MakeTaps {
  OPWELL_HOST_DEVICE static void Apply(const Work& work, int i) {
    const EntrySlot slot(work, i);
    const auto taps = slot.Place<float>(work.geometry);
    for (int k = 0; k < taps.count; ++k) slot.entry.Word(2 + k) = BitCast<int32_t>(taps.Weight(k));
  }
};

template <class Runner>
void MakeFloatTaps(Runner& runner, const Variant& variant, const std::vector<Work>& works) {
  if (variant.has_torch_taps) return runner.template Run<MakeTorchTaps>(works);
  runner.template Run<MakeTaps>(works);
}

}  // namespace opwelld::pixels
