// The colour ops as passes.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "kernels/core/passes.h"
#include "kernels/epilogue/color_matrix.h"

namespace opwelld::color {

inline constexpr char kKernelName[] = "color";
inline constexpr int kByteLevels = 256;

enum class Op : uint16_t {
  kMatrix,
  kBlend,
  kSharpness,
  kEqualize,
  kBlendGradient,
  kSharpnessGradient,
  kAdjustSharpness
};

struct Variant {
  Op op;
  // Bools travel as uint8.
  uint16_t dtype;
};

template <class T, class Params>
struct Picture {
  Params params;
  const T* in;
  // Blending's other image.
  const T* second;
  void* out;
  void* second_out;
  int32_t* scratch;
  int height, width, channels;

  OPWELL_HOST_DEVICE int pixels() const { return height * width; }
  OPWELL_HOST_DEVICE int row_length() const { return width * channels; }
  OPWELL_HOST_DEVICE int elements() const { return pixels() * channels; }
  OPWELL_HOST_DEVICE void Write(int i, T value) const { static_cast<T*>(out)[i] = value; }
};

template <class T, class Params>
struct ElementPass {
  using Work = Picture<T, Params>;
  OPWELL_HOST_DEVICE static int Count(const Work& picture) { return picture.elements(); }
};

template <class T, class Params>
struct PixelPass {
  using Work = Picture<T, Params>;
  OPWELL_HOST_DEVICE static int Count(const Work& picture) { return picture.pixels(); }
};

template <class T>
struct Multiply : PixelPass<T, ColorMatrix<Wide<T>>> {
  static constexpr bool kVectorize = true;

  OPWELL_HOST_DEVICE static void Apply(const typename Multiply::Work& picture, int pixel) {
    const T* in = picture.in + 3 * pixel;
    const Wide<T> red = Widen(in[0]), green = Widen(in[1]), blue = Widen(in[2]);
    OPWELL_UNROLL
    for (int c = 0; c < 3; ++c) {
      picture.Write(3 * pixel + c, Narrow<T>(picture.params.Times(c, red, green, blue)));
    }
  }
};

struct Blend {
  double factor;
  bool quantize;

  template <class Real>
  OPWELL_HOST_DEVICE Real Of(Real a, Real b) const {
    const auto share = static_cast<Real>(factor);
    if (share == 0 || share == 1) return share == 0 ? a : b;
    Real value = a + share * (b - a);
    if (!quantize) return value;
    if (share < 0 || share > 1) value = value < 0 ? 0 : (value > 255 ? 255 : value);
    if constexpr (std::is_same_v<Real, float>) {
      return rintf(value);
    } else {
      return rint(value);
    }
  }
};

template <class T>
struct BlendImages : ElementPass<T, Blend> {
  OPWELL_HOST_DEVICE static void Apply(const Picture<T, Blend>& picture, int i) {
    const Wide<T> a = Widen(picture.in[i]), b = Widen(picture.second[i]);
    if (std::is_same_v<T, double> && !picture.params.quantize) {
      static_cast<double*>(picture.out)[i] = picture.params.Of(a, b);
    } else {
      static_cast<float*>(picture.out)[i] =
          picture.params.Of(static_cast<float>(a), static_cast<float>(b));
    }
  }
};

template <class T>
struct BlendGradient : ElementPass<T, Blend> {
  OPWELL_HOST_DEVICE static void Apply(const Picture<T, Blend>& picture, int i) {
    const auto share = static_cast<Wide<T>>(picture.params.factor);
    const Wide<T> gradient = Widen(picture.in[i]);
    picture.Write(i, Narrow<T>((1 - share) * gradient));
    static_cast<T*>(picture.second_out)[i] = Narrow<T>(share * gradient);
  }
};

// The blur is 5 of a pixel and 1 of each of its neighbours, over 13. The frame is not blurred.
template <class T>
struct Sharpen : ElementPass<T, Blend> {
  using Work = Picture<T, Blend>;

  OPWELL_HOST_DEVICE static bool IsInner(const Work& picture, int y, int element) {
    return y > 0 && y < picture.height - 1 && element >= picture.channels &&
           element < picture.row_length() - picture.channels;
  }

  // tap(0) to tap(8) are the elements around one, row by row.
  template <class Tap>
  OPWELL_HOST_DEVICE static T Of(const Blend& blend, bool inner, Tap tap) {
    const Wide<T> centre = Widen(tap(4));
    Wide<T> smooth = centre;
    if (inner) {
      Wide<T> sum = 4 * centre;
      OPWELL_UNROLL
      for (int i = 0; i < 9; ++i) sum += Widen(tap(i));
      // Dividing last keeps a flat integer image flat.
      smooth = Widen(Narrow<T>(sum / 13));
    }
    return Narrow<T>(blend.Of(smooth, centre));
  }

