// stb_image decodes only whole files, and gives no palette indices. It is therefore given a band of
// rows at a time, behind a header that has been checked and a palette that maps each index to
// itself.
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#include <stb_image.h>

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <string>

#include "codecs/bmp_runs.h"
#include "codecs/formats.h"
#include "codecs/numbers.h"

namespace opwell::codecs {
namespace {

constexpr int64_t kFileHeaderBytes = 14, kCoreHeaderBytes = 12, kInfoHeaderBytes = 40;
constexpr int64_t kUncompressed = 0, kRunLength8 = 1, kRunLength4 = 2, kBitFields = 3;
constexpr std::array kHeaderSizes = {12, 40, 52, 56, 64, 108, 124};
constexpr int64_t kMostColours = 1 << 16;
constexpr int64_t kBandPixels = 1 << 16;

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
  int64_t band_rows() const { return std::clamp<int64_t>(kBandPixels / width, 1, height); }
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

// A file that holds `count` of the bitmap's rows, which stb_image decodes in their stored order.
std::string BandFile(const Bitmap& bitmap, std::string_view rows, int64_t count) {
  constexpr int64_t kV4HeaderBytes = 108;
  const int64_t colours = bitmap.bits <= 8 ? 1 << bitmap.bits : 0;
  const int64_t offset = kFileHeaderBytes + kV4HeaderBytes + 4 * colours;
  std::string file(offset + count * bitmap.row_bytes(), '\0');
  const auto write = [&](int64_t at, int64_t word) {
    for (int i = 0; i < 4; ++i) file[at + i] = static_cast<char>(word >> 8 * i);
  };
  write(0, 'B' | 'M' << 8);
  write(10, offset);
  write(14, kV4HeaderBytes);
  write(18, bitmap.width);
  write(22, -count);
  write(26, 1 | bitmap.bits << 16);
  write(30, bitmap.masks[0] != 0 ? kBitFields : kUncompressed);
  for (int c = 0; c < 4; ++c) write(kFileHeaderBytes + kInfoHeaderBytes + 4 * c, bitmap.masks[c]);
  for (int64_t i = 0; i < colours; ++i) write(offset - 4 * (colours - i), i * 0x010101);
  rows.copy(&file[offset], file.size() - offset);
  return file;
}

// stb_image widens a short field by repeating its bits, and Pillow by scaling it.
void RescaleFields(const Bitmap& bitmap, int64_t count, uint8_t* pixels) {
  const int channels = bitmap.decoded_channels();
  for (int c = 0; c < channels; ++c) {
    const int bits = std::popcount(bitmap.masks[c]);
    if (bits == 0 || bits == 8) continue;
    const Palette scaled = GreyPalette(bits);
    for (int64_t i = c; i < count * channels; i += channels) {
      pixels[i] = scaled[pixels[i] >> (8 - bits)][0];
    }
  }
}

}  // namespace

absl::StatusOr<Header> ReadBmpHeader(std::string_view file, bool /*upright*/) {
  OPWELL_ASSIGN_OR_RETURN(const Bitmap bitmap, ReadBitmap(file));
  const int channels = bitmap.bits <= 8 && !bitmap.is_grey ? 3 : bitmap.decoded_channels();
  // A band's file, and its pixels before and after stb_image converts their channels.
  return Header{{bitmap.height, bitmap.width, channels},
                16 * kKiB + bitmap.band_rows() * (bitmap.row_bytes() + 8 * bitmap.width)};
}

absl::Status DecodeBmp(std::string_view file, const Header& /*header*/, Canvas& canvas) {
  OPWELL_ASSIGN_OR_RETURN(const Bitmap bitmap, ReadBitmap(file));
  const std::string_view rows = Part(file, bitmap.pixels_offset);
  if (bitmap.bits <= 8) canvas.SetPalette(bitmap.palette);
  if (bitmap.run_bits > 0) {
    return DecodeRuns(rows, {bitmap.height, bitmap.width, bitmap.run_bits, bitmap.is_top_down},
                      canvas);
  }
  if (bitmap.width > STBI_MAX_DIMENSIONS) return Invalid("it is too wide to decode");
  // The last row needs no padding.
  const int64_t last_row_bytes = (bitmap.width * bitmap.bits + 7) / 8;
  if (std::ssize(rows) < (bitmap.height - 1) * bitmap.row_bytes() + last_row_bytes) {
    return Invalid(kTruncated);
  }
  const int channels = bitmap.decoded_channels();
  for (int64_t first = 0; first < bitmap.height; first += bitmap.band_rows()) {
    const int64_t count = std::min(bitmap.band_rows(), bitmap.height - first);
    const std::string band = BandFile(bitmap, rows.substr(first * bitmap.row_bytes()), count);
    int width = 0, height = 0;
    const std::unique_ptr<uint8_t, decltype(&stbi_image_free)> pixels(
        stbi_load_from_memory(BytesIn(band), static_cast<int>(band.size()), &width, &height,
                              nullptr, channels),
        stbi_image_free);
    if (pixels == nullptr) return Invalid(stbi_failure_reason());
    RescaleFields(bitmap, count * width, pixels.get());
    for (int64_t i = 0; i < count; ++i) {
      const int64_t y = bitmap.is_top_down ? first + i : bitmap.height - 1 - first - i;
      if (!canvas.Put({y, 0, width}, channels, pixels.get() + i * width * channels)) {
        return canvas.status();
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace opwell::codecs
