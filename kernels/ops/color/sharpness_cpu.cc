// A plain loop, compiled for each of Highway's targets because it needs their fused multiply-add.
#include "kernels/ops/color/sharpness_cpu.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/ops/color/sharpness_cpu.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opwelld::color::HWY_NAMESPACE {
namespace {

template <class T>
HWY_NOINLINE HWY_FLATTEN void AdjustRow(const Picture<T, Blend> picture, int y,
                                        T* HWY_RESTRICT out) {
  const int start = y * picture.row_length(), end = start + picture.row_length();
  const bool framed = y > 0 && y < picture.height - 1 && picture.width > 2;
  const int inner_start = framed ? start + picture.channels : end;
  const int inner_end = framed ? end - picture.channels : end;
  for (int i = start; i < inner_start; ++i) out[i] = AdjustSharpness<T>::Of(picture, i, false);
  for (int i = inner_start; i < inner_end; ++i) out[i] = AdjustSharpness<T>::Of(picture, i, true);
  for (int i = inner_end; i < end; ++i) out[i] = AdjustSharpness<T>::Of(picture, i, false);
}

}  // namespace

void AdjustRowOfBytes(const Picture<uint8_t, Blend>& picture, int y) {
  AdjustRow(picture, y, static_cast<uint8_t*>(picture.out));
}

void AdjustRowOfFloats(const Picture<float, Blend>& picture, int y) {
  AdjustRow(picture, y, static_cast<float*>(picture.out));
}

}  // namespace opwelld::color::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opwelld::color {

HWY_EXPORT(AdjustRowOfBytes);
HWY_EXPORT(AdjustRowOfFloats);

void AdjustSharpnessOfRow(const Picture<uint8_t, Blend>& picture, int y) {
  HWY_DYNAMIC_DISPATCH(AdjustRowOfBytes)(picture, y);
}

void AdjustSharpnessOfRow(const Picture<float, Blend>& picture, int y) {
  HWY_DYNAMIC_DISPATCH(AdjustRowOfFloats)(picture, y);
}

}  // namespace opwelld::color
#endif
