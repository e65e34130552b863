#include <type_traits>
#include <vector>

#include "kernels/ops/filter/byte_linear.cuh"
#include "kernels/ops/filter/keys.h"
#include "kernels/ops/filter/linear.h"
#include "kernels/ops/filter/passes.cuh"
#include "kernels/ops/filter/separable.cuh"
#include "kernels/ops/filter/small_linear.cuh"
#include "kernels/ops/gpu_kernels.cuh"

namespace opwelld::filter {
namespace {

using gpu::LoadReadOnly;

// The Op of a linear filter's SeparableKernel.
template <class T>
struct WeightedSum {
  using Params = LinearParams;
  using Element = T;
  using Pixel = T;
  using Value = float;
  static constexpr int kMostUngroupedTaps = kLargestWindow;
  static constexpr bool kHasEpilogue = true;
  static constexpr bool kIsByte = sizeof(T) == 1;
  static constexpr bool kHasAdjoint = !kIsByte;

  const LinearParams& params;

  OPWELL_DEVICE static float AddTap(float weight, float value, float sum) {
    return fmaf(weight, value, sum);
  }
  OPWELL_DEVICE static float Merge(float a, float b) { return a + b; }

  OPWELL_DEVICE bool IsGrouped(int taps) const {
    // Bytes have the same sum in any order.
    const bool is_exact = kIsByte && params.pads_with_bytes;
    return params.is_mean && taps > (is_exact ? kRun : kMostUngroupedMeanTaps);
  }
  OPWELL_DEVICE const float* weights_down() const {
    return reinterpret_cast<const float*>(&params + 1);
  }
  OPWELL_DEVICE const float* weights_across() const {
    return weights_down() + params.window.down.taps;
  }
  OPWELL_DEVICE float constant_column() const { return static_cast<float>(params.constant_column); }

  // What Decode adds to a byte, or multiplies a float by, in row `y`, which is negative for the
  // constant.
  OPWELL_DEVICE float OperandOf(int y) const {
    if (y < 0) return static_cast<float>(params.constant);
    if (kIsByte) return -0x1p23F;
    return params.weighs_edges && params.window.down.IsEdge(y) ? 2 : 1;
  }
  // Element kIndex of a word of the row.
  template <int kIndex>
  OPWELL_DEVICE float Decode(uint32_t word, const RowSource& row) const {
    if constexpr (kIsByte) {
      // As the low byte of 2^23, it needs no conversion, which is slower.
      const uint32_t biased = gpu::PickBytes<0x7650 + kIndex>(word, BitCast<uint32_t>(0x1p23F));
      return fmaf(BitCast<float>(biased), static_cast<float>(row.step), row.operand);
    } else if constexpr (sizeof(T) == 2) {
      return Widen(T{static_cast<uint16_t>(word >> 16 * kIndex)}) * row.operand;
    } else {
      return BitCast<float>(word) * row.operand;
    }
  }

