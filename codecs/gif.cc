#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <vector>

#include "codecs/formats.h"
#include "codecs/numbers.h"

namespace opwell::codecs {
namespace {

constexpr char kEndsEarly[] = "its first frame ends before its last pixel";

// giflib reads an LZW code that is not in its table as if it were the next one, and gives wrong
// pixels. This follows the codes for `pixels`, and keeps only the length of each one's string.
absl::Status CheckCodes(std::string_view blocks, int root_bits, int64_t pixels, Canvas& canvas) {
  constexpr int kMostCodes = 4096;
  const int clear = 1 << root_bits, end = clear + 1;
  std::array<uint16_t, kMostCodes> lengths;
  lengths.fill(1);
  int next = end + 1, code_bits = root_bits + 1, previous_length = 0, pending_bits = 0;
  uint32_t pending = 0;
  while (!blocks.empty()) {
    const size_t size = static_cast<uint8_t>(blocks[0]);
    if (size == 0) return Invalid(kEndsEarly);
    for (const uint8_t byte : Part(blocks, 1, size)) {
      pending |= uint32_t{byte} << pending_bits;
      for (pending_bits += 8; pending_bits >= code_bits;) {
        const auto code = static_cast<int>(pending & ((1U << code_bits) - 1));
        pending >>= code_bits;
        pending_bits -= code_bits;
        if (code == clear) {
          next = end + 1;
          code_bits = root_bits + 1;
          previous_length = 0;
          continue;
        }
        if (code == end) return Invalid(kEndsEarly);
        if (previous_length > 0 && next < kMostCodes) lengths[next++] = previous_length + 1;
        if (code >= next) return Invalid("its compressed data is invalid");
        if (next >= 1 << code_bits && next < kMostCodes) ++code_bits;
        previous_length = lengths[code];
        pixels -= previous_length;
        if (pixels <= 0) return absl::OkStatus();
      }
    }
    if (!canvas.Advance(static_cast<int64_t>(size))) return canvas.status();
    blocks = Part(blocks, 1 + size);
  }
  return Invalid(kTruncated);
}

// giflib reads through a copy of each block, so the file may change while the header is read.
class Reader {
 public:
  explicit Reader(std::string_view file) : rest_(file) {}
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { DGifCloseFile(gif_, nullptr); }

  // Reads up to the first frame's pixels.
  absl::StatusOr<Header> Open() {
    int error = 0;
    gif_ = DGifOpen(this, Read, &error);
    if (gif_ == nullptr) return Failure(error);
    OPWELL_RETURN_IF_ERROR(FindFrame());
    if (DGifGetImageDesc(gif_) == GIF_ERROR) return Failure(gif_->Error);
    const GifImageDesc& frame = gif_->Image;
    OPWELL_RETURN_IF_ERROR(CheckSize(frame.Height, frame.Width));
    // As in Pillow, the picture grows to hold its first frame.
    Header header{{std::max(gif_->SHeight, frame.Top + frame.Height),
                   std::max(gif_->SWidth, frame.Left + frame.Width), transparent_ ? 4 : 3}};
    header.decoder_bytes = 64 * kKiB + header.width;
    return header;
  }

  absl::Status Decode(const Header& header, Canvas& canvas) {
    if (has_stray_bytes_) canvas.NoteDamage("it has stray bytes before its first frame");
    canvas.SetPalette(ReadPalette());
    const GifImageDesc& frame = gif_->Image;
    // The last byte that giflib has read is the size of an index, which it has found to be 8 or
    // less.
    const int root_bits = BytesIn(rest_)[-1];
    OPWELL_RETURN_IF_ERROR(
        CheckCodes(rest_, root_bits, int64_t{frame.Height} * frame.Width, canvas));
    const uint8_t background = transparent_.value_or(0);
    if (Window{frame.Top, frame.Left, frame.Height, frame.Width} != header.Whole() &&
        !canvas.Fill(1, &background)) {
      return canvas.status();
    }
    struct Pass {
      int first_row, step;
    };
    constexpr std::array<Pass, 5> kPasses = {{{0, 1}, {0, 8}, {4, 8}, {2, 4}, {1, 2}}};
    const std::span<const Pass> passes = kPasses;
    std::vector<uint8_t> row(frame.Width);
    canvas_ = &canvas;
    for (const Pass& pass : frame.Interlace ? passes.subspan(1) : passes.first(1)) {
      for (int y = pass.first_row; y < frame.Height; y += pass.step) {
        if (DGifGetLine(gif_, row.data(), frame.Width) == GIF_ERROR) return Failure(gif_->Error);
        if (!canvas.Put({frame.Top + y, frame.Left, frame.Width}, 1, row.data())) {
          return canvas.status();
        }
      }
    }
    if (ran_out_) canvas.NoteDamage("it is truncated after its pixels");
    return absl::OkStatus();
  }

