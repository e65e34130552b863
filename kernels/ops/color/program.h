// A colour program: a short list of per-pixel instructions with torchvision's arithmetic, and an
// epilogue. Each item has its own program, so different colour ops share one launch.
//
// A program sees every pixel as RGB, and a grey pixel as three equal values. One of its
// instructions may need statistics of the whole image, which a first pass over the image measures.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "kernels/core/element.h"
#include "kernels/core/launch.h"
#include "kernels/epilogue/epilogue.h"
#include "kernels/ops/color/elementary.h"
#include "kernels/ops/color/passes.h"

namespace opwelld::color {

inline constexpr char kProgramKernelName[] = "color_program";
inline constexpr int kMostInstructions = 8;

// A launch's variant is the input's dtype.
using ProgramTypes = ElementTypes<uint8_t, float>;

// Each comment names Instruction::a and Instruction::b.
enum class Code : uint32_t {
  kBrightness,  // factor
  kContrast,    // factor, 1 - factor
  kInvert,
  kPosterize,  // the number of levels
  kSolarize,   // threshold
  kAutocontrast,
  kGamma,  // gamma, gain
  kEqualize,
  // The rest mix a pixel's channels.
  kSaturation,  // factor, 1 - factor
  kHue,         // shift
  kGray,
  kPermute,  // the sources of red and of green
};

struct Instruction {
  Code code;
  float a, b;

  bool mixes_channels() const { return code >= Code::kSaturation; }
  // For uint8, these are only ever applied to a table.
  bool is_costly() const { return code == Code::kGamma || code == Code::kEqualize; }
};

enum class Measure : uint8_t { kNothing, kMeanOfGray, kMeanOfRed, kRange, kHistogram };

struct Program {
  Instruction instructions[kMostInstructions];
  uint8_t count;
  // This many run on each pixel. For uint8 the rest, with the epilogue's normalization, run only on
  // the 256 levels, and make a table for each channel.
  uint8_t per_pixel;
  // What is measured, on the result of the first `measured_after` instructions.
  Measure measure;
  uint8_t measured_after;
  int input_channels;
  Epilogue epilogue;
  Moments moments[3];

  OPWELL_HOST_DEVICE int pixels() const { return epilogue.height * epilogue.width; }
  OPWELL_HOST_DEVICE bool flips() const { return epilogue.flips_rows || epilogue.flips_columns; }
};

// The first pass's result, in the item's scratch. It starts as zeros, and holds only integers, so
// it does not depend on the order in which threads add to it.
struct Statistics {
  // Of Arithmetic::Summand, in two's complement. The type is the one that atomicAdd takes.
  unsigned long long sum;
  uint32_t has_nan;
  // Of Arithmetic::Key, and of its complement.
  uint32_t greatest[3], greatest_complement[3];
  int32_t counts[3][kByteLevels];
};

// What instructions read of the statistics.
struct Measured {
  float mean;
  // Autocontrast computes (value - low) / divisor.
  float low[3], divisor[3];
  uint8_t equalized[3][kByteLevels];
};

struct Rgb {
  float red, green, blue;

  OPWELL_HOST_DEVICE float operator[](int c) const {
    return Select(c == 0, red, Select(c == 1, green, blue));
  }
};

// A float holds each value. For uint8, every instruction's result is a whole number again.
template <class T>
struct Arithmetic {
  static constexpr bool kBytes = std::is_same_v<T, uint8_t>;
  static constexpr float kWhite = kBytes ? 255 : 1;
  static constexpr auto kPerLevel = static_cast<float>(1.0 / 255);
  // Floats are summed in fixed point.
  static constexpr float kSummandScale = kBytes ? 1 : 0x1p22F, kLargestSummand = 500;

  OPWELL_HOST_DEVICE static float Clamp(float value, float high) {
#if OPWELL_ON_GPU
    if constexpr (kBytes) return fminf(fmaxf(value, 0), high);
#endif
    if constexpr (kBytes) {
      value = value > 0 ? value : 0;
      return value < high ? value : high;
    } else {
      return Select(value < 0, 0, Select(value > high, high, value));
    }
  }

