#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <memory>
#include <new>
#include <vector>

#include "codecs/cielab.h"
#include "codecs/numbers.h"
#include "codecs/tiff_file.h"

namespace opwell::codecs {
namespace {

using Colours = TiffLayout::Colours;

// A row of each plane. A file without planes has only the first.
using PlaneRows = std::array<const uint8_t*, 4>;

template <class Value>
Value Load(const uint8_t* row, int64_t index) {
  Value value;
  std::memcpy(&value, row + index * sizeof(Value), sizeof(Value));
  return value;
}

class Decoder {
 public:
  Decoder(const TiffFile& file, const TiffLayout& layout, Canvas& canvas)
      : file_(file), tiff_(file.get()), layout_(layout), canvas_(canvas) {}

  absl::Status Decode() {
    if (layout_.colours == Colours::kPalette) {
      OPWELL_RETURN_IF_ERROR(ReadPalette());
    } else if (layout_.bits < 8) {
      canvas_.SetPalette(GreyPalette(layout_.bits));
    }
    if (layout_.colours == Colours::kYCbCr) return ReadYCbCr();
    return layout_.is_read_by_row() ? ReadRows() : ReadBlocks();
  }

 private:
  absl::Status ReadPalette() {
    std::array<uint16_t*, 3> maps{};
    if (TIFFGetField(tiff_, TIFFTAG_COLORMAP, maps.data(), &maps[1], &maps[2]) == 0) {
      return Invalid("it has no palette");
    }
    Palette palette = BlackPalette();
    for (int i = 0; i < 1 << layout_.bits; ++i) {
      for (int c = 0; c < 3; ++c) palette[i][c] = maps[c][i] >> 8;
    }
    canvas_.SetPalette(palette);
    return absl::OkStatus();
  }

  absl::Status ReadRows() {
    std::vector<uint8_t> row(std::max<int64_t>(layout_.row_bytes, TIFFScanlineSize(tiff_)));
    for (uint32_t y = 0; y < layout_.height; ++y) {
      if (TIFFReadScanline(tiff_, row.data(), y, 0) < 0) return file_.Failure();
      if (!PutRow({y, 0, layout_.width}, {row.data()})) break;
    }
    return canvas_.status();
  }

  absl::Status ReadBlocks() {
    const int planes = layout_.has_planes ? layout_.used_samples() : 1;
    std::vector<uint8_t> blocks(planes * layout_.block_bytes);
    for (uint32_t top = 0; top < layout_.height; top += layout_.block_height) {
      for (uint32_t left = 0; left < layout_.width; left += layout_.block_width) {
        PlaneRows rows{};
        for (int plane = 0; plane < planes; ++plane) {
          uint8_t* block = &blocks[plane * layout_.block_bytes];
          if (!ReadBlock(top, left, plane, block)) return file_.Failure();
          if (!canvas_.Advance(layout_.block_bytes)) return canvas_.status();
          rows[plane] = block;
        }
        const uint32_t width = std::min(layout_.block_width, layout_.width - left);
        for (uint32_t y = top; y < std::min(top + layout_.block_height, layout_.height); ++y) {
          if (!PutRow({y, left, width}, rows)) return canvas_.status();
          for (int plane = 0; plane < planes; ++plane) rows[plane] += layout_.row_bytes;
        }
      }
    }
    return absl::OkStatus();
  }

  bool ReadBlock(uint32_t top, uint32_t left, uint16_t plane, uint8_t* block) {
    const int64_t bytes = layout_.block_bytes;
    if (layout_.is_tiled) {
      const uint32_t tile = TIFFComputeTile(tiff_, left, top, 0, plane);
      return TIFFReadEncodedTile(tiff_, tile, block, bytes) >= 0;
    }
    return TIFFReadEncodedStrip(tiff_, TIFFComputeStrip(tiff_, top, plane), block, bytes) >= 0;
  }

  // libtiff upsamples and converts the colours, a row of blocks at a time.
  absl::Status ReadYCbCr() {
    std::array<char, 1024> error{};
    TIFFRGBAImage image{};
    if (TIFFRGBAImageBegin(&image, tiff_, 1, error.data()) == 0) return Invalid(error.data());
    const std::unique_ptr<TIFFRGBAImage, decltype(&TIFFRGBAImageEnd)> end(&image, TIFFRGBAImageEnd);
    image.req_orientation = image.orientation;
    const uint32_t width = layout_.width;
    std::vector<uint32_t> band(size_t{width} * layout_.block_height);
    bytes_.resize(size_t{3} * width);
    for (uint32_t top = 0; top < layout_.height; top += layout_.block_height) {
      const uint32_t rows = std::min(layout_.block_height, layout_.height - top);
      image.row_offset = static_cast<int>(top);
      if (TIFFRGBAImageGet(&image, band.data(), width, rows) == 0) return file_.Failure();
      for (size_t y = 0; y < rows; ++y) {
        for (size_t i = 0; i < bytes_.size(); ++i) bytes_[i] = band[y * width + i / 3] >> i % 3 * 8;
        if (!canvas_.Put({top + static_cast<int64_t>(y), 0, width}, 3, bytes_.data())) {
          return canvas_.status();
        }
      }
    }
    return absl::OkStatus();
  }

