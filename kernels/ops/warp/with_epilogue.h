// A warp that applies an epilogue. Its params are the epilogue's, followed by the warp's own.
#pragma once

#include "kernels/epilogue/epilogue.h"
#include "kernels/ops/warp/params.h"

namespace opwelld::warp {

inline constexpr char kEpilogueKernelName[] = "warp_epilogue";

inline const Epilogue& EpilogueOf(const Item& item) {
  return *static_cast<const Epilogue*>(item.params);
}

// The warp without its epilogue. Its `out` is null.
template <class T>
Image<T> ImageBeforeEpilogue(Item item) {
  const Epilogue& epilogue = EpilogueOf(item);
  item.params = static_cast<const char*>(item.params) + epilogue.bytes();
  item.params_bytes -= epilogue.bytes();
  const TensorSpec warped{epilogue.dtype, 3, {epilogue.height, epilogue.width, epilogue.channels}};
  return ImageOf<T>(item, item.inputs[0], {nullptr, &warped});
}

template <class Visitor>
void VisitEpiloguePath(const Launch& launch, Visitor&& visit) {
  const auto variant = BitCast<Variant>(launch.variant);
  ElementTypes<uint8_t, float>::Visit(static_cast<DType>(variant.dtype), [&]<class T>(T) {
    if (variant.interpolation == Interpolation::kBilinear) {
      visit(Path<T, Interpolation::kBilinear, 3>());
    } else {
      visit(Path<T, Interpolation::kNearest, 3>());
    }
  });
}

}  // namespace opwelld::warp
