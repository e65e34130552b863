// What each colour op does to one element or pixel, for the CPU and the GPU alike.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "kernels/core/element.h"
#include "kernels/core/launch.h"

namespace opwelld::color {

inline constexpr char kKernelName[] = "color";

enum class Op : uint16_t { kMatrix, kBlend, kSharpness, kCutout, kEqualize };

struct Variant {
  Op op;
  // Bools travel as uint8.
  uint16_t dtype;
};

template <class T>
struct Picture {
  const T* in;
  const T* second;
  void* out;
  int32_t* scratch;
  // The op's own, below.
  const void* params;
  int height, width, channels;

  OPWELL_HOST_DEVICE int pixels() const { return height * width; }
  OPWELL_HOST_DEVICE int elements() const { return pixels() * channels; }
  template <class Params>
  OPWELL_HOST_DEVICE const Params& As() const {
    return *static_cast<const Params*>(params);
  }
};

template <class T>
Picture<T> PictureOf(const Item& item) {
  const int64_t* dims = item.inputs[0].spec->dims;
  return {static_cast<const T*>(item.inputs[0].data),
          static_cast<const T*>(item.inputs[item.input_count - 1].data),
          item.outputs[0].data,
          static_cast<int32_t*>(item.scratch),
          item.params,
          static_cast<int>(dims[0]),
          static_cast<int>(dims[1]),
          static_cast<int>(dims[2])};
}

// Each pass is applied to every index below its Count.
struct ElementPass {
  template <class T>
  OPWELL_HOST_DEVICE static int Count(const Picture<T>& picture) {
    return picture.elements();
  }
};

// Multiplies each RGB pixel by a matrix.
struct MatrixPass {
  template <class T>
  struct Params {
    Wide<T> rows[3][3];
  };

  template <class T>
  OPWELL_HOST_DEVICE static int Count(const Picture<T>& picture) {
    return picture.pixels();
  }

  template <class T>
  OPWELL_HOST_DEVICE static void Apply(const Picture<T>& picture, int pixel) {
    const Params<T> matrix = picture.template As<Params<T>>();
    const T* in = picture.in + 3 * pixel;
    const Wide<T> red = Widen(in[0]), green = Widen(in[1]), blue = Widen(in[2]);
    for (int c = 0; c < 3; ++c) {
      const Wide<T>* row = matrix.rows[c];
      static_cast<T*>(picture.out)[3 * pixel + c] =
          Narrow<T>(row[0] * red + row[1] * green + row[2] * blue);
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

struct BlendPass : ElementPass {
  template <class T>
  OPWELL_HOST_DEVICE static void Apply(const Picture<T>& picture, int i) {
    const auto& blend = picture.template As<Blend>();
    const Wide<T> a = Widen(picture.in[i]), b = Widen(picture.second[i]);
    if (std::is_same_v<T, double> && !blend.quantize) {
      static_cast<double*>(picture.out)[i] = blend.Of(a, b);
    } else {
      static_cast<float*>(picture.out)[i] = blend.Of(static_cast<float>(a), static_cast<float>(b));
    }
  }
};

struct SharpnessPass : ElementPass {
  template <class T>
  OPWELL_HOST_DEVICE static void Apply(const Picture<T>& picture, int i) {
    const int across = picture.channels, down = picture.width * across;
    const int y = i / down, element = i - y * down;
    const Wide<T> centre = Widen(picture.in[i]);
    Wide<T> smooth = centre;
    if (y > 0 && y < picture.height - 1 && element >= across && element < down - across) {
      Wide<T> sum = 4 * centre;
      for (int row = -1; row <= 1; ++row) {
        for (int column = -1; column <= 1; ++column)
          sum += Widen(picture.in[i + row * down + column * across]);
      }
      // Dividing last keeps a flat integer image flat.
      smooth = Widen(Narrow<T>(sum / 13));
    }
    static_cast<T*>(picture.out)[i] = Narrow<T>(picture.template As<Blend>().Of(smooth, centre));
  }
};

struct CutoutPass : ElementPass {
  // Followed by the fill, in the image's dtype: one element, or one for each channel.
  struct alignas(8) Params {
    int top, bottom, left, right;
    bool fill_per_channel;
  };

  template <class T>
  OPWELL_HOST_DEVICE static void Apply(const Picture<T>& picture, int i) {
    const auto& box = picture.template As<Params>();
    const int pixel = i / picture.channels, y = pixel / picture.width, x = pixel % picture.width;
    const bool cut = y >= box.top && y < box.bottom && x >= box.left && x < box.right;
    const T* fill =
        reinterpret_cast<const T*>(&box + 1) + (box.fill_per_channel ? i % picture.channels : 0);
    static_cast<T*>(picture.out)[i] = cut ? *fill : picture.in[i];
  }
};

// Scratch holds a histogram for each channel, which the table for that channel then replaces.
struct EqualizePass : ElementPass {
  struct Params {
    int bins;
    // 1 for bools.
    int greatest_level;
  };
  // In a table that leaves its channel as it is.
  static constexpr int32_t kUnchanged = -1;

  template <class T>
  OPWELL_HOST_DEVICE static int SlotOf(const Picture<T>& picture, int bins, int i, int32_t level) {
    return i % picture.channels * bins + (level < 0 ? 0 : (level < bins ? level : bins - 1));
  }

  template <class T>
  OPWELL_HOST_DEVICE static int32_t LevelOf(T value) {
    if constexpr (std::is_same_v<T, uint8_t>) return value;
    return Narrow<int32_t>(Widen(value));
  }

  // Pillow's rule: the highest occupied bin does not count towards the step.
  template <class T>
  OPWELL_HOST_DEVICE static void MakeTable(const Picture<T>& picture, int channel) {
    const auto params = picture.template As<Params>();
    int32_t* table = picture.scratch + channel * params.bins;
    int highest = params.bins - 1;
    while (table[highest] == 0) --highest;
    const uint32_t step = (picture.pixels() - table[highest]) / (params.bins - 1);
    uint32_t below = step / 2;
    for (int bin = 0; bin < params.bins; ++bin) {
      const int32_t count = table[bin];
      const auto level = step == 0 ? kUnchanged : static_cast<int32_t>(below / step);
      table[bin] = level < params.greatest_level ? level : params.greatest_level;
      below += count;
    }
  }

  template <class T>
  OPWELL_HOST_DEVICE static void Apply(const Picture<T>& picture, int i) {
    const int32_t level = LevelOf(picture.in[i]);
    const int32_t mapped =
        picture.scratch[SlotOf(picture, picture.template As<Params>().bins, i, level)];
    static_cast<T*>(picture.out)[i] =
        Narrow<T>(static_cast<std::conditional_t<sizeof(T) <= 2, float, double>>(
            mapped == kUnchanged ? level : mapped));
  }
};

// Calls visit(pass, element) with the types that serve a launch.
template <class Visitor>
void VisitPass(const Launch& launch, Visitor&& visit) {
  const auto variant = BitCast<Variant>(launch.variant);
  RealTypes::Visit(static_cast<DType>(variant.dtype), [&]<class T>(T element) {
    if (variant.op == Op::kMatrix) visit(MatrixPass(), element);
    if (variant.op == Op::kBlend) visit(BlendPass(), element);
    if (variant.op == Op::kSharpness) visit(SharpnessPass(), element);
    if (variant.op == Op::kCutout) visit(CutoutPass(), SameSize<T>());
    if (variant.op == Op::kEqualize) visit(EqualizePass(), element);
  });
}

}  // namespace opwelld::color
