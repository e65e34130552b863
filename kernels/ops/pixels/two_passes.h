// A filtered resize that shrinks one axis greatly and stretches the other. The first pass shrinks
// into scratch memory, and the second stretches, so the time is linear in the source and the
// output.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/ops/pixels/pixel_access.h"
#include "kernels/ops/pixels/torch_taps.h"

namespace opwelld::pixels {

// The shrunk image, whose lines along the stretched axis are those of the source's window.
struct Shrunk {
  float* values;
  bool shrinks_across;
  // The source's first line, the number of lines, and the length of each after shrinking.
  int first_line, lines, length;

  OPWELL_HOST_DEVICE explicit Shrunk(const Work& work)
      : values(reinterpret_cast<float*>(work.AfterTaps())),
        shrinks_across(work.geometry.ShrinksAcross()),
        first_line(shrinks_across ? work.geometry.down.start : work.geometry.across.start),
        lines(shrinks_across ? work.geometry.down.size : work.geometry.across.size),
        length(shrinks_across ? work.target.width : work.target.height) {}

  // The taps of output `i` along the axis that shrinks, and along the one that stretches.
  OPWELL_HOST_DEVICE TapsEntry Shrinking(const Work& work, int i) const {
    return shrinks_across ? work.ColumnEntry(i) : work.RowEntry(i);
  }
  OPWELL_HOST_DEVICE TapsEntry Stretching(const Work& work, int i) const {
    return shrinks_across ? work.RowEntry(i) : work.ColumnEntry(i);
  }
};

template <class T>
struct Shrink {
  OPWELL_HOST_DEVICE static int Count(const Work& work) {
    const Shrunk shrunk(work);
    return shrunk.lines * shrunk.length * work.target.channels;
  }
  static int64_t Cost(const Work& work) {
    return work.geometry.ShrinksAcross() ? work.across_words : work.down_words;
  }

  OPWELL_HOST_DEVICE static void Apply(const Work& work, int i) {
    const Shrunk shrunk(work);
    const int channel = i % work.target.channels, pixel = i / work.target.channels;
    const int line = shrunk.first_line + pixel / shrunk.length;
    // If a crop follows the resize, a decoder leaves out the lines that no output reads.
    const int outputs = shrunk.shrinks_across ? work.target.height : work.target.width;
    const TapsEntry last = shrunk.Stretching(work, outputs - 1);
    if (line < shrunk.Stretching(work, 0).first() || line >= last.first() + last.count()) return;

    const TapsEntry taps = shrunk.Shrinking(work, pixel % shrunk.length);
    float sum = 0;
    for (int k = 0, first = taps.first(), count = taps.count(); k < count; ++k) {
      const int at =
          shrunk.shrinks_across ? work.IndexOf(line, first + k) : work.IndexOf(first + k, line);
      sum = fmaf(taps.weight(k), Load<T>(work, at + channel), sum);
    }
    shrunk.values[i] = sum;
  }
};

struct Stretch {
  OPWELL_HOST_DEVICE static int Count(const Work& work) {
    return work.target.height * work.target.width;
  }
  static int64_t Cost(const Work& work) { return 4 * int64_t{work.target.channels}; }

  OPWELL_HOST_DEVICE static void Apply(const Work& work, int i) {
    const int y = i / work.target.width, x = i % work.target.width;
    if (work.target.channels == 3) return Channels<3>(work, y, x, 0);
    for (int c = 0; c < work.target.channels; ++c) Channels<1>(work, y, x, c);
  }

  template <int kCount>
  OPWELL_HOST_DEVICE static void Channels(const Work& work, int y, int x, int first_channel) {
    const Shrunk shrunk(work);
    const TapsEntry taps = shrunk.Stretching(work, shrunk.shrinks_across ? y : x);
    float values[kCount] = {};
    for (int k = 0; k < taps.count(); ++k) {
      const int pixel =
          (taps.first() + k - shrunk.first_line) * shrunk.length + (shrunk.shrinks_across ? x : y);
      const float* tap = shrunk.values + pixel * work.target.channels + first_channel;
      for (int c = 0; c < kCount; ++c) values[c] = fmaf(taps.weight(k), tap[c], values[c]);
    }
    StoreResized(work.target, y, x, first_channel, values);
  }
};

template <class Runner>
void ResizeInTwoPasses(Runner& runner, const Variant& variant, const std::vector<Work>& works) {
  MakeFloatTaps(runner, variant, works);
  VisitSource(variant, [&](auto type) { runner.template Run<Shrink<decltype(type)>>(works); });
  runner.template Run<Stretch>(works);
}

}  // namespace opwelld::pixels
