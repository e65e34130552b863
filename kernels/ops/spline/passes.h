// Evaluating a fitted spline, and its gradients. All arithmetic is in float64.
#pragma once

#include <cstdint>

#include "kernels/core/passes.h"
#include "kernels/ops/spline/model.h"
#include "kernels/ops/spline/radial.h"

namespace opwelld::spline {

inline constexpr char kKernelName[] = "spline";

enum class Task : uint16_t { kInterpolate, kInterpolateGradient, kWarp, kWarpGradient };

struct Variant {
  uint16_t dtype;
  Task task;
};

struct Params {
  Model model;
  int queries;
  // If not zero, the queries are the (y, x) of every pixel of an image this wide.
  int grid_width;
  // The centres that the caller gave. Those on a warp's boundary follow them.
  int given_centres;
  // A gradient's sums over the queries are made in this many parts.
  int strands;

  // In each term's row of those sums: one for each channel, then one for each axis of its centre.
  OPWELL_HOST_DEVICE int sum_columns() const { return model.channels + model.axes; }
  OPWELL_HOST_DEVICE int64_t sum_size() const { return int64_t{model.terms()} * sum_columns(); }
  // The strands' sums, their total, and that taken back through the system.
  int64_t scratch_bytes() const { return (strands + 2) * sum_size() * int64_t{sizeof(double)}; }
};

template <class T>
struct Query {
  const T* coordinates;
  int y, x;

  OPWELL_HOST_DEVICE double operator[](int axis) const {
    return coordinates != nullptr ? static_cast<double>(coordinates[axis]) : (axis == 0 ? y : x);
  }
};

template <class T>
struct Spline : Params {
  const T* query_points;
  // [queries, channels]: the result, or the gradient for it.
  T* values;
  const double* tables;
  double* scratch;
  T *query_gradient, *centre_gradient, *value_gradient;

  OPWELL_HOST_DEVICE Query<T> query(int index) const {
    if (grid_width == 0) return {query_points + index * model.axes};
    return {nullptr, index / grid_width, index % grid_width};
  }
  OPWELL_HOST_DEVICE const double* centre(int index) const { return tables + index * model.axes; }
  OPWELL_HOST_DEVICE const double* coefficients(int term) const {
    return tables + model.coefficients_at() + term * model.channels;
  }
  OPWELL_HOST_DEVICE double* totals() const { return scratch + strands * sum_size(); }
  // The gradient for the system's right-hand side.
  OPWELL_HOST_DEVICE double* pulled_back(int term) const {
    return totals() + sum_size() + term * model.channels;
  }

  template <class Element>
  OPWELL_HOST_DEVICE double Dot(const Element* a, const double* b) const {
    double sum = 0;
    for (int c = 0; c < model.channels; ++c) sum += a[c] * b[c];
    return sum;
  }

  // Along an axis, of the basis function about centre `index`.
  template <class Point>
  OPWELL_HOST_DEVICE double SlopeAt(const Point& point, int index, int axis) const {
    const double r = SquaredDistance(point, centre(index), model.axes);
    return RadialSlope(model.order, r) * (point[axis] - centre(index)[axis]);
  }
};

// Each Apply takes kLanes queries, and up to kChannels channels. kAxes is zero if it is not known.
template <class T, int kLanes, int kAxes, int kChannels>
struct Evaluate {
  static constexpr bool kVectorize = true;

  OPWELL_HOST_DEVICE static int GroupsOf(const Spline<T>& s) {
    return (s.model.channels + kChannels - 1) / kChannels;
  }
  OPWELL_HOST_DEVICE static int Count(const Spline<T>& s) {
    return (s.queries + kLanes - 1) / kLanes * GroupsOf(s);
  }
  OPWELL_HOST_DEVICE static int64_t Cost(const Spline<T>& s) {
    return int64_t{kLanes} * s.model.terms() * (4 + s.model.axes);
  }