  OPWELL_HOST_DEVICE static float Quantize(float value) {
    return kBytes ? FloorOfSmall(Clamp(value, kWhite)) : Clamp(value, kWhite);
  }

  // To and from the range [0, 1].
  OPWELL_HOST_DEVICE static float ToUnit(float value) { return kBytes ? value * kPerLevel : value; }
  OPWELL_HOST_DEVICE static float FromUnit(float unit) {
    return kBytes ? FloorOfSmall(unit * 255.999F) : unit;
  }

  OPWELL_HOST_DEVICE static float Gray(const Rgb& pixel) {
    const float gray = fmaf(pixel.blue, 0.114F, fmaf(pixel.green, 0.587F, pixel.red * 0.2989F));
    return kBytes ? FloorOfSmall(gray) : gray;
  }

  OPWELL_HOST_DEVICE static float Blend(float value, float other, const Instruction& shares) {
    return Quantize(fmaf(other, shares.b, value * shares.a));
  }

  // Adds `shift` turns to the hue in HSV space.
  OPWELL_HOST_DEVICE static Rgb ShiftHue(const Rgb& pixel, float shift) {
    const float red = ToUnit(pixel.red), green = ToUnit(pixel.green), blue = ToUnit(pixel.blue);
    // The hue is measured from the largest channel, by the channels before and after it.
    const bool is_green = green >= blue, is_red = red >= Select(is_green, green, blue);
    const auto by_largest = [&](float if_red, float if_green, float if_blue) {
      return Select(is_red, if_red, Select(is_green, if_green, if_blue));
    };
    const float value = by_largest(red, green, blue), base = by_largest(0, 2, 4);
    const float before = by_largest(blue, red, green), after = by_largest(green, blue, red);
    const bool falls = before >= after;
    const float range = value - Select(falls, after, before);
    const bool is_flat = range == 0;
    const float saturation = range / Select(is_flat, 1, value);
    // Each channel's distance from the largest, as a share of the range.
    const float middle = (value - Select(falls, before, after)) / Select(is_flat, 1, range);
    const float least = Select(is_flat, 0, 1);
    const float sixths = (Select(falls, middle, least) + base) - Select(falls, least, middle);
    float hue = sixths * (1.0F / 6) + 1;
    hue = Select(hue >= 1, hue - 1, hue) + shift;
    hue = Select(hue >= 1, hue - 1, Select(hue < 0, hue + 1, hue));
    // A hue that rounds up to a whole turn is red again.
    const float position = Select(hue * 6 == 6, 0, hue * 6), sector = FloorOfSmall(position);

    const float part = saturation * (position - sector);
    const bool is_odd = 2 * FloorOfSmall(sector / 2) != sector;
    const float slope = Select(is_odd, 1 - part, part + (1 - saturation));
    const float high = FromUnit(value), low = FromUnit(Clamp((1 - saturation) * value, 1));
    const float ramp = FromUnit(Clamp(slope * value, 1));
    const float first = Select(is_odd, ramp, high), second = Select(is_odd, high, ramp);
    const auto by_third = [&](float from_red, float from_green, float from_blue) {
      return Select(sector < 2, from_red, Select(sector < 4, from_green, from_blue));
    };
    return {by_third(first, low, second), by_third(second, first, low),
            by_third(low, second, first)};
  }

  // The histogram's bin.
  OPWELL_HOST_DEVICE static int Level(float value) {
    return static_cast<int>(kBytes ? value : Arithmetic<uint8_t>::Clamp(value * 255.999F, 255));
  }

  OPWELL_HOST_DEVICE static int32_t Summand(float value) {
    if constexpr (kBytes) return BitCast<int32_t>(value + 0x1p23F) & 0xFF;
    value = value > -kLargestSummand ? value : -kLargestSummand;
    value = value < kLargestSummand ? value : kLargestSummand;
    return static_cast<int32_t>(rintf(value * kSummandScale));
  }

