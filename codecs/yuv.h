// Converts 8-bit YUV to RGB with the fixed-point arithmetic of libyuv, which Pillow and browsers
// use for AVIF. A libavif that was built without libyuv gives results that differ from theirs by up
// to 2.
#pragma once

#include <cstdint>

namespace opwell::codecs {

enum class YuvMatrix { kBt601, kBt709, kBt2020 };

struct YuvPicture {
  struct Plane {
    const uint8_t* samples;
    int64_t row_bytes;
  };
  int64_t height, width;
  // Alpha may be null.
  Plane y, u, v, alpha;
  bool halves_height, halves_width;
  YuvMatrix matrix;
  bool is_full_range;
};

// `pixels` takes a row of RGB, or of RGBA if there is alpha. Chroma is interpolated bilinearly.
void ConvertYuvRow(const YuvPicture& picture, int64_t row, uint8_t* pixels);

}  // namespace opwell::codecs
