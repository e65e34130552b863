#pragma once

#include <cstdint>

#include "kernels/core/passes.h"

namespace opwelld::sample {

inline constexpr char kKernelName[] = "sample";

enum class Task : uint8_t { kSample, kImageGradient, kPointGradient };

// What a pair of numbers means.
enum class Points : uint8_t {
  // (dy, dx), subtracted from each pixel's own position. In these three the edges extend outwards.
  kFlow,
  kRowColumn,
  kColumnRow,
  // (x, y), in an image with zeros around it.
  kColumnRowOverZeros,
};

struct Variant {
  uint16_t dtype;
  Task task;
  Points points;
};

// Where a coordinate falls: between pixel `low` and the next, either of which may be outside.
template <class Real>
struct Span {
  int low;
  Real fraction;
  // False where a small change to the coordinate changes nothing.
  bool moves;

  // A pixel of no weight neither rounds the result nor spreads its NaN.
  OPWELL_HOST_DEVICE Real Mix(Real a, Real b) const {
    const Real mixed = fraction * (b - a) + a, unless_first = fraction == 1 ? b : mixed;
    return fraction == 0 ? a : unless_first;
  }
  OPWELL_HOST_DEVICE Real Weight(int side) const { return side == 0 ? 1 - fraction : fraction; }
};

template <class Real, class Coordinate>
OPWELL_HOST_DEVICE Span<Real> SpanWithEdges(Coordinate c, int size) {
  const int low =
      c >= static_cast<Coordinate>(size - 2) ? size - 2 : (c > 0 ? static_cast<int>(c) : 0);
  const auto fraction = static_cast<Real>(c - static_cast<Coordinate>(low));
  return {low, fraction < 0 ? 0 : (fraction > 1 ? 1 : fraction), !(fraction < 0 || fraction > 1)};
}

template <class Real, class Coordinate>
OPWELL_HOST_DEVICE Span<Real> SpanOverZeros(Coordinate c, int size) {
  if (!(c > -1 && c < static_cast<Coordinate>(size))) return {-2, 0, false};
  const int low = c < 0 ? -1 : static_cast<int>(c);
  return {low, static_cast<Real>(c - static_cast<Coordinate>(low)), true};
}

template <class Real>
struct Cell {
  Span<Real> down, across;
};

// A point of the image.
template <class Coordinate>
struct Pair {
  Coordinate y, x;
};

template <class T>
struct Sampler {
  using Real = Wide<T>;

  const T* image;
  // The pairs, in a float dtype of their own.
  const void* points;
  // One for each point and channel: the result, or the gradient for it.
  T* values;
  DType point_dtype;
  Points kind;
  int height, width, channels, count;
  // From one pair of a flow to the next; zero along an axis over which it is broadcast.
  int flow_row_step, flow_column_step;

  // `row` is point / width, and matters only for a flow.
  template <class Stored>
  OPWELL_HOST_DEVICE Pair<Wide<Stored>> PairOf(int point, int row) const {
    const bool is_flow = kind == Points::kFlow;
    const int column = point - row * width;
    const Stored* pair = static_cast<const Stored*>(points) +
                         2 * (is_flow ? row * flow_row_step + column * flow_column_step : point);
    const Wide<Stored> y = Widen(pair[row_slot()]), x = Widen(pair[1 - row_slot()]);
    return {is_flow ? static_cast<Wide<Stored>>(row) - y : y,
            is_flow ? static_cast<Wide<Stored>>(column) - x : x};
  }

  template <class Coordinate>
  OPWELL_HOST_DEVICE Cell<Real> CellOf(Pair<Coordinate> pair) const {
    if (kind == Points::kColumnRowOverZeros) {
      return {SpanOverZeros<Real>(pair.y, height), SpanOverZeros<Real>(pair.x, width)};
    }
    return {SpanWithEdges<Real>(pair.y, height), SpanWithEdges<Real>(pair.x, width)};
  }

  OPWELL_HOST_DEVICE Cell<Real> Locate(int point) const {
    const int row = kind == Points::kFlow ? point / width : 0;
    if (point_dtype == DType::kFloat64) return CellOf(PairOf<double>(point, row));
    if (point_dtype == DType::kFloat32) return CellOf(PairOf<float>(point, row));
    return CellOf(point_dtype == DType::kFloat16 ? PairOf<Float16>(point, row)
                                                 : PairOf<Bfloat16>(point, row));
  }

  OPWELL_HOST_DEVICE int row_slot() const { return kind >= Points::kColumnRow ? 1 : 0; }

  // Of a corner's first channel, or -1 outside the image. Bit 1 of `corner` is down, bit 0 across.
  OPWELL_HOST_DEVICE int IndexOf(const Cell<Real>& cell, int corner) const {
    const int y = cell.down.low + corner / 2, x = cell.across.low + corner % 2;
    return y >= 0 && y < height && x >= 0 && x < width ? (y * width + x) * channels : -1;
  }