  bool PutRow(const Run& run, const PlaneRows& rows) {
    if (!canvas_.Advance(layout_.row_bytes)) return false;
    const int channels = layout_.used_samples();
    const Target& target = canvas_.target();
    if (layout_.is_unscaled() && target.class_ids) {
      Unpack(run.count, rows, /*dropped_bits=*/0, ids_);
      return canvas_.Put(run, channels, ids_.data());
    }
    if (layout_.is_unscaled()) {
      return target.dtype == DType::kUint8 ? PutClipped(run, rows[0], bytes_)
                                           : PutClipped(run, rows[0], words_);
    }
    if (layout_.colours == Colours::kCielab) {
      Unpack(run.count, rows, /*dropped_bits=*/0, bytes_);
      CielabToRgb(bytes_);
      return canvas_.Put(run, channels, bytes_.data());
    }
    const bool is_plain = layout_.colours != Colours::kInvertedGrey &&
                          layout_.colours != Colours::kCmyk && !layout_.is_premultiplied;
    if (layout_.bits == 8 && is_plain && !layout_.has_planes && layout_.samples == channels) {
      return canvas_.Put(run, channels, rows[0]);
    }
    // Pillow drops the low bits before it converts the colours.
    const bool is_deep = layout_.bits > 8 && (target.class_ids || target.dtype != DType::kUint8);
    return is_deep ? PutConverted(run, rows, words_) : PutConverted(run, rows, bytes_);
  }

  // As in Pillow, a fraction is dropped, NaN is black, and every 32-bit integer is signed.
  template <class Sample>
  bool PutClipped(const Run& run, const uint8_t* row, std::vector<Sample>& greys) {
    constexpr float kWhite = std::numeric_limits<Sample>::max();
    const int64_t stride = layout_.has_planes ? 1 : layout_.samples;
    greys.resize(run.count);
    for (int64_t x = 0; x < run.count; ++x) {
      const float value = layout_.is_float
                              ? Load<float>(row, x * stride)
                              : static_cast<float>(static_cast<int32_t>(SampleAt(row, x * stride)));
      greys[x] = static_cast<Sample>(value > 0 ? std::min(value, kWhite) : 0);
    }
    return canvas_.Put(run, 1, greys.data());
  }

  template <class Sample>
  bool PutConverted(const Run& run, const PlaneRows& rows, std::vector<Sample>& samples) {
    const int bits = std::min<int>(layout_.bits, 8 * sizeof(Sample));
    Unpack(run.count, rows, layout_.bits - bits, samples);
    const int channels = layout_.used_samples();
    const uint32_t white = (1 << bits) - 1;
    const bool has_colours = !canvas_.target().class_ids;
    for (size_t i = 0; i < samples.size(); i += channels) {
      Sample* pixel = &samples[i];
      const uint32_t last = pixel[channels - 1];
      if (layout_.colours == Colours::kInvertedGrey) pixel[0] = white - pixel[0];
      if (layout_.colours == Colours::kCmyk) {
        for (int c = 0; c < 3; ++c) {
          pixel[c] = white - last - (pixel[c] * (white - last) + white / 2) / white;
        }
        pixel[3] = white;
      }
      for (int c = 0; layout_.is_premultiplied && has_colours && c < channels - 1; ++c) {
        pixel[c] = last == 0 ? 0 : std::min(pixel[c] * white / last, white);
      }
      for (int c = 0; bits == 12 && has_colours && c < channels; ++c) {
        pixel[c] = pixel[c] << 4 | pixel[c] >> 8;
      }
    }
    return canvas_.Put(run, channels, samples.data());
  }

  template <class Sample>
  void Unpack(int64_t count, const PlaneRows& rows, int dropped_bits,
              std::vector<Sample>& samples) const {
    const int channels = layout_.used_samples();
    samples.resize(count * channels);
    for (int64_t x = 0; x < count; ++x) {
      for (int c = 0; c < channels; ++c) {
        const int64_t value =
            layout_.has_planes ? SampleAt(rows[c], x) : SampleAt(rows[0], x * layout_.samples + c);
        samples[x * channels + c] = static_cast<Sample>(value >> dropped_bits);
      }
    }
  }

