// The parameters of the family's kernel, which crops the source, resizes it, crops the result and
// applies an epilogue. The arithmetic here is that of tf.image.resize, and torch_taps.h has
// torchvision's.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/core/passes.h"
#include "kernels/epilogue/epilogue.h"

namespace opwelld::pixels {

inline constexpr char kKernelName[] = "pixels";
// The same kernel, after decoding a JPEG on a GPU. A jpeg::Params follows the epilogue's moments.
inline constexpr char kJpegKernelName[] = "jpeg_pixels";

enum class Method : uint8_t {
  kNone,
  // The source pixel under an output pixel's top left corner, and the one under its centre.
  kCorner,
  kNearest,
  kBilinear,
  kBicubic,
  kSmoothBilinear,
  kSmoothBicubic,
  kTorchBilinear,
  kTorchBicubic,
  kTorchSmoothBilinear,
  kTorchSmoothBicubic,
  kTorchLanczos
};

// What selects code.
enum class Mode : uint8_t { kCopy, kPoint, kBilinear, kTaps, kTwoPasses, kFixedPoint };
struct Variant {
  Mode mode;
  bool has_torch_taps;
  // The source's dtype if it is uint8 or float32, and otherwise zero. For kCopy, its element size.
  uint16_t dtype;
};

struct Axis {
  // The window of the source.
  int start, size;
  // The size that the window is resized to, and where the output starts in the resized window.
  int resized, offset;

  bool operator==(const Axis&) const = default;

  OPWELL_HOST_DEVICE float scale() const {
    return static_cast<float>(size) / static_cast<float>(resized);
  }
  // The centre of output pixel i, in the window's coordinates.
  OPWELL_HOST_DEVICE float Centre(int i) const {
    return (static_cast<float>(i + offset) + 0.5F) * scale();
  }
  OPWELL_HOST_DEVICE int Clamped(float whole) const {
    return whole <= 0
               ? 0
               : (whole >= static_cast<float>(size - 1) ? size - 1 : static_cast<int>(whole));
  }
  OPWELL_HOST_DEVICE int Nearest(int i, Method method) const {
    if (size == resized) return start + i + offset;
    const float within = method == Method::kCorner ? 0 : 0.5F;
    return start + Clamped(floorf((static_cast<float>(i + offset) + within) * scale()));
  }
};

struct alignas(8) Geometry {
  Axis down, across;
  Method method;
  // True if the source is the host stage's result instead of the step's input.
  bool staged;
  DType source_dtype;
  int source_width;

  OPWELL_HOST_DEVICE int NearestRow(int y) const { return down.Nearest(y, method); }
  OPWELL_HOST_DEVICE int NearestColumn(int x) const { return across.Nearest(x, method); }

  // Whether the filter widens as the image shrinks.
  OPWELL_HOST_DEVICE bool Widens() const {
    return method != Method::kBicubic && method != Method::kTorchBilinear &&
           method != Method::kTorchBicubic;
  }
  // The filter's radius before it widens.
  OPWELL_HOST_DEVICE int Lobes() const {
    const bool is_linear = method == Method::kSmoothBilinear || method == Method::kTorchBilinear ||
                           method == Method::kTorchSmoothBilinear;
    return is_linear ? 1 : (method == Method::kTorchLanczos ? 3 : 2);
  }
  OPWELL_HOST_DEVICE float Radius(const Axis& axis) const {
    return static_cast<float>(Lobes()) * (Widens() ? fmaxf(axis.scale(), 1) : 1);
  }
  // The size of a TapsEntry: the first tap's index, the tap count, and the most weights it can
  // have.
  OPWELL_HOST_DEVICE int EntryWords(const Axis& axis) const {
    const float most = 2 * ceilf(Radius(axis)) + 1;
    return 2 + (most < static_cast<float>(axis.size) ? static_cast<int>(most) : axis.size);
  }

  // Whether the columns shrink by a greater factor than the rows do.
  OPWELL_HOST_DEVICE bool ShrinksAcross() const {
    return int64_t{down.resized} * across.size > int64_t{down.size} * across.resized;
  }

  // Adjusts for a source that has been cropped to `width` columns, starting at (`top`, `left`).
  void MoveSource(int top, int left, int width) {
    down.start -= top;
    across.start -= left;
    source_width = width;
  }
};

// Whether only bytes are stored, with no change to their values.
OPWELL_HOST_DEVICE bool StoresPlainBytes(const Epilogue& epilogue) {
  return epilogue.out_dtype == DType::kUint8 && !epilogue.changes_values();
}

struct ResampleParams {
  Geometry geometry;
  Epilogue epilogue;
};

// The source pixels that make one output row or column, and their weights. Every device sums down
// the columns and then across, in this order, with fused multiply-adds. Only two_passes.h and
// fixed_point.h take the axes in the other order.
struct TapsEntry {
  int32_t* words;
  int stride;

