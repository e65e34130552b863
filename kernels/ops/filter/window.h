// A window that slides over a padded image.
#pragma once

#include <cstdint>

#include "kernels/core/element.h"
#include "kernels/core/launch.h"

namespace opwelld::filter {

// A tap's number must fit 8 bits along one axis, and 16 in the whole window.
inline constexpr int kLargestWindow = 255;

// In the order of the schema's choices.
enum class Padding : int32_t { kReflect, kSymmetric, kConstant };

// What selects code, and so must agree within a launch.
struct Variant {
  uint8_t dtype;
  // The side of a median's square window that has a sorting network, or zero.
  uint8_t side;
  uint16_t gradient;
};

// The window at position i covers [i - before, i - before + taps).
struct Axis {
  int size, taps, before;
  Padding padding;

  // The pixel that stands at a position, or -1 for the constant.
  OPWELL_HOST_DEVICE int Source(int position) const {
    if (position >= 0 && position < size) return position;
    if (padding == Padding::kConstant) return -1;
    const int repeats_edge = padding == Padding::kSymmetric ? 1 : 0;
    const int last = size - 1;
    // A window wider than the image goes on reflecting.
    while (last > 0 && (position < 0 || position > last)) {
      position = position < 0 ? -position - repeats_edge : last - (position - last) + repeats_edge;
    }
    return last > 0 ? position : 0;
  }

  OPWELL_HOST_DEVICE bool IsEdge(int pixel) const { return pixel == 0 || pixel == size - 1; }

  // Calls visit(output, tap) for every tap of every window that falls on `pixel` or on a copy of
  // it.
  template <class Visit>
  OPWELL_HOST_DEVICE void ForEachUse(int pixel, Visit visit) const {
    const auto uses_of = [&](int position) {
      for (int tap = 0; tap < taps; ++tap) {
        const int output = position + before - tap;
        if (output >= 0 && output < size) visit(output, tap);
      }
    };
    uses_of(pixel);
    if (pixel > taps && pixel < size - 1 - taps) return;
    for (int beyond = -before; beyond < taps - 1 - before; ++beyond) {
      const int position = beyond < 0 ? beyond : size + beyond;
      if (Source(position) == pixel) uses_of(position);
    }
  }
};

struct Window {
  Axis down, across;
  int channels;

  // Kernels treat a row as this many elements, with taps `channels` apart.
  OPWELL_HOST_DEVICE int row_length() const { return across.size * channels; }
  OPWELL_HOST_DEVICE int rows() const { return down.size; }

  bool IsOddSquareUpTo(int side) const {
    return across.taps == down.taps && down.taps % 2 == 1 && down.taps >= 3 && down.taps <= side;
  }
};

// The size of the parts when `whole` is cut, as evenly as it can be, into parts of at most `most`.
inline int EvenPart(int whole, int most) { return (whole - 1) / ((whole - 1) / most + 1) + 1; }

// Every filter's params start with its window.
inline const Window& WindowOf(const Item& item) { return *static_cast<const Window*>(item.params); }

// The operations that a pass takes for one element. Unless it states them, it works along one axis.
template <class Pass, class Image>
int64_t CostOfElement(const Image& image) {
  if constexpr (requires { Pass::Cost(image); }) {
    return Pass::Cost(image);
  } else {
    return 2 * (int64_t{image.window.down.taps} + image.window.across.taps);
  }
}

}  // namespace opwelld::filter