  // Keys sort as their values do. NaN has the greatest.
  OPWELL_HOST_DEVICE static uint32_t Key(float value) {
    const auto bits = BitCast<uint32_t>(value);
    if constexpr (kBytes) return bits;
    return IsNan(value) ? ~0U : (bits >> 31 != 0 ? ~bits : bits | 0x80000000U);
  }
  OPWELL_HOST_DEVICE static float OfKey(uint32_t key) {
    return BitCast<float>(kBytes ? key : (key >> 31 != 0 ? key & 0x7FFFFFFFU : ~key));
  }

  OPWELL_HOST_DEVICE static float Mean(const Statistics& statistics, int pixels) {
    if (statistics.has_nan != 0) return OfKey(~0U);
    const auto sum = static_cast<float>(static_cast<int64_t>(statistics.sum));
    return sum / kSummandScale / static_cast<float>(pixels);
  }

  OPWELL_HOST_DEVICE static void ReadRange(const Statistics& statistics, int c, float& start,
                                           float& divisor) {
    const float low = OfKey(~statistics.greatest_complement[c]);
    const float high = OfKey(statistics.greatest[c]);
    start = high == low ? 0 : low;
    divisor = high == low ? 1 : ToUnit(high - low);
  }
};

// Calls visit(f), where f maps one Rgb to the next, so that the caller's loop over pixels has no
// branch on the instruction. Without kAllowsCostly, the instruction must not be costly.
template <class T, bool kAllowsCostly, class Visit>
OPWELL_HOST_DEVICE void VisitInstruction(const Instruction instruction, const Measured& measured,
                                         Visit visit) {
  using Math = Arithmetic<T>;
  const float a = instruction.a, b = instruction.b;
  const auto each_channel = [&](auto of) {
    visit([of](const Rgb& p) { return Rgb{of(p.red, 0), of(p.green, 1), of(p.blue, 2)}; });
  };
  switch (instruction.code) {
    case Code::kBrightness:
      return each_channel([a](float value, int) { return Math::Quantize(value * a); });
    case Code::kContrast:
      return each_channel([instruction, mean = measured.mean](float value, int) {
        return Math::Blend(value, mean, instruction);
      });
    case Code::kInvert:
      return each_channel([](float value, int) { return Math::kWhite - value; });
    case Code::kPosterize: {
      const float scale = Math::kBytes ? a / kByteLevels : a, step = 1 / scale;
      return each_channel([a, scale, step](float value, int) {
        return FloorOfSmall(Math::Clamp(value * scale, a - 1) + 0.0F) * step;
      });
    }
    case Code::kSolarize:
      return each_channel(
          [a](float value, int) { return value >= a ? Math::kWhite - value : value; });
    case Code::kAutocontrast: {
      const Rgb low{measured.low[0], measured.low[1], measured.low[2]};
      const Rgb divisor{measured.divisor[0], measured.divisor[1], measured.divisor[2]};
      return each_channel([low, divisor](float value, int c) {
        return Math::Quantize((value - low[c]) / divisor[c]);
      });
    }
    case Code::kGamma:
      if constexpr (kAllowsCostly) {
        each_channel([a, b](float value, int) {
          const float power = Power(Math::ToUnit(value), a);
          return Math::FromUnit(Select(b == 1, power, Math::Clamp(power * b, 1)));
        });
      }
      return;
    case Code::kEqualize:
      if constexpr (kAllowsCostly) {
        each_channel([&measured](float value, int c) {
          const float level = measured.equalized[c][Math::Level(value)];
          return Math::kBytes ? level : level * Math::kPerLevel;
        });
      }
      return;
    case Code::kSaturation:
      return visit([instruction](const Rgb& p) {
        const float gray = Math::Gray(p);
        return Rgb{Math::Blend(p.red, gray, instruction), Math::Blend(p.green, gray, instruction),
                   Math::Blend(p.blue, gray, instruction)};
      });
    case Code::kHue:
      return visit([a](const Rgb& p) { return Math::ShiftHue(p, a); });
    case Code::kGray:
      return visit([](const Rgb& p) {
        const float gray = Math::Gray(p);
        return Rgb{gray, gray, gray};
      });
    case Code::kPermute:
      return visit([red = static_cast<int>(a), green = static_cast<int>(b)](const Rgb& p) {
        return Rgb{p[red], p[green], p[3 - red - green]};
      });
  }
}

}  // namespace opwelld::color
