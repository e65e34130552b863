// The ops that put something else into an image: erasing, noise, MixUp and CutMix.
#pragma once

#include <cstdint>
#include <type_traits>
#include <vector>

#include "kernels/core/passes.h"
#include "kernels/epilogue/epilogue.h"
#include "kernels/ops/color/noise.h"

namespace opwelld::color {

inline constexpr char kMixKernelName[] = "color_mix";

// The types that noise and MixUp compute in.
using MixTypes = ElementTypes<uint8_t, Float16, Bfloat16, float>;

enum class MixOp : uint16_t { kErase, kEraseWithNoise, kCutMix, kMixUp, kAddNoise };

struct MixVariant {
  MixOp op;
  uint16_t dtype;
};

// A box in an image of either layout. The image is `planes` planes of `rows` rows, and the box
// covers the same part of each.
struct Region {
  int planes, rows, row_length;
  // In rows, and in elements of a row.
  int top, height, left, length;

  OPWELL_HOST_DEVICE int elements() const { return planes * height * length; }
  // The index in the image at which one of the box's planes * height rows starts.
  OPWELL_HOST_DEVICE int StartOfRow(int row) const {
    return (row / height * rows + top + row % height) * row_length + left;
  }
  // For one of the image's planes * rows rows.
  OPWELL_HOST_DEVICE bool Crosses(int row) const {
    return static_cast<unsigned>(row % rows - top) < static_cast<unsigned>(height);
  }
};

// For kErase, it is followed by `fill_count` elements: one, or one for each channel.
struct alignas(8) MixParams {
  Region box;
  int fill_count;
  // MixUp's weights of the image and its partner, or the noise's mean and standard deviation.
  float first, second;
  uint64_t seed;
  bool clips;
};

struct MixWork : MixParams {
  const void* in;
  // The partner, or the fill.
  const void* other;
  void* out;
  int elements, element_bytes;
};

template <class Runner>
std::vector<MixWork> MixWorksOf(Runner& runner, const Launch& launch) {
  return DescribeItems(launch, [&](const Item& item) {
    const auto* params = static_cast<const MixParams*>(item.params);
    const TensorSpec& image = *item.inputs[0].spec;
    const int element_bytes = SizeOf(image.dtype);
    const void* other = item.input_count > 1
                            ? item.inputs[1].data
                            : runner.Stage(params + 1, int64_t{params->fill_count} * element_bytes);
    return MixWork{*params,
                   item.inputs[0].data,
                   other,
                   item.outputs[0].data,
                   static_cast<int>(ElementsOf(image)),
                   element_bytes};
  });
}

// Each product is rounded to T, as in PyTorch. uint8 is rounded once, at the end.
template <class T>
OPWELL_HOST_DEVICE T MixUp(float own_weight, float own, float partner_weight, float partner) {
  const float first = own * own_weight, second = partner * partner_weight;
  if constexpr (std::is_same_v<T, uint8_t>) {
    return static_cast<T>(BitCast<uint32_t>((first + second) + 0x1p23F));
  } else {
    return Narrow<T>(Rounded<T>(first) + Rounded<T>(second));
  }
}

// For uint8 the noise is truncated towards zero, and an unclipped sum wraps, as in torchvision.
template <class T>
OPWELL_HOST_DEVICE T AddNoise(const MixParams& params, T value, float normal) {
  float noise = params.first + normal * params.second;
  if constexpr (std::is_same_v<T, uint8_t>) {
    noise = noise > -0x1p30F ? noise : -0x1p30F;
    const int sum = value + static_cast<int>(noise < 0x1p30F ? noise : 0x1p30F);
    return static_cast<T>(params.clips ? (sum < 0 ? 0 : (sum > 255 ? 255 : sum)) : sum);
  } else {
    const float sum = Widen(value) + noise;
    return Narrow<T>(params.clips ? (sum < 0 ? 0 : (sum > 1 ? 1 : sum)) : sum);
  }
}

// As PyTorch converts it: a negative number wraps in uint8.
template <class T>
OPWELL_HOST_DEVICE T NoiseAs(float normal) {
  if constexpr (std::is_same_v<T, uint8_t>) {
    return static_cast<T>(static_cast<int>(normal));
  } else {
    return Narrow<T>(normal);
  }
}

// Calls run(op, element) with the launch's op as a type. Ops that only copy elements get one type
// of each size. Returns false for an unknown op or dtype.
template <class Run>
[[nodiscard]] bool VisitMix(const Launch& launch, Run run) {
  const auto variant = BitCast<MixVariant>(launch.variant);
  const auto dtype = static_cast<DType>(variant.dtype);
  const auto computing = [&](auto op) {
    MixTypes::Visit(dtype, [&](auto element) { run(op, element); });
    return MixTypes::Has(dtype);
  };
  switch (variant.op) {
    case MixOp::kErase:
      RealTypes::Visit(dtype, [&](auto element) {
        run(std::integral_constant<MixOp, MixOp::kErase>(), SameSize<decltype(element)>());
      });
      return RealTypes::Has(dtype);
    case MixOp::kCutMix:
      run(std::integral_constant<MixOp, MixOp::kCutMix>(), uint8_t{});
      return true;
    case MixOp::kEraseWithNoise:
      return computing(std::integral_constant<MixOp, MixOp::kEraseWithNoise>());
    case MixOp::kMixUp:
      return computing(std::integral_constant<MixOp, MixOp::kMixUp>());
    case MixOp::kAddNoise:
      return computing(std::integral_constant<MixOp, MixOp::kAddNoise>());
  }
  return false;
}

}  // namespace opwelld::color
