#include <turbojpeg.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "client/cli/files.h"
#include "common/status.h"

namespace opwell::cli {
namespace {

constexpr int kQuality = 95;

using Codec = std::unique_ptr<void, decltype(&tjDestroy)>;

// Reads integers of either byte order, and zero beyond the end.
struct NumberReader {
  std::string_view bytes;
  bool big_endian = true;

  size_t operator()(size_t offset, size_t size) const {
    if (offset + size > bytes.size()) return 0;
    size_t value = 0;
    for (size_t i = 0; i < size; ++i) {
      value = value << 8 | static_cast<uint8_t>(bytes[offset + (big_endian ? i : size - 1 - i)]);
    }
    return value;
  }
};

// From 1, which is upright, to 8.
size_t ExifOrientation(std::string_view jpeg) {
  constexpr size_t kExifMarker = 0xFFE1, kScanMarker = 0xFFDA, kOrientationTag = 0x112;
  constexpr size_t kEntryBytes = 12;
  constexpr std::string_view kExifHeader("Exif\0\0", 6);
  const NumberReader file{jpeg};
  for (size_t at = 2; at + 4 < jpeg.size() && file(at, 2) != kScanMarker;
       at += 2 + file(at + 2, 2)) {
    const std::string_view segment = jpeg.substr(at + 4, file(at + 2, 2));
    if (file(at, 2) != kExifMarker || !segment.starts_with(kExifHeader)) continue;
    const std::string_view tiff_bytes = segment.substr(kExifHeader.size());
    const NumberReader tiff{tiff_bytes, tiff_bytes.starts_with("MM")};
    const size_t directory = tiff(4, 4);
    for (size_t i = 0; i < tiff(directory, 2); ++i) {
      const size_t entry = directory + 2 + i * kEntryBytes;
      if (tiff(entry, 2) == kOrientationTag) return tiff(entry + 8, 2);
    }
  }
  return 1;
}

absl::StatusOr<Tensor> Upright(const Tensor& stored, size_t orientation) {
  if (orientation < 2 || orientation > 8) return stored;
  const bool transposed = orientation >= 5;
  const bool rows_reversed =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool columns_reversed = orientation == 2 || orientation == 3 || orientation >= 7;
  const int64_t height = stored.shape()[0], width = stored.shape()[1], channels = stored.shape()[2];
  OPWELL_ASSIGN_OR_RETURN(Tensor upright, CreatePicture(DType::kUint8, transposed ? width : height,
                                                        transposed ? height : width, channels));
  std::byte* to = upright.data();
  for (int64_t y = 0; y < upright.shape()[0]; ++y) {
    for (int64_t x = 0; x < upright.shape()[1]; ++x) {
      auto [row, column] = transposed ? std::pair(x, y) : std::pair(y, x);
      if (rows_reversed) row = height - 1 - row;
      if (columns_reversed) column = width - 1 - column;
      to = std::copy_n(stored.data() + (row * width + column) * channels, channels, to);
    }
  }
  return upright;
}

// As Adobe's programs store it, with 255 for no ink.
absl::StatusOr<Tensor> CmykToRgb(const Tensor& cmyk) {
  OPWELL_ASSIGN_OR_RETURN(Tensor rgb,
                          CreatePicture(DType::kUint8, cmyk.shape()[0], cmyk.shape()[1], 3));
  const std::span<uint8_t> from = cmyk.As<uint8_t>(), to = rgb.As<uint8_t>();
  for (size_t i = 0; i < to.size(); ++i) {
    const size_t pixel = i / 3 * 4;
    to[i] = (from[pixel + i % 3] * from[pixel + 3] + 127) / 255;
  }
  return rgb;
}

}  // namespace

absl::StatusOr<Tensor> DecodeJpeg(std::string_view bytes) {
  const Codec codec(tjInitDecompress(), tjDestroy);
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  const auto bad = [&] { return Invalid("bad JPEG: ", tjGetErrorStr2(codec.get())); };
  // Cameras write harmless oddities that draw a warning. Missing data draws one too.
  const auto failed = [&](int result) {
    const std::string_view message = tjGetErrorStr2(codec.get());
    return result != 0 && (tjGetErrorCode(codec.get()) == TJERR_FATAL ||
                           message.find("remature end") != std::string_view::npos);
  };
  int width = 0, height = 0, subsampling = 0, colours = 0;
  if (failed(tjDecompressHeader3(codec.get(), data, bytes.size(), &width, &height, &subsampling,
                                 &colours))) {
    return bad();
  }
  if (width < 1 || height < 1) return Invalid("bad JPEG: it holds no picture");
  const bool inks = colours == TJCS_CMYK || colours == TJCS_YCCK;
  const int format = inks ? TJPF_CMYK : (colours == TJCS_GRAY ? TJPF_GRAY : TJPF_RGB);
  OPWELL_ASSIGN_OR_RETURN(Tensor image,
                          CreatePicture(DType::kUint8, height, width, tjPixelSize[format]));
  if (failed(tjDecompress2(codec.get(), data, bytes.size(), image.As<uint8_t>().data(), width, 0,
                           height, format, TJFLAG_ACCURATEDCT | TJFLAG_LIMITSCANS))) {
    return bad();
  }
  if (inks) {
    OPWELL_ASSIGN_OR_RETURN(image, CmykToRgb(image));
  }
  return Upright(image, ExifOrientation(bytes));
}

absl::StatusOr<std::string> EncodeJpeg(const Tensor& image) {
  const int64_t channels = image.shape()[2];
  if (image.dtype() != DType::kUint8 || (channels != 1 && channels != 3)) {
    return Invalid("JPEG holds 1 or 3 channels of uint8, not ", channels, " of ", image.dtype(),
                   "; write a .png or .npy file");
  }
  const Codec codec(tjInitCompress(), tjDestroy);
  uint8_t* bytes = nullptr;
  unsigned long size = 0;
  const int result =
      tjCompress2(codec.get(), image.As<uint8_t>().data(), static_cast<int>(image.shape()[1]), 0,
                  static_cast<int>(image.shape()[0]), channels == 1 ? TJPF_GRAY : TJPF_RGB, &bytes,
                  &size, channels == 1 ? TJSAMP_GRAY : TJSAMP_444, kQuality, TJFLAG_ACCURATEDCT);
  const std::unique_ptr<uint8_t, decltype(&tjFree)> owner(bytes, tjFree);
  if (result != 0) return Invalid("cannot encode JPEG: ", tjGetErrorStr2(codec.get()));
  return std::string(reinterpret_cast<const char*>(bytes), size);
}

}  // namespace opwell::cli