  OPWELL_HOST_DEVICE static void Apply(const Spline<T>& s, int i) {
    const int first = i / GroupsOf(s) * kLanes, channel = i % GroupsOf(s) * kChannels;
    const int lanes = s.queries - first < kLanes ? s.queries - first : kLanes;
    const int axes = kAxes != 0 ? kAxes : s.model.axes, channels = s.model.channels - channel;
    double at[kAxes != 0 ? kAxes : 1][kLanes], sums[kChannels][kLanes] = {};
    const auto load = [&](int axis, double(&to)[kLanes]) {
      for (int l = 0; l < kLanes; ++l) to[l] = s.query(first + (l < lanes ? l : 0))[axis];
    };
    for (int axis = 0; axis < kAxes; ++axis) load(axis, at[axis]);
    const auto along = [&](int axis) -> const double(&)[kLanes] {
      if (kAxes == 0) load(axis, at[0]);
      return at[kAxes != 0 ? axis : 0];
    };
    const auto add = [&](int term, const double(&basis)[kLanes]) {
      OPWELL_UNROLL
      for (int c = 0; c < kChannels; ++c) {
        const double weight = c < channels ? s.coefficients(term)[channel + c] : 0;
        for (int l = 0; l < kLanes; ++l) sums[c][l] += weight * basis[l];
      }
    };

    for (int centre = 0; centre < s.model.centres; ++centre) {
      double r[kLanes] = {}, phi[kLanes];
      for (int axis = 0; axis < axes; ++axis) {
        const double from = s.centre(centre)[axis], *to = along(axis);
        for (int l = 0; l < kLanes; ++l) r[l] += (to[l] - from) * (to[l] - from);
      }
      Radial(s.model.order, r, phi);
      add(centre, phi);
    }
    for (int axis = 0; axis < axes; ++axis) add(s.model.centres + axis, along(axis));

    const double* constants = s.coefficients(s.model.terms() - 1) + channel;
    for (int l = 0; l < lanes; ++l) {
      T* out = s.values + (first + l) * s.model.channels + channel;
      OPWELL_UNROLL
      for (int c = 0; c < kChannels; ++c) {
        if (c < channels) out[c] = static_cast<T>(sums[c][l] + constants[c]);
      }
    }
  }
};

// For one strand of the queries: the gradient for the coefficients, and for the centres as far as
// they act directly.
template <class T>
struct SumOverQueries {
  OPWELL_HOST_DEVICE static int Count(const Spline<T>& s) {
    return static_cast<int>(s.strands * s.sum_size());
  }
  OPWELL_HOST_DEVICE static int64_t Cost(const Spline<T>& s) {
    return (int64_t{12} + s.sum_columns()) * (s.queries / s.strands);
  }

  OPWELL_HOST_DEVICE static void Apply(const Spline<T>& s, int i) {
    const Model& model = s.model;
    const int column = i % s.sum_columns(), term = i / s.sum_columns() % model.terms();
    const int64_t strand = i / s.sum_size();
    const auto end = static_cast<int>(s.queries * (strand + 1) / s.strands);
    double sum = 0;
    for (auto index = static_cast<int>(s.queries * strand / s.strands); index < end; ++index) {
      const Query<T> query = s.query(index);
      const T* gradient = s.values + index * model.channels;
      if (column < model.channels) {
        sum += gradient[column] * Basis(s, query, term);
      } else if (term < s.given_centres) {
        sum -=
            s.Dot(gradient, s.coefficients(term)) * s.SlopeAt(query, term, column - model.channels);
      }
    }
    s.scratch[i] = sum;
  }

  OPWELL_HOST_DEVICE static double Basis(const Spline<T>& s, const Query<T>& query, int term) {
    const int axis = term - s.model.centres;
    if (axis >= 0) return axis < s.model.axes ? query[axis] : 1;
    return Radial(s.model.order, SquaredDistance(query, s.centre(term), s.model.axes));
  }
};

template <class T>
struct PullBack {
  OPWELL_HOST_DEVICE static int Count(const Spline<T>& s) {
    return s.model.terms() * s.model.channels;
  }
  OPWELL_HOST_DEVICE static int64_t Cost(const Spline<T>& s) { return s.model.terms(); }

  OPWELL_HOST_DEVICE static void Apply(const Spline<T>& s, int i) {
    const int terms = s.model.terms(), channel = i % s.model.channels;
    const double* row = s.tables + s.model.inverse_at() + i / s.model.channels * terms;
    double sum = 0;
    for (int term = 0; term < terms; ++term) {
      sum += row[term] * s.totals()[term * s.sum_columns() + channel];
    }
    s.pulled_back(0)[i] = sum;
  }
};

// A warp's centres are its dest points, and its values are dest - source. `value_gradient` is then
// for the source points.
template <class T>
struct CentreGradient {
  OPWELL_HOST_DEVICE static int Count(const Spline<T>& s) {
    return s.given_centres * s.sum_columns();
  }
  OPWELL_HOST_DEVICE static int64_t Cost(const Spline<T>& s) {
    return int64_t{s.model.centres} * (16 + s.sum_columns());
  }