  OPWELL_HOST_DEVICE static auto TapsAround(const Work& picture, int i) {
    return [&picture, i](int tap) {
      return picture
          .in[i + (tap / 3 - 1) * picture.row_length() + (tap % 3 - 1) * picture.channels];
    };
  }

  OPWELL_HOST_DEVICE static void ApplyTo(const Work& picture, int i, bool inner) {
    picture.Write(i, Of(picture.params, inner, TapsAround(picture, i)));
  }

  OPWELL_HOST_DEVICE static void Apply(const Work& picture, int i) {
    ApplyTo(picture, i, IsInner(picture, i / picture.row_length(), i % picture.row_length()));
  }
};

// Sharpen with torchvision's arithmetic. Blend::factor is the weight of the blur.
template <class T>
struct AdjustSharpness : ElementPass<T, Blend> {
  using Work = Picture<T, Blend>;
  static constexpr bool kBytes = std::is_same_v<T, uint8_t>;

  template <class Tap>
  OPWELL_HOST_DEVICE static T Of(const Blend& blend, bool inner, Tap tap) {
    const float centre = tap(4);
    float value = centre;
    if (inner) {
      std::conditional_t<kBytes, uint16_t, float> sum = 4 * tap(4);
      OPWELL_UNROLL
      for (int i = 0; i < 9; ++i) sum += tap(i);
      // For bytes, the blur is rounded to nearest.
      if constexpr (kBytes) sum += 6;
      sum /= 13;
      value = fmaf(static_cast<float>(blend.factor), sum - centre, centre);
    }
    constexpr float kWhite = kBytes ? 255 : 1;
    value = value < 0 ? 0 : (value > kWhite ? kWhite : value);
    return static_cast<T>(static_cast<std::conditional_t<kBytes, int, float>>(value));
  }

  OPWELL_HOST_DEVICE static T Of(const Work& picture, int i, bool inner) {
    return Of(picture.params, inner, Sharpen<T>::TapsAround(picture, i));
  }

  OPWELL_HOST_DEVICE static void Apply(const Work& picture, int i) {
    const int length = picture.row_length();
    picture.Write(i, Of(picture, i, Sharpen<T>::IsInner(picture, i / length, i % length)));
  }
};

using AdjustSharpnessTypes = ElementTypes<uint8_t, float>;

template <class T>
struct SharpnessGradient : ElementPass<T, Blend> {
  OPWELL_HOST_DEVICE static void Apply(const Picture<T, Blend>& picture, int i) {
    const int length = picture.row_length(), y = i / length, element = i % length;
    const Wide<T> own = Widen(picture.in[i]);
    const bool inner = Sharpen<T>::IsInner(picture, y, element);
    Wide<T> sum = inner ? 4 * own : 0;
    for (int row = -1; row <= 1; ++row) {
      for (int along = -picture.channels; along <= picture.channels; along += picture.channels) {
        if (!Sharpen<T>::IsInner(picture, y + row, element + along)) continue;
        sum += Widen(picture.in[i + row * length + along]);
      }
    }
    picture.Write(i, Narrow<T>(picture.params.Of(sum / 13 + (inner ? 0 : own), own)));
  }
};

// On a GPU, these follow the statistics in an item's scratch.
struct SliceCounters {
  // The item's slices that have been measured, and the turns drawn in the grid that it is first in.
  uint32_t measured, turns;
};

// Scratch holds a histogram for each channel, which the table for that channel then replaces.
struct Levels {
  int bins;
  // 1 for bools.
  int greatest;

  // In a table that leaves its channel as it is.
  static constexpr int32_t kUnchanged = -1;

  template <class T>
  OPWELL_HOST_DEVICE static int32_t Of(T value) {
    if constexpr (std::is_integral_v<T> && sizeof(T) <= 2) {
      return value;
    } else {
      return Narrow<int32_t>(Widen(value));
    }
  }

  OPWELL_HOST_DEVICE int SlotOf(int channel, int32_t level) const {
    return channel * bins + (level < 0 ? 0 : (level < bins ? level : bins - 1));
  }

  // Pillow's rule: the highest occupied bin does not count towards the step.
  OPWELL_HOST_DEVICE uint32_t StepOf(int pixels, int in_highest_bin) const {
    return (pixels - in_highest_bin) / (bins - 1);
  }