 private:
  absl::Status FindFrame() {
    // A block of an extension holds up to 255 bytes.
    int blocks_left = 1 << 20;
    while (--blocks_left > 0) {
      GifRecordType type = UNDEFINED_RECORD_TYPE;
      if (DGifGetRecordType(gif_, &type) == GIF_ERROR) {
        if (ran_out_) return Invalid(kTruncatedHeader);
        has_stray_bytes_ = true;
      }
      if (type == IMAGE_DESC_RECORD_TYPE) return absl::OkStatus();
      if (type == TERMINATE_RECORD_TYPE) break;
      if (type != EXTENSION_RECORD_TYPE) continue;
      int code = 0;
      GifByteType* block = nullptr;
      if (DGifGetExtension(gif_, &code, &block) == GIF_ERROR) return Failure(gif_->Error);
      // The block's length, its flags, a delay of two bytes, and the index.
      if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr && block[0] >= 4 &&
          block[1] % 2 == 1) {
        transparent_ = block[4];
      }
      while (block != nullptr && --blocks_left > 0) {
        if (DGifGetExtensionNext(gif_, &block) == GIF_ERROR) return Failure(gif_->Error);
      }
    }
    return Invalid("it has no frame");
  }

  Palette ReadPalette() const {
    const ColorMapObject* map = gif_->Image.ColorMap;
    if (map == nullptr) map = gif_->SColorMap;
    Palette palette = map == nullptr ? GreyPalette(8) : BlackPalette();
    for (int i = 0; map != nullptr && i < map->ColorCount; ++i) {
      palette[i] = {map->Colors[i].Red, map->Colors[i].Green, map->Colors[i].Blue, 255};
    }
    if (transparent_) palette[*transparent_][3] = 0;
    return palette;
  }

  absl::Status Failure(int error) const {
    const char* text = GifErrorString(error);
    if (ran_out_) return Invalid(canvas_ == nullptr ? kTruncatedHeader : kTruncated);
    return Invalid(text == nullptr ? "its frame is invalid" : text);
  }

  static int Read(GifFileType* gif, GifByteType* to, int size) {
    Reader& self = *static_cast<Reader*>(gif->UserData);
    if (self.canvas_ != nullptr && !self.canvas_->Advance(size)) return 0;
    const auto copied = static_cast<int>(self.rest_.copy(reinterpret_cast<char*>(to), size));
    self.rest_.remove_prefix(copied);
    if (copied == size) return size;
    self.ran_out_ = true;
    if (self.canvas_ == nullptr) return 0;
    // CheckCodes has found every pixel, so zeros can stand for the rest of the frame.
    std::fill(to + copied, to + size, 0);
    return size;
  }

  std::string_view rest_;
  GifFileType* gif_ = nullptr;
  // Set while the pixels are read.
  Canvas* canvas_ = nullptr;
  std::optional<uint8_t> transparent_;
  bool ran_out_ = false, has_stray_bytes_ = false;
};

}  // namespace

absl::StatusOr<Header> ReadGifHeader(std::string_view file, bool /*upright*/) {
  return Reader(file).Open();
}

absl::Status DecodeGif(std::string_view file, const Header& header, Canvas& canvas) {
  Reader reader(file);
  OPWELL_RETURN_IF_ERROR(reader.Open().status());
  return reader.Decode(header, canvas);
}

}  // namespace opwell::codecs