  OPWELL_HOST_DEVICE static void Apply(const Spline<T>& s, int i) {
    const Model& model = s.model;
    const bool warp = s.grid_width != 0;
    const int centre = i / s.sum_columns(), column = i % s.sum_columns();
    const double* own = s.pulled_back(centre);
    if (column < model.channels) {
      s.value_gradient[centre * model.channels + column] =
          static_cast<T>(warp ? -own[column] : own[column]);
      return;
    }
    const auto for_entry = [&](int term) {
      return -s.Dot(own, s.coefficients(term)) - s.Dot(s.pulled_back(term), s.coefficients(centre));
    };
    const int axis = column - model.channels;
    double sum = s.totals()[i] + for_entry(model.centres + axis) + (warp ? own[axis] : 0);
    for (int other = 0; other < model.centres; ++other) {
      sum += for_entry(other) * s.SlopeAt(s.centre(centre), other, axis);
    }
    s.centre_gradient[centre * model.axes + axis] = static_cast<T>(sum);
  }
};

template <class T>
struct QueryGradient {
  OPWELL_HOST_DEVICE static int Count(const Spline<T>& s) { return s.queries * s.model.axes; }
  OPWELL_HOST_DEVICE static int64_t Cost(const Spline<T>& s) { return CentreGradient<T>::Cost(s); }

  OPWELL_HOST_DEVICE static void Apply(const Spline<T>& s, int i) {
    const int index = i / s.model.axes, axis = i % s.model.axes;
    const T* gradient = s.values + index * s.model.channels;
    double sum = s.Dot(gradient, s.coefficients(s.model.centres + axis));
    for (int centre = 0; centre < s.model.centres; ++centre) {
      sum += s.Dot(gradient, s.coefficients(centre)) * s.SlopeAt(s.query(index), centre, axis);
    }
    s.query_gradient[i] = static_cast<T>(sum);
  }
};

template <class T>
Spline<T> SplineOf(const Item& item, Task task) {
  const auto in = [&](int index) { return static_cast<T*>(item.inputs[index].data); };
  const auto out = [&](int index) { return static_cast<T*>(item.outputs[index].data); };
  Spline<T> spline{*static_cast<const Params*>(item.params), in(0), nullptr,
                   static_cast<const double*>(item.inputs[item.input_count - 1].data),
                   static_cast<double*>(item.scratch)};
  if (task == Task::kInterpolate || task == Task::kWarp) {
    spline.values = out(task == Task::kWarp ? 1 : 0);
  } else if (task == Task::kInterpolateGradient) {
    spline.values = in(3);
    spline.query_gradient = out(0);
    spline.centre_gradient = out(1);
    spline.value_gradient = out(2);
  } else {
    spline.values = in(0);
    spline.value_gradient = out(0);
    spline.centre_gradient = out(1);
  }
  return spline;
}

template <class T, class Runner>
void RunSpline(Runner& runner, const Launch& launch, Task task) {
  constexpr int kLanes = Runner::kOnGpu ? 1 : 32;
  const auto splines =
      DescribeItems(launch, [&](const Item& item) { return SplineOf<T>(item, task); });
  if (task == Task::kInterpolate || task == Task::kWarp) {
    bool planar = true;
    for (const Spline<T>& s : splines) planar &= s.model.axes == 2 && s.model.channels <= 2;
    if (planar) return runner.template Run<Evaluate<T, kLanes, 2, 2>>(splines);
    return runner.template Run<Evaluate<T, kLanes, 0, 4>>(splines);
  }

  std::vector<FoldRows> folds;
  folds.reserve(splines.size());
  for (const Spline<T>& s : splines) {
    folds.push_back({s.scratch, s.totals(), s.strands, static_cast<int>(s.sum_size()), 1});
  }
  runner.template Run<SumOverQueries<T>>(splines);
  runner.template Run<FoldRows>(folds);
  runner.template Run<PullBack<T>>(splines);
  runner.template Run<CentreGradient<T>>(splines);
  if (task == Task::kInterpolateGradient) runner.template Run<QueryGradient<T>>(splines);
}

// For a warp, this makes the flow, which the caller must then sample.
template <class Runner>
void RunPasses(Runner runner, const Launch& launch) {
  const auto variant = BitCast<Variant>(launch.variant);
  if (static_cast<DType>(variant.dtype) == DType::kFloat64) {
    RunSpline<double>(runner, launch, variant.task);
  } else {
    RunSpline<float>(runner, launch, variant.task);
  }
}

}  // namespace opwelld::spline
