// A TIFF in memory that libtiff has opened, and the layout of its first image.
#pragma once

#include <tiffio.h>

#include <string>

#include "codecs/formats.h"

namespace opwell::codecs {

struct TiffLayout {
  enum class Colours { kGrey, kInvertedGrey, kPalette, kRgb, kCmyk, kYCbCr, kCielab };

  uint32_t height = 0, width = 0;
  // The size of a tile or of a strip.
  uint32_t block_height = 0, block_width = 0;
  // Their number, in all planes.
  uint32_t blocks = 0;
  uint16_t bits = 0, samples = 0, compression = 0, orientation = 1;
  Colours colours = Colours::kGrey;
  bool is_tiled = false, has_planes = false, is_signed = false, is_float = false;
  bool has_alpha = false, is_premultiplied = false;
  // Of one plane: a row of a block, and a whole block.
  int64_t row_bytes = 0, block_bytes = 0;

  // The samples of a pixel that are read. Any others follow them.
  int used_samples() const {
    const int count = colours == Colours::kCmyk ? 4 : (colours >= Colours::kRgb ? 3 : 1);
    return count + (has_alpha ? 1 : 0);
  }
  // Such samples have no value that means white, so they are clipped instead of scaled.
  bool is_unscaled() const { return bits == 32 || is_signed; }
  // libtiff reads no more than this of a block, whatever size the file declares.
  int64_t most_stored_bytes() const { return 10 * block_bytes + kMiB; }
  // Other images are decoded a block at a time.
  bool is_read_by_row() const {
    // libtiff needs no byte count to read a whole uncompressed strip, and some writers' are wrong.
    if (compression == COMPRESSION_NONE && block_bytes <= kMiB) return false;
    return !is_tiled && !has_planes && colours != Colours::kYCbCr;
  }
};

class TiffFile {
 public:
  // libtiff reads only copies of the bytes, so the file may change while it is opened. Damage is
  // reported to `canvas`, which may be null.
  TiffFile(std::string_view file, Canvas* canvas) : file_(file), canvas_(canvas) {}
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;
  ~TiffFile();

  absl::StatusOr<TiffLayout> Open();
  TIFF* get() const { return tiff_; }
  // The error for a libtiff call that has just failed.
  absl::Status Failure() const;

 private:
  absl::Status ReadColours(TiffLayout& layout) const;
  absl::Status ReadBlocks(TiffLayout& layout) const;

  static tmsize_t Read(thandle_t handle, void* to, tmsize_t size);
  static toff_t Seek(thandle_t handle, toff_t offset, int whence);
  static int OnError(TIFF*, void* handle, const char* module, const char* format, va_list values);
  static int OnWarning(TIFF*, void* handle, const char* module, const char* format, va_list values);

  std::string_view file_;
  Canvas* canvas_;
  TIFF* tiff_ = nullptr;
  uint64_t position_ = 0;
  // While the directory is read: how many more bytes of tags libtiff may load.
  int64_t tag_bytes_left_ = 0;
  bool is_open_ = false, ran_out_ = false, lacks_extra_samples_ = false;
  std::string error_;
  // A tag that libtiff could not read, without which the colours would be wrong.
  std::string_view lost_tag_;
};

}  // namespace opwell::codecs
