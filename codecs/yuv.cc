#include "codecs/yuv.h"

#include <algorithm>
#include <array>

namespace opwell::codecs {
namespace {

// In 64ths. None is over 128, though limited range would need more for blue.
struct Weights {
  int blue_u, green_u, green_v, red_v;
};
constexpr std::array<Weights, 3> kFullRange = {
    {{113, 22, 46, 90}, {119, 12, 30, 101}, {120, 11, 37, 94}}};
constexpr std::array<Weights, 3> kLimitedRange = {
    {{128, 25, 52, 102}, {128, 14, 34, 115}, {128, 12, 42, 107}}};

// The two chroma samples around a position, which have weights of 3 and 1.
struct Taps {
  int64_t near, far;
};

Taps TapsAt(int64_t at, int64_t size, bool is_halved) {
  if (!is_halved) return {at, at};
  const int64_t near = at / 2;
  return {near, std::clamp<int64_t>(at % 2 == 0 ? near - 1 : near + 1, 0, (size - 1) / 2)};
}

uint8_t ToByte(int sixty_fourths) { return std::clamp(sixty_fourths >> 6, 0, 255); }

}  // namespace

void ConvertYuvRow(const YuvPicture& picture, int64_t row, uint8_t* pixels) {
  // A copy, which the stores to `pixels` cannot alias.
  const auto [height, width, y, u, v, alpha, halves_height, halves_width, matrix, is_full_range] =
      picture;
  const Weights weights = (is_full_range ? kFullRange : kLimitedRange)[static_cast<int>(matrix)];
  const int limited_scale = matrix == YuvMatrix::kBt2020 ? 19003 : 18997;
  const int luma_scale = is_full_range ? 16320 : limited_scale;
  const int luma_offset = is_full_range ? 32 : -1160;
  const Taps rows = TapsAt(row, height, halves_height);
  const auto chroma = [rows](YuvPicture::Plane plane, Taps columns) {
    const auto across = [&](int64_t index) {
      const uint8_t* samples = plane.samples + index * plane.row_bytes;
      return 3 * samples[columns.near] + samples[columns.far];
    };
    return ((3 * across(rows.near) + across(rows.far) + 8) >> 4) - 128;
  };
  for (int64_t x = 0; x < width; ++x) {
    Taps columns = TapsAt(x, width, halves_width);
    // The last column is not interpolated even if the width is odd.
    if (x == width - 1) columns.far = columns.near;
    const int blue = chroma(u, columns), red = chroma(v, columns);
    const int luma = (y.samples[row * y.row_bytes + x] * 257 * luma_scale >> 16) + luma_offset;
    *pixels++ = ToByte(luma + weights.red_v * red);
    *pixels++ = ToByte(luma - weights.green_u * blue - weights.green_v * red);
    *pixels++ = ToByte(luma + weights.blue_u * blue);
    if (alpha.samples != nullptr) *pixels++ = alpha.samples[row * alpha.row_bytes + x];
  }
}

}  // namespace opwell::codecs