  OPWELL_HOST_DEVICE int32_t EntryFor(uint32_t pixels_below, uint32_t step) const {
    if (step == 0) return kUnchanged;
    const uint32_t level = (pixels_below + step / 2) / step;
    return level < static_cast<uint32_t>(greatest) ? static_cast<int32_t>(level) : greatest;
  }
};

template <class T>
struct MakeTables {
  OPWELL_HOST_DEVICE static int Count(const Picture<T, Levels>& picture) {
    return picture.pixels() > 0 ? picture.channels : 0;
  }
  OPWELL_HOST_DEVICE static int64_t Cost(const Picture<T, Levels>& picture) {
    return picture.params.bins;
  }

  OPWELL_HOST_DEVICE static void Apply(const Picture<T, Levels>& picture, int channel) {
    const Levels& levels = picture.params;
    int32_t* table = picture.scratch + channel * levels.bins;
    int highest = levels.bins - 1;
    while (table[highest] == 0) --highest;
    const uint32_t step = levels.StepOf(picture.pixels(), table[highest]);
    uint32_t below = 0;
    for (int bin = 0; bin < levels.bins; ++bin) {
      const int32_t count = table[bin];
      table[bin] = levels.EntryFor(below, step);
      below += count;
    }
  }
};

template <class T>
struct Equalize : PixelPass<T, Levels> {
  OPWELL_HOST_DEVICE static T Of(const Picture<T, Levels>& picture, int channel, T value) {
    const int32_t level = Levels::Of(value);
    const int32_t entry = picture.scratch[picture.params.SlotOf(channel, level)];
    const int32_t result = entry == Levels::kUnchanged ? level : entry;
    if constexpr (std::is_same_v<T, uint8_t>) {
      return static_cast<T>(result < UINT8_MAX ? result : UINT8_MAX);
    } else {
      return Narrow<T>(static_cast<Wide<T>>(result));
    }
  }

  OPWELL_HOST_DEVICE static void Apply(const Picture<T, Levels>& picture, int pixel) {
    for (int c = 0, i = pixel * picture.channels; c < picture.channels; ++c, ++i) {
      picture.Write(i, Of(picture, c, picture.in[i]));
    }
  }
};

template <class Work>
Work PictureOf(const Item& item) {
  using Params = decltype(Work::params);
  using Pointer = decltype(Work::in);
  const int64_t* dims = item.inputs[0].spec->dims;
  return {*static_cast<const Params*>(item.params),
          static_cast<Pointer>(item.inputs[0].data),
          static_cast<Pointer>(item.inputs[item.input_count - 1].data),
          item.outputs[0].data,
          item.outputs[item.output_count - 1].data,
          static_cast<int32_t*>(item.scratch),
          static_cast<int>(dims[0]),
          static_cast<int>(dims[1]),
          static_cast<int>(dims[2])};
}

template <class Work>
std::vector<Work> PicturesOf(const Launch& launch) {
  return DescribeItems(launch, PictureOf<Work>);
}

// Returns false if `dtype` is not one of Types.
template <template <class> class Pass, class Types, class Run>
bool RunForDType(DType dtype, const Launch& launch, Run& run) {
  Types::Visit(dtype, [&](auto element) {
    using Chosen = Pass<decltype(element)>;
    run(Chosen(), PicturesOf<typename Chosen::Work>(launch));
  });
  return Types::Has(dtype);
}

// Calls run(pass, pictures) with the last pass of the launch's op, which a device may replace with
// faster code. Returns false for an unknown op or dtype. The caller must then fail the launch,
// since nothing has written its outputs.
template <class Run>
[[nodiscard]] bool VisitPass(const Launch& launch, Run run) {
  const auto variant = BitCast<Variant>(launch.variant);
  const auto dtype = static_cast<DType>(variant.dtype);
  switch (variant.op) {
    case Op::kMatrix:
      return RunForDType<Multiply, RealTypes>(dtype, launch, run);
    case Op::kBlend:
      return RunForDType<BlendImages, RealTypes>(dtype, launch, run);
    case Op::kSharpness:
      return RunForDType<Sharpen, RealTypes>(dtype, launch, run);
    case Op::kEqualize:
      return RunForDType<Equalize, RealTypes>(dtype, launch, run);
    case Op::kBlendGradient:
      return RunForDType<BlendGradient, FloatTypes>(dtype, launch, run);
    case Op::kSharpnessGradient:
      return RunForDType<SharpnessGradient, FloatTypes>(dtype, launch, run);
    case Op::kAdjustSharpness:
      return RunForDType<AdjustSharpness, AdjustSharpnessTypes>(dtype, launch, run);
  }
  return false;
}

}  // namespace opwelld::color
