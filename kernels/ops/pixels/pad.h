// The kernel that copies a window which reaches outside its image.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "kernels/ops/pixels/pixel_access.h"

namespace opwelld::pixels {

inline constexpr char kPadKernelName[] = "pad";

// In the order of the attribute's choices.
enum class PadMode : int32_t { kConstant, kEdge, kReflect, kSymmetric };

struct PadAxis {
  // The window starts at `start`, which may be negative, in an image of `size` pixels.
  int64_t start;
  int length, size;

  // The source of output pixel i, or -1 for the fill.
  OPWELL_HOST_DEVICE int Source(int i, PadMode mode) const {
    const int64_t at = start + i;
    if (at >= 0 && at < size) return static_cast<int>(at);
    if (mode == PadMode::kConstant) return -1;
    if (mode == PadMode::kEdge || size == 1) return at < 0 ? 0 : size - 1;
    // The mirrored images repeat, and only a symmetric one repeats the edge.
    const uint32_t repeated = mode == PadMode::kSymmetric ? 1 : 0;
    const uint32_t period = 2 * (static_cast<uint32_t>(size) - 1 + repeated);
    const uint32_t phase = static_cast<uint32_t>(at < 0 ? -at - repeated : at) % period;
    return static_cast<int>(phase < static_cast<uint32_t>(size) ? phase
                                                                : period - repeated - phase);
  }
};

// It is followed by the fill: `fill_count` elements of the image's dtype.
struct alignas(8) PadParams {
  PadAxis down, across;
  PadMode mode;
  int channels, element_bytes, fill_count;
};

struct PadWork : PadParams {
  const void *in, *fill;
  void* out;
};

struct PadPixels {
  OPWELL_HOST_DEVICE static int Count(const PadWork& work) {
    return work.channels == 0 ? 0 : work.down.length * work.across.length;
  }

  OPWELL_HOST_DEVICE static void Apply(const PadWork& work, int i) {
    const int row = work.down.Source(i / work.across.length, work.mode);
    const int column = work.across.Source(i % work.across.length, work.mode);
    const bool fills = row < 0 || column < 0;
    const int step = fills && work.fill_count == 1 ? 0 : 1;
    VisitElementSize(work.element_bytes, [&](auto type) {
      using T = decltype(type);
      const T* in = static_cast<const T*>(fills ? work.fill : work.in) +
                    (fills ? 0 : (row * work.across.size + column) * work.channels);
      T* out = static_cast<T*>(work.out) + i * work.channels;
      for (int c = 0; c < work.channels; ++c) out[c] = in[c * step];
    });
  }

  // The CPU takes a run of the image's pixels, or of the fill, at a time.
  static void ApplyToRange(const PadWork& work, int begin, int end) {
    const PadAxis& across = work.across;
    const int64_t bytes = int64_t{work.channels} * work.element_bytes;
    for (int64_t run = 0; begin < end; begin += static_cast<int>(run)) {
      const int row = work.down.Source(begin / across.length, work.mode), x = begin % across.length;
      const int64_t column = across.start + x;
      char* out = static_cast<char*>(work.out) + begin * bytes;
      run = std::min(end - begin, across.length - x);
      if (row >= 0 && column >= 0 && column < across.size) {
        run = std::min(run, across.size - column);
        const int64_t first = (int64_t{row} * across.size + column) * bytes;
        std::memcpy(out, static_cast<const char*>(work.in) + first, run * bytes);
        continue;
      }
      if (row >= 0 && column < 0) run = std::min(run, -column);
      if (work.mode > PadMode::kEdge) run = 1;
      Apply(work, begin);
      for (int64_t done = 1; done < run; done *= 2) {
        std::memcpy(out + done * bytes, out, std::min(done, run - done) * bytes);
      }
    }
  }
};

template <class Runner>
PadWork PadWorkOf(Runner& runner, const Item& item) {
  const auto* params = static_cast<const PadParams*>(item.params);
  const void* fill = runner.Stage(params + 1, item.params_bytes - int64_t{sizeof(PadParams)});
  return {*params, item.inputs[0].data, fill, item.outputs[0].data};
}

}  // namespace opwelld::pixels
