// The kernel for the conversions that an epilogue cannot do: to bool, to integers and to float64.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/ops/pixels/pixel_access.h"

namespace opwelld::pixels {

inline constexpr char kConvertKernelName[] = "convert";

struct Conversion {
  // A source of bool is given as uint8.
  DType from, to;
  // An integer that stays one is shifted left by this, or right if it is negative.
  int shift;
  // Any other value is multiplied by this.
  double factor;

  template <class To, class From>
  OPWELL_HOST_DEVICE To Apply(From value) const {
    if constexpr (std::is_same_v<To, bool>) {
      return Widen(value) != 0;
    } else if constexpr (std::is_integral_v<From> && std::is_integral_v<To>) {
      return shift < 0 ? static_cast<To>(value >> -shift)
                       : static_cast<To>(static_cast<uint64_t>(value) << shift);
    } else if constexpr (std::is_same_v<To, double>) {
      return static_cast<double>(value) * factor;
    } else {
      return Narrow<To>(value * static_cast<From>(factor));
    }
  }
};

struct ConvertWork : Conversion {
  const void* in;
  void* out;
  int count;
};

struct ConvertElements {
  static constexpr bool kVectorize = true;

  OPWELL_HOST_DEVICE static int Count(const ConvertWork& work) { return work.count; }

  // Each type is read as one of four, so that the pairs of types are few.
  OPWELL_HOST_DEVICE static void Apply(const ConvertWork& work, int i) {
    const auto load = [&](auto type) { return static_cast<const decltype(type)*>(work.in)[i]; };
    if (work.from == DType::kFloat64) return Store(work, i, load(double{}));
    if (work.from == DType::kUint64) return Store(work, i, load(uint64_t{}));
    if (work.from == DType::kFloat32 || work.from == DType::kFloat16 ||
        work.from == DType::kBfloat16) {
      float value = 0;
      VisitEpilogueType(work.from, [&](auto type) { value = Widen(load(type)); });
      return Store(work, i, value);
    }
    int64_t value = 0;
    if (work.from == DType::kUint8) value = load(uint8_t{});
    if (work.from == DType::kInt8) value = int64_t{load(int8_t{})};
    if (work.from == DType::kUint16) value = load(uint16_t{});
    if (work.from == DType::kInt16) value = load(int16_t{});
    if (work.from == DType::kUint32) value = load(uint32_t{});
    if (work.from == DType::kInt32) value = load(int32_t{});
    if (work.from == DType::kInt64) value = load(int64_t{});
    Store(work, i, value);
  }

  template <class From>
  OPWELL_HOST_DEVICE static void Store(const ConvertWork& work, int i, From value) {
    const auto as = [&](auto type) {
      using To = decltype(type);
      static_cast<To*>(work.out)[i] = work.Apply<To>(value);
    };
    if (work.to == DType::kBool) return as(bool{});
    if (work.to == DType::kUint8) return as(uint8_t{});
    if (work.to == DType::kInt8) return as(int8_t{});
    if (work.to == DType::kUint16) return as(uint16_t{});
    if (work.to == DType::kInt16) return as(int16_t{});
    if (work.to == DType::kUint32) return as(uint32_t{});
    if (work.to == DType::kInt32) return as(int32_t{});
    if (work.to == DType::kUint64) return as(uint64_t{});
    if (work.to == DType::kInt64) return as(int64_t{});
    as(double{});
  }

  // On the CPU, the common conversions have loops that vectorise.
  static void ApplyToRange(const ConvertWork& work, int begin, int end) {
    if (TryLoop<float, uint8_t>(work, begin, end) || TryLoop<uint8_t, int64_t>(work, begin, end) ||
        TryLoop<int32_t, int64_t>(work, begin, end)) {
      return;
    }
    for (int i = begin; i < end; ++i) Apply(work, i);
  }

  template <class From, class To>
  static bool TryLoop(const ConvertWork& work, int begin, int end) {
    if (work.from != DTypeOf<From>() || work.to != DTypeOf<To>()) return false;
    for (int i = begin; i < end; ++i) {
      static_cast<To*>(work.out)[i] = work.Apply<To>(static_cast<const From*>(work.in)[i]);
    }
    return true;
  }
};

inline ConvertWork ConvertWorkOf(const Item& item) {
  return {*static_cast<const Conversion*>(item.params), item.inputs[0].data, item.outputs[0].data,
          static_cast<int>(ElementsOf(*item.outputs[0].spec))};
}

}  // namespace opwelld::pixels