  OPWELL_HOST_DEVICE int first() const { return Word(0); }
  OPWELL_HOST_DEVICE int count() const { return Word(1); }
  OPWELL_HOST_DEVICE float weight(int k) const { return BitCast<float>(Word(2 + k)); }
  OPWELL_HOST_DEVICE int32_t& Word(int i) const { return words[i * stride]; }
};

struct Work {
  Geometry geometry;
  EpilogueTarget target;
  const void* in;
  // An entry for each output row, then one for each column.
  int32_t* taps;
  int down_words, across_words;

  OPWELL_HOST_DEVICE TapsEntry RowEntry(int y) const { return {taps + y * down_words, 1}; }
  // A GPU's threads take neighbouring columns, so there the entries are interleaved.
  OPWELL_HOST_DEVICE TapsEntry ColumnEntry(int x) const {
    int32_t* columns = RowEntry(target.height).words;
    return OPWELL_ON_GPU ? TapsEntry{columns + x, target.width}
                         : TapsEntry{columns + x * across_words, 1};
  }
  // The scratch memory after the entries.
  OPWELL_HOST_DEVICE int32_t* AfterTaps() const {
    return RowEntry(target.height).words + target.width * across_words;
  }
  OPWELL_HOST_DEVICE int IndexOf(int row, int column) const {
    return (row * geometry.source_width + column) * target.channels;
  }
};

template <class Runner>
Work WorkOf(Runner& runner, const Item& item) {
  const ResampleParams& params = *static_cast<const ResampleParams*>(item.params);
  const Geometry& geometry = params.geometry;
  const bool has_taps = geometry.method >= Method::kBicubic;
  return {geometry,
          TargetOf(runner, params.epilogue, item),
          item.inputs[geometry.staged ? 1 : 0].data,
          static_cast<int32_t*>(item.scratch),
          has_taps ? geometry.EntryWords(geometry.down) : 0,
          has_taps ? geometry.EntryWords(geometry.across) : 0};
}

// The two source pixels either side of an output pixel.
struct Pair {
  int low, high;
  float share;

  OPWELL_HOST_DEVICE Pair(const Axis& axis, int i) {
    const float at = axis.Centre(i) - 0.5F;
    low = axis.start + axis.Clamped(floorf(at));
    high = axis.start + axis.Clamped(ceilf(at));
    share = at - floorf(at);
  }
  OPWELL_HOST_DEVICE float Mix(float a, float b) const { return a + (b - a) * share; }
};

struct MakeTaps {
  OPWELL_HOST_DEVICE static int Count(const Work& work) {
    return work.target.height + work.target.width;
  }
  OPWELL_HOST_DEVICE static int64_t Cost(const Work& work) {
    const int64_t words = int64_t{work.target.height} * work.down_words +
                          int64_t{work.target.width} * work.across_words;
    return 8 * words / (Count(work) + 1);
  }

  // Keys' cubic, with a = -1/2.
  OPWELL_HOST_DEVICE static float Cubic(float x) {
    if (x >= 2) return 0;
    return x >= 1 ? ((-0.5F * x + 2.5F) * x - 4) * x + 2 : (1.5F * x - 2.5F) * x * x + 1;
  }

  OPWELL_HOST_DEVICE static void Apply(const Work& work, int i) {
    const Geometry& geometry = work.geometry;
    const bool is_row = i < work.target.height;
    if (!is_row) i -= work.target.height;
    Axis axis = geometry.across;
    if (is_row) axis = geometry.down;
    const TapsEntry entry = is_row ? work.RowEntry(i) : work.ColumnEntry(i);
    const int room = (is_row ? work.down_words : work.across_words) - 2;
    const float radius = geometry.Radius(axis);
    const float at = axis.Centre(i) - 0.5F;
    // TensorFlow looks the plain cubic's weights up, in a table of 1024 steps.
    const float whole = floorf(at), fraction = rintf((at - whole) * 1024) / 1024;
    const bool plain = geometry.method == Method::kBicubic;
    const int first = axis.Clamped(plain ? whole - 1 : ceilf(at - radius));
    const int span = axis.Clamped(plain ? whole + 2 : floorf(at + radius)) - first + 1;
    const int count = span < room ? span : room;
    const auto weight = [&](int k) {
      const auto tap = static_cast<float>(first + k);
      if (plain) return Cubic(fabsf(tap - whole - fraction));
      const float distance = fabsf(tap - at) / radius;
      return geometry.method == Method::kSmoothBicubic ? Cubic(2 * distance)
                                                       : fmaxf(1 - distance, 0);
    };
    float total = 0;
    for (int k = 0; k < count; ++k) total += weight(k);
    entry.Word(0) = axis.start + first;
    entry.Word(1) = count;
    for (int k = 0; k < count; ++k)
      entry.Word(2 + k) = BitCast<int32_t>(total != 0 ? weight(k) / total : 0);
  }
};

}  // namespace opwelld::pixels
