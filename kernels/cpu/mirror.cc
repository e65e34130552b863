#include "kernels/cpu/mirror.h"

#include <array>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/mirror.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opwelld::HWY_NAMESPACE {

void MirrorBytes(const uint8_t* in, int64_t length, int64_t pixel, uint8_t* out) {
#if HWY_TARGET != HWY_SCALAR
  namespace hn = hwy::HWY_NAMESPACE;
  constexpr hn::Full128<uint8_t> kBytes;
  constexpr int kBlock = 16;
  // For each size of pixel, the whole pixels at a block's end, in reverse.
  static constexpr auto kOrders = [] {
    std::array<std::array<uint8_t, kBlock>, kBlock + 1> orders{};
    for (int size = 1; size <= kBlock; ++size) {
      for (int i = 0; i < kBlock / size * size; ++i) {
        orders[size][i] = kBlock - (i / size + 1) * size + i % size;
      }
    }
    return orders;
  }();
  if (pixel <= kBlock) {
    const auto order = hn::LoadU(kBytes, kOrders[pixel].data());
    for (const int64_t step = kBlock / pixel * pixel; length >= kBlock;
         length -= step, out += step) {
      hn::StoreU(hn::TableLookupBytes(hn::LoadU(kBytes, in + length - kBlock), order), kBytes, out);
    }
  }
#endif
  for (; length > 0; length -= pixel, out += pixel) std::memcpy(out, in + length - pixel, pixel);
}

}  // namespace opwelld::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opwelld {

HWY_EXPORT(MirrorBytes);

void MirrorRow(const void* in, int count, int64_t bytes, void* out) {
  if (bytes == 0) return;
  HWY_DYNAMIC_DISPATCH(MirrorBytes)
  (static_cast<const uint8_t*>(in), count * bytes, bytes, static_cast<uint8_t*>(out));
}

}  // namespace opwelld
#endif
