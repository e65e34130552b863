// Dilation and erosion. Elements are compared as unsigned keys, chosen so that both ops take the
// greatest key in the window. One set of code then serves both, for every dtype of one size.
#pragma once

#include <cstdint>

#include "kernels/core/element.h"
#include "kernels/core/launch.h"
#include "kernels/ops/filter/keys.h"
#include "kernels/ops/filter/separable.h"

namespace opwelld::filter {

inline constexpr char kMorphologyKernel[] = "morphology";

// Maps an element's bits to a key and back. -0 sorts below +0. Every NaN gets the greatest key,
// which maps back to a quiet NaN.
template <class Key>
struct KeyCodec {
  static constexpr int kSignShift = 8 * sizeof(Key) - 1;
  static constexpr Key kMagnitude = (Key{1} << kSignShift) - 1;

  // The bits to flip in every element, and those to flip as well in a negative one.
  Key flip, negative_flip;
  // An element of greater magnitude is a NaN.
  Key infinity;

  OPWELL_HOST_DEVICE Key Encode(Key bits) const {
    if constexpr (sizeof(Key) == 1) return bits ^ flip;
    const Key nan_mask = (bits & kMagnitude) > infinity ? static_cast<Key>(~Key{0}) : Key{0};
    return (FlipNegative(bits) ^ flip) | nan_mask;
  }
  OPWELL_HOST_DEVICE Key Decode(Key key) const {
    if constexpr (sizeof(Key) == 1) return key ^ flip;
    return FlipNegative(key ^ flip);
  }

 private:
  OPWELL_HOST_DEVICE Key FlipNegative(Key bits) const {
    return bits ^ (static_cast<Key>(0 - (bits >> kSignShift)) & negative_flip);
  }
};

struct MorphologyParams : SeparableParams {
  // Only the low bits of these count, as many as an element has.
  KeyCodec<uint64_t> codec;
  // The padding's value, as the image's bits.
  uint64_t constant;
};

template <class Key>
struct MorphologyImage {
  const Key* in;
  Key* out;
  // Scratch, with a key for each element.
  Key* keys;
  Window window;
  KeyCodec<Key> codec;
  Key constant_key;
};

template <class Key>
OPWELL_HOST_DEVICE KeyCodec<Key> CodecOf(const MorphologyParams& params) {
  return {static_cast<Key>(params.codec.flip), static_cast<Key>(params.codec.negative_flip),
          static_cast<Key>(params.codec.infinity)};
}

template <class Key>
MorphologyImage<Key> MorphologyImageOf(const Item& item) {
  const auto& params = *static_cast<const MorphologyParams*>(item.params);
  const KeyCodec<Key> codec = CodecOf<Key>(params);
  return {static_cast<const Key*>(item.inputs[0].data),
          static_cast<Key*>(item.outputs[0].data),
          static_cast<Key*>(item.scratch),
          params.window,
          codec,
          codec.Encode(static_cast<Key>(params.constant))};
}

}  // namespace opwelld::filter
