// The gradients of a projective warp, for its image and for its matrix, as passes.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "kernels/core/passes.h"
#include "kernels/ops/warp/params.h"
#include "kernels/ops/warp/sample.h"

namespace opwelld::warp {

inline constexpr char kGradientKernelName[] = "warp_gradient";

struct GradientVariant {
  uint8_t dtype;
  Interpolation interpolation;
  uint16_t for_matrix;
};

// `image.out` is the gradient for the warp's output.
template <class T>
struct Adjoint {
  Image<T> image;
  Sums<T> sums;
  Interpolation interpolation;
  // Threads for each pixel, which share its channels.
  int lanes;
};

// Hands each output pixel's gradient to the taps that made it.
template <class T>
struct ImageGradient {
  OPWELL_HOST_DEVICE static int Count(const Adjoint<T>& adjoint) {
    return adjoint.image.out_height * adjoint.image.out_width * adjoint.lanes;
  }
  OPWELL_HOST_DEVICE static int64_t Cost(const Adjoint<T>& adjoint) {
    return adjoint.image.channels / adjoint.lanes;
  }

  OPWELL_HOST_DEVICE static void Apply(const Adjoint<T>& adjoint, int i) {
    const Image<T>& image = adjoint.image;
    const int pixel = adjoint.lanes == 1 ? i : i / adjoint.lanes;
    const Source source = SourceOf(image, pixel % image.out_width, pixel / image.out_width);
    if (source.k == 0) return;
    const auto give = [&](int row, int column, Wide<T> weight) {
      if ((row | column) < 0 || weight == 0) return;
      for (int c = i - pixel * adjoint.lanes; c < image.channels; c += adjoint.lanes) {
        adjoint.sums.Add((row * image.in_width + column) * image.channels + c,
                         weight * Widen(image.out[pixel * image.channels + c]));
      }
    };
    const FillMode mode = image.fill_mode;
    const float u = Remap(source.u, image.in_width, mode);
    const float v = Remap(source.v, image.in_height, mode);
    if (adjoint.interpolation == Interpolation::kNearest) {
      return give(NearestIndex(v, image.in_height, mode), NearestIndex(u, image.in_width, mode), 1);
    }
    const Taps<Wide<T>> across(u, image.in_width, mode), down(v, image.in_height, mode);
    give(down.first, across.first, down.weights.low * across.weights.low);
    give(down.first, across.second, down.weights.low * across.weights.high);
    give(down.second, across.first, down.weights.high * across.weights.low);
    give(down.second, across.second, down.weights.high * across.weights.high);
  }
};

// How far a remapped coordinate moves as the coordinate rises: 1, -1, or 0 where it is clamped.
OPWELL_HOST_DEVICE float RemapSlope(float c, int size, FillMode mode) {
  if (mode == FillMode::kConstant) return 1;
  const auto length = static_cast<float>(size);
  if (mode == FillMode::kPeriodic || (c >= 0 && c < length - 1)) return size > 1 ? 1 : 0;
  const float remapped = Remap(c, size, mode);
  if (!(remapped > 0 && remapped < length - 1)) return 0;
  const bool mirrored = fmodf(floorf(c / length), 2) != 0;
  return mode == FillMode::kReflect && mirrored ? -1 : 1;
}

// The matrix's gradient is summed in a fixed order: down short columns, into groups, and then
// whole.
struct MatrixSums {
  static constexpr int kEntries = 8, kRowsPerStrand = 32, kGroups = 64;

  OPWELL_HOST_DEVICE static int64_t StrandsOf(int64_t height, int64_t width) {
    return (height + kRowsPerStrand - 1) / kRowsPerStrand * width;
  }
  static int64_t ScratchBytes(int64_t height, int64_t width) {
    return (kGroups + StrandsOf(height, width)) * kEntries * int64_t{sizeof(double)};
  }
};

// An item's params are Params, the fill in 8 bytes, and for each of the op's parameters a row of
// this: how fast each entry of the matrix changes with it.
struct MatrixSlopes {
  double of_entry[MatrixSums::kEntries];
};

template <class T>
struct MatrixWork {
  Image<T> image;
  const MatrixSlopes* slopes;
  double* groups;
  Wide<T>* result;
  int parameters, strands;

  OPWELL_HOST_DEVICE double* strand_sums() const {
    return groups + MatrixSums::kGroups * MatrixSums::kEntries;
  }
};

template <class T>
struct SumStrand : MatrixSums {
  OPWELL_HOST_DEVICE static int Count(const MatrixWork<T>& work) { return work.strands; }
  OPWELL_HOST_DEVICE static int64_t Cost(const MatrixWork<T>& work) {
    return int64_t{kRowsPerStrand} * (8 + work.image.channels);
  }

  OPWELL_HOST_DEVICE static void Apply(const MatrixWork<T>& work, int strand) {
    const Image<T>& image = work.image;
    const int x = strand % image.out_width, top = strand / image.out_width * kRowsPerStrand;
    double sums[kEntries] = {};
    for (int y = top; y < top + kRowsPerStrand && y < image.out_height; ++y) {
      AddPixel(image, x, y, sums);
    }
    OPWELL_UNROLL
    for (int i = 0; i < kEntries; ++i) work.strand_sums()[strand * kEntries + i] = sums[i];
  }