  // Calls visit(channel, top left, top right, bottom left, bottom right).
  template <class Visit>
  OPWELL_HOST_DEVICE void ForEachChannel(const Cell<Real>& cell, Visit visit) const {
    const int y = cell.down.low, x = cell.across.low;
    if (y >= 0 && y < height - 1 && x >= 0 && x < width - 1) {
      const T* top = image + (y * width + x) * channels;
      const T* bottom = top + width * channels;
      for (int c = 0; c < channels; ++c) {
        visit(c, Widen(top[c]), Widen(top[channels + c]), Widen(bottom[c]),
              Widen(bottom[channels + c]));
      }
      return;
    }
    for (int c = 0; c < channels; ++c) {
      const auto tap = [&](int corner) {
        const int index = IndexOf(cell, corner);
        return index < 0 ? Real{0} : Widen(image[index + c]);
      };
      visit(c, tap(0), tap(1), tap(2), tap(3));
    }
  }
};

// `image` is the forward op's input, or the gradient for it; `values` likewise for its output.
template <class T>
Sampler<T> SamplerOf(const TensorView& image, const TensorView& points, const TensorView& values,
                     Points kind) {
  const auto size = [](const TensorView& view, int axis) {
    return static_cast<int>(view.spec->dims[axis]);
  };
  const bool flow = kind == Points::kFlow;
  return {.image = static_cast<const T*>(image.data),
          .points = points.data,
          .values = static_cast<T*>(values.data),
          .point_dtype = points.spec->dtype,
          .kind = kind,
          .height = size(image, 0),
          .width = size(image, 1),
          .channels = size(image, 2),
          .count = static_cast<int>(flow ? int64_t{size(image, 0)} * size(image, 1)
                                         : ElementsOf(*points.spec) / 2),
          .flow_row_step = flow && size(points, 0) > 1 ? size(points, 1) : 0,
          .flow_column_step = flow && size(points, 1) > 1 ? 1 : 0};
}

// Where a launch's items have the points at which their first input is sampled.
enum class PointsAre { kSecondInput, kSecondOutput };

inline const TensorView& PointsOf(const Item& item, PointsAre where) {
  return where == PointsAre::kSecondInput ? item.inputs[1] : item.outputs[1];
}

template <class T>
struct PointPass {
  OPWELL_HOST_DEVICE static int Count(const Sampler<T>& s) { return s.count; }
  OPWELL_HOST_DEVICE static int64_t Cost(const Sampler<T>& s) { return 4 + int64_t{s.channels}; }
};

template <class T>
struct ImageGradient : Sampler<T> {
  Sums<T> sums;
  // Threads for each point, which share its channels.
  int lanes;

  OPWELL_HOST_DEVICE static int Count(const ImageGradient& s) { return s.count * s.lanes; }
  OPWELL_HOST_DEVICE static int64_t Cost(const ImageGradient& s) {
    return 4 + int64_t{s.channels} / s.lanes;
  }

  OPWELL_HOST_DEVICE static void Apply(const ImageGradient& s, int i) {
    const int point = s.lanes == 1 ? i : i / s.lanes;
    const Cell<Wide<T>> cell = s.Locate(point);
    for (int corner = 0; corner < 4; ++corner) {
      const int index = s.IndexOf(cell, corner);
      const Wide<T> weight = cell.down.Weight(corner / 2) * cell.across.Weight(corner % 2);
      if (index < 0 || weight == 0) continue;
      for (int c = i - point * s.lanes; c < s.channels; c += s.lanes) {
        s.sums.Add(index + c, weight * Widen(s.values[point * s.channels + c]));
      }
    }
  }
};

// The slope of the cell in use, so also at whole coordinates.
template <class T>
struct PointGradient : Sampler<T>, PointPass<T> {
  using Real = Wide<T>;

  void* point_gradients;

  OPWELL_HOST_DEVICE static void Apply(const PointGradient& s, int point) {
    const Cell<Real> cell = s.Locate(point);
    Real down = 0, across = 0;
    s.ForEachChannel(cell, [&](int c, Real tl, Real tr, Real bl, Real br) {
      const Real gradient = Widen(s.values[point * s.channels + c]);
      down += gradient * cell.across.Mix(bl - tl, br - tr);
      across += gradient * cell.down.Mix(tr - tl, br - bl);
    });
    const Real sign = s.kind == Points::kFlow ? -1 : 1;
    Store(s, 2 * point + s.row_slot(), cell.down.moves ? sign * down : 0);
    Store(s, 2 * point + 1 - s.row_slot(), cell.across.moves ? sign * across : 0);
  }

  OPWELL_HOST_DEVICE static void Store(const PointGradient& s, int index, Real value) {
    void* out = s.point_gradients;
    const DType dtype = s.point_dtype;
    if (dtype == DType::kFloat16) static_cast<Float16*>(out)[index] = Narrow<Float16>(value);
    if (dtype == DType::kBfloat16) static_cast<Bfloat16*>(out)[index] = Narrow<Bfloat16>(value);
    if (dtype == DType::kFloat32) static_cast<float*>(out)[index] = Narrow<float>(value);
    if (dtype == DType::kFloat64) static_cast<double*>(out)[index] = value;
  }
};

template <class T, class Runner>
void RunGradientOf(Runner& runner, const Launch& launch, Variant variant) {
  if (variant.task == Task::kPointGradient) {
    return runner.template Run<PointGradient<T>>(DescribeItems(launch, [&](const Item& item) {
      const TensorView* in = item.inputs;
      return PointGradient<T>{
          SamplerOf<T>(in[0], in[1], in[2], variant.points), {}, item.outputs[0].data};
    }));
  }
  const auto works = DescribeItems(launch, [&](const Item& item) {
    const auto s = SamplerOf<T>(item.outputs[0], item.inputs[1], item.inputs[0], variant.points);
    // A GPU's atomic adds are quickest when neighbouring threads add to neighbouring elements.
    return ImageGradient<T>{s, SumsOf<T>(item), Runner::kOnGpu && s.channels > 0 ? s.channels : 1};
  });
  Accumulate<ImageGradient<T>, T>(runner, works);
}

template <class Runner>
void RunGradient(Runner runner, const Launch& launch) {
  const auto variant = BitCast<Variant>(launch.variant);
  FloatTypes::Visit(static_cast<DType>(variant.dtype), [&](auto element) {
    RunGradientOf<decltype(element)>(runner, launch, variant);
  });
}

}  // namespace opwelld::sample
