#include <vector>

#include "codecs/formats.h"
#include "common/status.h"

namespace opwell::codecs {
namespace {

template <class From, class To>
void ConvertPixel(const From* from, int from_channels, To* to, int to_channels) {
  const auto scaled = [](uint32_t value) {
    return static_cast<To>(sizeof(To) == sizeof(From) ? value
                           : sizeof(To) == 2          ? value * 257
                                                      : value >> 8);
  };
  if (to_channels >= 3) {
    for (int c = 0; c < 3; ++c) to[c] = scaled(from[from_channels >= 3 ? c : 0]);
  } else {
    to[0] = scaled(from_channels >= 3 ? Luma(from[0], from[1], from[2]) : from[0]);
  }
  if (to_channels % 2 == 0) {
    to[to_channels - 1] = from_channels % 2 == 0 ? scaled(from[from_channels - 1]) : To(~0);
  }
}

// Also turns the picture as `stored.orientation` says.
template <class From, class To>
void Convert(const PictureInfo& stored, const From* from, const PictureInfo& wanted, To* to) {
  const int turn = stored.orientation;
  const bool rows_reversed = turn == 3 || turn == 4 || turn == 6 || turn == 7;
  const bool columns_reversed = turn == 2 || turn == 3 || turn >= 7;
  for (int64_t y = 0; y < wanted.height; ++y) {
    for (int64_t x = 0; x < wanted.width; ++x, to += wanted.channels) {
      int64_t row = turn >= 5 ? x : y, column = turn >= 5 ? y : x;
      if (rows_reversed) row = stored.height - 1 - row;
      if (columns_reversed) column = stored.width - 1 - column;
      ConvertPixel(from + (row * stored.width + column) * stored.channels, stored.channels, to,
                   wanted.channels);
    }
  }
}

}  // namespace

absl::Status Decode(std::string_view file, const PictureInfo& wanted, bool upright, void* pixels) {
  OPWELL_ASSIGN_OR_RETURN(PictureInfo stored, ReadHeader(file));
  if (!upright) stored.orientation = 1;
  if (stored.Upright().height != wanted.height || stored.Upright().width != wanted.width) {
    return Invalid("the file changed while it was being read");
  }
  const auto decode = IsJpeg(file) ? DecodeJpeg : DecodePng;
  if (IsJpeg(file)) stored.channels = wanted.channels == 2 ? 1 : wanted.channels;
  if (stored == wanted) return decode(file, stored, static_cast<uint8_t*>(pixels));

  std::vector<uint16_t> deep((stored.bytes() + 1) / 2);
  auto* shallow = reinterpret_cast<uint8_t*>(deep.data());
  OPWELL_RETURN_IF_ERROR(decode(file, stored, shallow));
  const auto convert_to = [&](auto* to) {
    stored.deep ? Convert(stored, deep.data(), wanted, to) : Convert(stored, shallow, wanted, to);
  };
  wanted.deep ? convert_to(static_cast<uint16_t*>(pixels))
              : convert_to(static_cast<uint8_t*>(pixels));
  return absl::OkStatus();
}

}  // namespace opwell::codecs