  // LinearImage::Finish, up to the last rounding, which ToBits or ToPixel does.
  OPWELL_DEVICE void Finish(Four<float> (&sums)[kRun]) const {
    const auto apply = [&](auto change) {
#pragma unroll
      for (int i = 0; i < 4 * kRun; ++i) sums[i / 4].of[i % 4] = change(sums[i / 4].of[i % 4]);
    };
    const auto scale = static_cast<float>(params.scale);
    if constexpr (kIsByte) {
      if (params.boolean) return apply([](float sum) { return sum != 0 ? 1.0F : 0.0F; });
      apply([&, offset = params.byte_offset](float sum) { return fmaf(sum, scale, offset); });
      if (!params.pads_with_bytes) apply([](float sum) { return fminf(fmaxf(sum, 0), 255); });
    } else {
      apply([&](float sum) { return sum * scale; });
    }
  }
  // The low bits of the result are the element.
  OPWELL_DEVICE uint32_t ToBits(float value) const {
    if constexpr (kIsByte) {
      return gpu::TruncateIntoLowByte(value);
    } else {
      return BitCast<KeyFor<T>>(Narrow<T>(value));
    }
  }
  OPWELL_DEVICE float ToPixel(float value) const {
    return kIsByte ? gpu::FloorOfSmall(value).value : Widen(Narrow<T>(value));
  }
};

// The sum of the window of `output` along an axis, in the order that every kernel keeps. input_at
// counts from the first tap of the axis's first window.
template <class Real, class InputAt>
OPWELL_DEVICE Real SumOfWindow(bool is_mean, int output, int taps, const Real* weights,
                               InputAt input_at) {
  const auto add = [&](int first, int count, int step, Real sum) {
#pragma unroll 1
    for (int i = 0; i < count; ++i) {
      sum = MultiplyAdd(LoadReadOnly(weights + i), input_at(first + i * step), sum);
    }
    return sum;
  };
  int tail = output;
  Real sum = 0;
  const bool is_grouped = is_mean && taps > kMostUngroupedMeanTaps;
  if (is_grouped) {
    const int middle = output / kRun * kRun + kHead;
#pragma unroll 1
    for (tail = middle; tail < middle + GroupsIn(taps) * kRun; tail += kRun)
      sum += add(tail, kRun, 1, 0);
    sum = add(middle - 1, middle - output, -1, sum);
  }
  const Real rest = add(tail, output + taps - tail, 1, 0);
  return is_grouped ? sum + rest : rest;
}

// The two passes for what SeparableKernel cannot do.
struct FilterDown {
  template <class T>
  OPWELL_DEVICE static void Apply(const LinearImage<T>& image, int y, int element) {
    const Axis& down = image.window.down;
    const int length = image.window.row_length();
    const auto input_at = [&](int position) -> Sum<T> {
      const int row = down.Source(position - down.before);
      return row < 0 ? image.constant : Widen(LoadReadOnly(image.in + row * length + element));
    };
    image.between[y * length + element] =
        SumOfWindow(image.is_mean, y, down.taps, image.weights, input_at);
  }
};

struct FilterAcross {
  template <class T>
  OPWELL_DEVICE static void Apply(const LinearImage<T>& image, int y, int element) {
    const Axis& across = image.window.across;
    const int channels = image.window.channels, start = y * image.window.row_length();
    const Sum<T>* row = image.between + start + element % channels;
    const auto input_at = [&](int position) {
      const int x = across.Source(position - across.before);
      return x < 0 ? image.constant_column : LoadReadOnly(row + x * channels);
    };
    image.out[start + element] = image.Finish(SumOfWindow(
        image.is_mean, element / channels, across.taps, image.weights_across(), input_at));
  }
};

// Filters, and removes from `items`, those that suit the kernels for sides up to kSide.
template <class T, int kSide = kLargestSmallLinearSide>
void RunSmall(gpu::Launcher& launcher, ItemList& items) {
  const auto suits = [](const Item* item) {
    const auto& params = *static_cast<const LinearParams*>(item->params);
    return params.window.down.taps == kSide && SuitsStrips<1>(params.window, kSide) &&
           !params.weighs_edges && (sizeof(T) > 1 || (params.pads_with_bytes && !params.boolean));
  };
  const auto is_plain = [](const Item* item) {
    return SeparableParamsOf(*item).epilogue_offset == 0;
  };
  if constexpr (sizeof(T) == 1) {
    byte_linear::Run<kSide>(launcher, TakeIf(items, [&](const Item* item) {
                              return suits(item) && is_plain(item) &&
                                     byte_linear::Suits(WindowOf(*item));
                            }));
  }
  RunStrips<1>(launcher, SmallLinearKernel<T, kSide>, TakeIf(items, [&](const Item* item) {
                 return suits(item) && (sizeof(T) > 1 || !is_plain(item));
               }));
  if constexpr (kSide > 3) RunSmall<T, kSide - 2>(launcher, items);
}

template <class Down, class Across, class T>
void RunTwoPasses(gpu::Launcher& launcher, const ItemList& items) {
  std::vector<LinearImage<T>> images;
  images.reserve(items.size());
  for (size_t i = 0; i < items.size(); ++i) {
    LinearImage<T> image = LinearImageOf<T>(*items[i]);
    const bool same_plan = i > 0 && items[i]->params == items[i - 1]->params;
    const int taps = image.window.down.taps + image.window.across.taps;
    image.weights = same_plan ? images.back().weights : launcher.Stage(image.weights, taps);
    images.push_back(image);
  }
  RunPass<Down>(launcher, images);
  RunPass<Across>(launcher, images);
}

struct Forward {
  gpu::Launcher& launcher;
  ItemList items;

  template <class T>
  void operator()(T) {
    if constexpr (FusedTypes::Has(DTypeOf<T>())) {
      if constexpr (!std::is_same_v<T, Bfloat16>) RunSmall<T>(launcher, items);
      RunSeparable<WeightedSum<T>>(launcher, items);
    }
    RunTwoPasses<FilterDown, FilterAcross, T>(launcher, items);
  }
};

struct Adjoint {
  gpu::Launcher& launcher;
  ItemList items;

  template <class T>
  void operator()(T) const {
    RunTwoPasses<AdjointDown, AdjointAcross, T>(launcher, items);
  }
};

void Enqueue(gpu::Launcher& launcher, const Launch& launch) {
  const auto variant = BitCast<Variant>(launch.variant);
  const auto dtype = static_cast<DType>(variant.dtype);
  if (variant.gradient != 0)
    return FloatTypes::Visit(dtype, Adjoint{launcher, ItemsWithPixels(launch)});
  RealTypes::Visit(dtype, Forward{launcher, ItemsWithPixels(launch)});
}

}  // namespace

gpu::GpuKernel LinearKernelForGpu() { return {kLinearKernel, Enqueue}; }

}  // namespace opwelld::filter
