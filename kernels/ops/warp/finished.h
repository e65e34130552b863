// A warp that also does the per-pixel steps after it. Its params are their finish, then its own.
#pragma once

#include "kernels/ops/pixels/finish.h"
#include "kernels/ops/warp/params.h"

namespace opwelld::warp {

inline constexpr char kFinishedKernelName[] = "finished_warp";

inline bool CanFinish(const TensorSpec& image) {
  return image.dims[2] == 3 && (image.dtype == DType::kUint8 || image.dtype == DType::kFloat32);
}

inline const pixels::Finish& FinishOf(const Item& item) {
  return *static_cast<const pixels::Finish*>(item.params);
}

// The warp alone, with no place for its output.
template <class T>
Image<T> UnfinishedImageOf(Item item) {
  const pixels::Finish& finish = FinishOf(item);
  item.params = static_cast<const char*>(item.params) + finish.bytes();
  item.params_bytes -= finish.bytes();
  const TensorSpec warped{finish.dtype, 3, {finish.height, finish.width, finish.channels}};
  return ImageOf<T>(item, item.inputs[0], {nullptr, &warped});
}

template <class Visitor>
void VisitFinishedPath(const Launch& launch, Visitor&& visit) {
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
