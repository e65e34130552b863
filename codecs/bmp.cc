#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "codecs/bmp_runs.h"
#include "codecs/formats.h"
#include "codecs/numbers.h"

namespace opwell::codecs {
namespace {

constexpr int64_t kFileHeaderBytes = 14, kCoreHeaderBytes = 12, kInfoHeaderBytes = 40;
constexpr int64_t kUncompressed = 0, kRunLength8 = 1, kRunLength4 = 2, kBitFields = 3;
constexpr std::array kHeaderSizes = {12, 40, 52, 56, 64, 108, 124};
constexpr int64_t kMostColours = 1 << 16;
constexpr int64_t kRunPixels = 1 << 12;

struct Bitmap {
  int64_t height, width, bits, pixels_offset;
  bool is_top_down = false;
  // Red, green, blue and alpha, for 16 and 32 bits.
  std::array<uint32_t, 4> masks{};
  Palette palette = BlackPalette();
  // Black and white, or each index's own grey.
  bool is_grey = false;
  // Of an index in the run-length codes, or 0 if the pixels are not compressed.
  int run_bits = 0;

  int64_t row_bytes() const { return (width * bits + 31) / 32 * 4; }
  int decoded_channels() const { return bits <= 8 ? 1 : (masks[3] != 0 ? 4 : 3); }
};

void ReadPalette(std::string_view entries, int64_t count, int64_t entry_bytes, Bitmap& bitmap) {
  const Palette greys = GreyPalette(count == 2 ? 1 : 8);
  bitmap.is_grey = true;
  for (int64_t i = 0; i < std::min<int64_t>(count, 256); ++i) {
    for (int c = 0; c < 3; ++c) {
      bitmap.palette[i][c] = NumberReader{entries}(i * entry_bytes + 2 - c, 1);
    }
    bitmap.is_grey = bitmap.is_grey && bitmap.palette[i] == greys[i];
  }
  // As in Pillow, the greys go on past the end of a short palette.
  if (bitmap.is_grey) bitmap.palette = greys;
}

absl::Status ReadMasks(const NumberReader& read, int64_t header_bytes, int64_t compression,
                       Bitmap& bitmap) {
  constexpr int64_t kHeaderBytesWithAlpha = 56;
  std::array<uint32_t, 4>& masks = bitmap.masks;
  if (compression == kUncompressed) {
    masks = bitmap.bits == 16 ? std::array{0x7C00U, 0x3E0U, 0x1FU, 0U}
                              : std::array{0xFF0000U, 0xFF00U, 0xFFU, 0U};
    return absl::OkStatus();
  }
  for (int c = 0; c < (header_bytes >= kHeaderBytesWithAlpha ? 4 : 3); ++c) {
    masks[c] = read(kFileHeaderBytes + kInfoHeaderBytes + 4 * c, 4);
  }
  // Both as in Pillow.
  if (bitmap.bits == 16) masks[3] = 0;
  if (bitmap.bits == 32 && masks == std::array<uint32_t, 4>{}) {
    masks = {0xFF0000, 0xFF00, 0xFF, 0xFF000000};
  }
  for (int c = 0; c < bitmap.decoded_channels(); ++c) {
    const uint32_t field = masks[c] == 0 ? 0 : masks[c] >> std::countr_zero(masks[c]);
    if (field == 0 || field > 255 || !std::has_single_bit(field + 1)) {
      return Invalid("its bit fields are not supported; each must have from 1 to 8 adjacent bits");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Bitmap> ReadBitmap(std::string_view file) {
  const NumberReader read{file, false};
  const int64_t header_bytes = read(14, 4), header_end = kFileHeaderBytes + header_bytes;
  const bool is_core = header_bytes == kCoreHeaderBytes;
  if (file.size() < 26) return Invalid(kTruncatedHeader);
  if (std::ranges::count(kHeaderSizes, header_bytes) == 0) {
    return Invalid("a header of ", header_bytes, " bytes is not supported");
  }
  if (std::ssize(file) < header_end) return Invalid(kTruncatedHeader);
  const int64_t height = is_core ? read(20, 2) : static_cast<int32_t>(read(22, 4));
  Bitmap bitmap{std::abs(height), read(18, is_core ? 2 : 4), read(is_core ? 24 : 28, 2),
                read(10, 4), height < 0};
  OPWELL_RETURN_IF_ERROR(CheckSize(bitmap.height, bitmap.width));
  const int64_t bits = bitmap.bits, compression = is_core ? kUncompressed : read(30, 4);
  if (bits <= 8 && (compression == kRunLength8 || compression == kRunLength4)) {
    bitmap.run_bits = compression == kRunLength8 ? 8 : 4;
  } else if (compression != kUncompressed && (compression != kBitFields || bits <= 8)) {
    return Invalid("compression method ", compression, " is not supported for ", bits,
                   " bits per pixel");
  }
  if (bits != 1 && bits != 4 && bits != 8 && bits != 16 && bits != 24 && bits != 32) {
    return Invalid(bits, " bits per pixel are not supported");
  }
  if (bitmap.pixels_offset == 0) bitmap.pixels_offset = header_end;
  if (bits <= 8) {
    const int64_t declared = is_core ? 0 : read(46, 4), entry_bytes = is_core ? 3 : 4;
    const int64_t count = declared > 0 ? declared : 1 << bits;
    if (count > kMostColours) return Invalid("its palette declares ", count, " colours");
    ReadPalette(file.substr(header_end), count, entry_bytes, bitmap);
    // Some writers leave the palette out of the offset.
    if (bitmap.pixels_offset == header_end) bitmap.pixels_offset += count * entry_bytes;
  } else if (bits != 24) {
    OPWELL_RETURN_IF_ERROR(ReadMasks(read, header_bytes, compression, bitmap));
  }
  return bitmap;
}

// Turns uncompressed pixels into palette indices, RGB or RGBA, of a byte each.
class Unpacker {
 public:
  explicit Unpacker(const Bitmap& bitmap)
      : bits_(bitmap.bits), channels_(bitmap.decoded_channels()), masks_(bitmap.masks) {
    for (int c = 0; c < channels_ && masks_[c] != 0; ++c) {
      shifts_[c] = std::countr_zero(masks_[c]);
      // As in Pillow, a short field is scaled, not widened by repeating its bits.
      levels_[c] = GreyPalette(std::popcount(masks_[c]));
    }
  }

  // Does `count` pixels of `row`, from column `x`.
  void operator()(const uint8_t* row, int64_t x, int64_t count, uint8_t* out) const {
    if (bits_ <= 8) {
      for (int64_t i = 0, bit = x * bits_; i < count; ++i, bit += bits_) {
        out[i] = row[bit >> 3] >> (8 - bits_ - (bit & 7)) & ((1 << bits_) - 1);
      }
    } else if (bits_ == 24) {
      for (int64_t i = 0; i < 3 * count; i += 3) {
        for (int c = 0; c < 3; ++c) out[i + c] = row[3 * x + i + 2 - c];
      }
    } else {
      for (int64_t i = x; i < x + count; ++i) {
        const uint8_t* at = row + i * (bits_ / 8);
        uint32_t word = at[0] | at[1] << 8;
        if (bits_ == 32) word |= at[2] << 16 | uint32_t{at[3]} << 24;
        for (int c = 0; c < channels_; ++c)
          *out++ = levels_[c][(word & masks_[c]) >> shifts_[c]][0];
      }
    }
  }

 private:
  int64_t bits_;
  int channels_;
  std::array<uint32_t, 4> masks_;
  std::array<int, 4> shifts_{};
  std::array<Palette, 4> levels_{};
};

}  // namespace

absl::StatusOr<Header> ReadBmpHeader(std::string_view file, bool /*upright*/) {
  OPWELL_ASSIGN_OR_RETURN(const Bitmap bitmap, ReadBitmap(file));
  const int channels = bitmap.bits <= 8 && !bitmap.is_grey ? 3 : bitmap.decoded_channels();
  // A run of pixels, or for run lengths a row.
  return Header{{bitmap.height, bitmap.width, channels}, 4 * kRunPixels + bitmap.width};
}

absl::Status DecodeBmp(std::string_view file, const Header& /*header*/, Canvas& canvas) {
  OPWELL_ASSIGN_OR_RETURN(const Bitmap bitmap, ReadBitmap(file));
  const std::string_view rows = Part(file, bitmap.pixels_offset);
  if (bitmap.bits <= 8) canvas.SetPalette(bitmap.palette);
  if (bitmap.run_bits > 0) {
    return DecodeRuns(rows, {bitmap.height, bitmap.width, bitmap.run_bits, bitmap.is_top_down},
                      canvas);
  }
  // The last row needs no padding.
  const int64_t last_row_bytes = (bitmap.width * bitmap.bits + 7) / 8;
  if (std::ssize(rows) < (bitmap.height - 1) * bitmap.row_bytes() + last_row_bytes) {
    return Invalid(kTruncated);
  }
  const int channels = bitmap.decoded_channels();
  const Unpacker unpack(bitmap);
  std::vector<uint8_t> pixels(channels * std::min(bitmap.width, kRunPixels));
  for (int64_t i = 0; i < bitmap.height; ++i) {
    const int64_t y = bitmap.is_top_down ? i : bitmap.height - 1 - i;
    for (int64_t x = 0; x < bitmap.width; x += kRunPixels) {
      const int64_t count = std::min(kRunPixels, bitmap.width - x);
      unpack(BytesIn(rows) + i * bitmap.row_bytes(), x, count, pixels.data());
      if (!canvas.Put({y, x, count}, channels, pixels.data())) return canvas.status();
    }
  }
  return absl::OkStatus();
}

}  // namespace opwell::codecs
