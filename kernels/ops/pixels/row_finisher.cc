#include "kernels/ops/pixels/row_finisher.h"

#include <cstring>

namespace opwelld::pixels {
namespace {

constexpr int kLevels = 256;

}  // namespace

RowFinisher::RowFinisher(const Target& target)
    : target_(target), row_(size_t{1} * target.width * target.channels) {
  if (target.dtype != DType::kUint8 || target.moment_count == 0 || target.channels > 4) return;
  table_.resize(size_t{kLevels} * target.channels);
  VisitFinished(target.out_dtype, [&]<class T>(T) {
    for (int i = 0; i < std::ssize(table_); ++i) {
      const T result = Narrow<T>(target.Normalized(static_cast<float>(i % kLevels), i / kLevels));
      std::memcpy(&table_[i], &result, sizeof(T));
    }
  });
}

void RowFinisher::Store(int y) {
  if (target_.mixes) {
    VisitFinished(target_.dtype, [target = target_, row = row_.data()]<class T>(T) {
      for (int x = 0; x < target.width; ++x) target.Mix<T>(row + 3 * x);
    });
  }
  VisitFinished(target_.out_dtype, [&]<class T>(T) { StoreAs<T>(y); });
}

template <class T>
void RowFinisher::StoreAs(int y) {
  const Target target = target_;
  const int step = target.flips_columns ? -target.pixel_stride() : target.pixel_stride();
  if (target.moment_count == 0 && step > 0) {
    T* out = static_cast<T*>(target.out) + target.RowStart(y);
    const float* in = row_.data();
    for (int i = 0; i < target.width * target.channels; ++i) out[i] = Narrow<T>(in[i]);
    return;
  }
  for (int c = 0; c < target.channels; ++c) {
    T* out = static_cast<T*>(target.out) + target.PixelStart(y, 0) + c * target.channel_stride();
    const float* in = row_.data() + c;
    if (table_.empty()) {
      for (int x = 0; x < target.width; ++x) {
        out[x * step] = Narrow<T>(target.Normalized(in[x * target.channels], c));
      }
    } else {
      const uint32_t* table = table_.data() + c * kLevels;
      for (int x = 0; x < target.width; ++x) {
        std::memcpy(out + x * step, table + static_cast<int>(in[x * target.channels]), sizeof(T));
      }
    }
  }
}

}  // namespace opwelld::pixels