  // libtiff has put whole bytes in the host's order. Other depths start at a byte's highest bit.
  int64_t SampleAt(const uint8_t* row, int64_t index) const {
    const int bits = layout_.bits;
    if (bits == 8) return row[index];
    if (layout_.is_signed)
      return bits == 16 ? Load<int16_t>(row, index) : Load<int32_t>(row, index);
    if (bits >= 16) return bits == 16 ? Load<uint16_t>(row, index) : Load<uint32_t>(row, index);
    const int64_t first = index * bits, end = first + bits;
    const int word = row[first / 8] << 8 | row[(end - 1) / 8];
    return word >> (8 - end % 8) % 8 & ((1 << bits) - 1);
  }

  const TiffFile& file_;
  TIFF* tiff_;
  const TiffLayout& layout_;
  Canvas& canvas_;
  // An unpacked row is in one of these.
  std::vector<uint8_t> bytes_;
  std::vector<uint16_t> words_;
  std::vector<int64_t> ids_;
};

// Inflates `stream` to its end, where zlib checks its checksum.
absl::Status CheckDeflateStream(std::string_view stream, int64_t most_bytes, Canvas& canvas) {
  z_stream zlib{};
  if (inflateInit(&zlib) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> end(&zlib, inflateEnd);
  zlib.next_in = const_cast<uint8_t*>(BytesIn(stream));
  zlib.avail_in = stream.size();
  std::array<uint8_t, 32 * kKiB> discarded;
  int result = Z_OK;
  while (result == Z_OK && static_cast<int64_t>(zlib.total_out) <= most_bytes) {
    zlib.next_out = discarded.data();
    zlib.avail_out = discarded.size();
    result = inflate(&zlib, Z_NO_FLUSH);
    if (!canvas.Advance(discarded.size())) return canvas.status();
  }
  if (result == Z_STREAM_END) return absl::OkStatus();
  return Invalid("a checksum shows that it is damaged");
}

// libtiff stops inflating once it has a block's pixels, which can be before the checksum.
absl::Status CheckDeflateStreams(std::string_view file, TIFF* tiff, const TiffLayout& layout,
                                 Canvas& canvas) {
  uint16_t fill_order = 0;
  TIFFGetFieldDefaulted(tiff, TIFFTAG_FILLORDER, &fill_order);
  std::string reversed;
  for (uint32_t i = 0; i < layout.blocks; ++i) {
    const uint64_t size = TIFFGetStrileByteCount(tiff, i);
    std::string_view stream = Part(file, TIFFGetStrileOffset(tiff, i), size);
    if (stream.size() < size) return Invalid(kTruncated);
    if (fill_order == FILLORDER_LSB2MSB) {
      reversed = stream.substr(0, layout.most_stored_bytes());
      TIFFReverseBits(reinterpret_cast<uint8_t*>(reversed.data()), std::ssize(reversed));
      stream = reversed;
    }
    OPWELL_RETURN_IF_ERROR(CheckDeflateStream(stream, 2 * layout.block_bytes + kMiB, canvas));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status DecodeTiff(std::string_view file, const Header& /*header*/, Canvas& canvas) {
  TiffFile tiff(file, &canvas);
  OPWELL_ASSIGN_OR_RETURN(const TiffLayout layout, tiff.Open());
  if (layout.is_float && canvas.target().class_ids) {
    return Invalid("floating-point samples are not class ids; save the mask as integers");
  }
  if (layout.is_unscaled() && layout.has_alpha && !canvas.target().class_ids) {
    return Invalid("alpha is not supported with signed, 32-bit or floating-point samples");
  }
  // libtiff takes an offset that it cannot read for 0, and would give the header as pixels. Old
  // JPEG files may have their offset in another tag.
  for (uint32_t i = 0; i < layout.blocks && layout.compression != COMPRESSION_OJPEG; ++i) {
    if (TIFFGetStrileOffset(tiff.get(), i) == 0) {
      return Invalid("it is truncated, or has no offset for ", layout.is_tiled ? "tile " : "strip ",
                     i);
    }
  }
  if (layout.compression == COMPRESSION_DEFLATE ||
      layout.compression == COMPRESSION_ADOBE_DEFLATE) {
    OPWELL_RETURN_IF_ERROR(CheckDeflateStreams(file, tiff.get(), layout, canvas));
  }
  return Decoder(tiff, layout, canvas).Decode();
}

}  // namespace opwell::codecs