  OPWELL_HOST_DEVICE static void AddPixel(const Image<T>& image, int x, int y,
                                          double (&sums)[kEntries]) {
    const Source source = SourceOf(image, x, y);
    if (source.k == 0) return;
    const FillMode mode = image.fill_mode;
    const Taps<Wide<T>> across(Remap(source.u, image.in_width, mode), image.in_width, mode);
    const Taps<Wide<T>> down(Remap(source.v, image.in_height, mode), image.in_height, mode);
    if ((across.first & across.second) < 0 || (down.first & down.second) < 0) return;
    const T* gradient = image.out + (y * image.out_width + x) * image.channels;
    Wide<T> along_u = 0, along_v = 0;
    for (int c = 0; c < image.channels; ++c) {
      const auto tap = [&](int row, int column) { return Widen(TapOf(image, row, column, c)); };
      const Wide<T> tl = tap(down.first, across.first), tr = tap(down.first, across.second);
      const Wide<T> bl = tap(down.second, across.first), br = tap(down.second, across.second);
      along_u += Widen(gradient[c]) * down.weights.MixWeighted(tr - tl, br - bl);
      along_v += Widen(gradient[c]) * across.weights.MixWeighted(bl - tl, br - tr);
    }
    // Through the remapping, and the division by k.
    const auto back = [&](double along, float c, int size) {
      const float slope = RemapSlope(c, size, mode);
      return slope == 0 ? 0 : along * slope / source.k;
    };
    const double du = back(along_u, source.u, image.in_width);
    const double dv = back(along_v, source.v, image.in_height);
    const double dk = -(du == 0 ? 0 : du * source.u) - (dv == 0 ? 0 : dv * source.v);
    const double terms[kEntries] = {du * x, du * y, du, dv * x, dv * y, dv, dk * x, dk * y};
    OPWELL_UNROLL
    for (int i = 0; i < kEntries; ++i) sums[i] += terms[i];
  }
};

template <class T>
struct ParameterGradient : MatrixSums {
  OPWELL_HOST_DEVICE static int Count(const MatrixWork<T>& work) { return work.parameters; }

  OPWELL_HOST_DEVICE static void Apply(const MatrixWork<T>& work, int parameter) {
    double sum = 0;
    for (int entry = 0; entry < kEntries; ++entry) {
      const double slope = work.slopes[parameter].of_entry[entry];
      if (slope == 0) continue;
      for (int group = 0; group < kGroups; ++group) {
        sum += slope * work.groups[group * kEntries + entry];
      }
    }
    work.result[parameter] = static_cast<Wide<T>>(sum);
  }
};

template <class T, class Runner>
void RunMatrixGradient(Runner& runner, const Launch& launch, Interpolation interpolation) {
  std::vector<FoldRows> folds;
  const auto works = DescribeItems(launch, [&](const Item& item) {
    const auto* after_params = static_cast<const char*>(runner.Params(item)) + sizeof(Params);
    MatrixWork<T> work{ImageOf<T>(item, item.inputs[0], item.inputs[1]),
                       reinterpret_cast<const MatrixSlopes*>(after_params + sizeof(double)),
                       static_cast<double*>(item.scratch),
                       static_cast<Wide<T>*>(item.outputs[0].data),
                       static_cast<int>(ElementsOf(*item.outputs[0].spec))};
    work.image.fill = reinterpret_cast<const T*>(after_params);
    if (interpolation == Interpolation::kBilinear) {
      work.strands =
          static_cast<int>(MatrixSums::StrandsOf(work.image.out_height, work.image.out_width));
    }
    folds.push_back(
        {work.strand_sums(), work.groups, work.strands, MatrixSums::kEntries, MatrixSums::kGroups});
    return work;
  });
  runner.template Run<SumStrand<T>>(works);
  runner.template Run<FoldRows>(folds);
  runner.template Run<ParameterGradient<T>>(works);
}

template <class T, class Runner>
void RunGradient(Runner& runner, const Launch& launch, GradientVariant variant) {
  if (variant.for_matrix != 0) return RunMatrixGradient<T>(runner, launch, variant.interpolation);
  const auto adjoints = DescribeItems(launch, [&](const Item& item) {
    const Image<T> image = ImageOf<T>(item, item.outputs[0], item.inputs[0]);
    // A GPU's atomic adds are quickest when neighbouring threads add to neighbouring elements.
    const int lanes = Runner::kOnGpu && image.channels > 0 ? image.channels : 1;
    return Adjoint<T>{image, SumsOf<T>(item), variant.interpolation, lanes};
  });
  Accumulate<ImageGradient<T>, T>(runner, adjoints);
}

template <class Runner>
void RunGradientPasses(Runner runner, const Launch& launch) {
  const auto variant = BitCast<GradientVariant>(launch.variant);
  FloatTypes::Visit(static_cast<DType>(variant.dtype),
                    [&](auto element) { RunGradient<decltype(element)>(runner, launch, variant); });
}

}  // namespace opwelld::warp
